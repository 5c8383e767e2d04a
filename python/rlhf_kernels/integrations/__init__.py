"""Adapters for trainers. Import the one you need: `integrations.verl` or `integrations.trl`."""
