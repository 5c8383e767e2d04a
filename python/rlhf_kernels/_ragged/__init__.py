"""The `Ragged` class, and its selection, arithmetic, padding and packing."""
