"""All that knows torch. Only `autograd.py`, `collective.py` and `tile_kernels.py` import it."""
