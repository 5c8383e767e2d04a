"""The reader of training logs, which have one row a step. Start at `steps.py`."""
