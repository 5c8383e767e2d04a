"""Picks the text to grade from a conversation, or from what a trainer decoded."""
