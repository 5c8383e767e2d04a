"""Reads an answer's text into a tree."""
