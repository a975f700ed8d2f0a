"""A study joins flow, statistics and files."""
