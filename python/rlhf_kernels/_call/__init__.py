"""A kernel's call, from its options to its results. Start at `run.py`."""
