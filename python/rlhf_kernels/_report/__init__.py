"""Renders what `_analysis` found in a run: its charts, its page and its summary."""
