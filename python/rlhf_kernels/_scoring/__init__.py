"""What the commands and the report compute from a chunk, through the public API."""
