"""Adapters for trainers. Import the one you need: `verl`, `openrlhf`, `slime` or `trl`."""
