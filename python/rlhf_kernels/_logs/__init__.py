"""The reader of training logs, which have one row per step. Start at `steps.py`."""
