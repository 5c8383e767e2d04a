"""Passes over a vocabulary's logits, a tile at a time, and what is per position between them."""
