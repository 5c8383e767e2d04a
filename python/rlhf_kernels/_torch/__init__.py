"""All that knows torch. Only `autograd.py` and `collective.py` import it."""
