"""Decides whether two answers have the same value."""
