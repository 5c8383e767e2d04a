"""The reader of rollout files. Start at `stream.py` for one file, or `reading.py` for a run."""
