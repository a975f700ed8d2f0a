"""What can be read of a run, and where and when."""
