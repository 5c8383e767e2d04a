"""Passes over a vocabulary's logits, a tile at a time, and what is per position between them.

A kernel adds a stretch of the vocabulary to a few sums for each position, or makes that stretch's
gradient from them. Full logits on the CPU are a single tile. What is per position is NumPy in
float64, so that all devices share it; that costs a call about 0.3 ms. Start at `batch.py`.
"""
