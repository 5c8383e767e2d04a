"""Finds the final answer in a response, and checks the response's format."""
