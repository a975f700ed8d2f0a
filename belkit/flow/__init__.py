"""Two-phase flow under a caprock. Knows no statistics."""
