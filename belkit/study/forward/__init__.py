"""The forward model, ours or another simulator, and running and storing its members."""
