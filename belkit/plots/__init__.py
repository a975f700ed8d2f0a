"""Results in, Figure out."""
