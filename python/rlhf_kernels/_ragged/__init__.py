"""The `Ragged` class, and its selection, arithmetic and packing."""
