"""Turns an argument, in whatever container, into data that the extension reads."""
