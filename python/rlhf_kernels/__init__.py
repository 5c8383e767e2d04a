"""The maths between RLHF rollouts and the optimiser step, on CPU, at the speed of memory."""

import sys

import lazy_loader

from rlhf_kernels import _platform

__version__ = "0.3.0"

# OpenMP and NumPy size their thread pools as they load, and Ray imports a worker's setup hook
# before it sets OMP_NUM_THREADS. So all that needs them loads on first use.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.append("__version__")


def __getattr__(name: str) -> object:
    return _platform.extension() if name == "_core" else globals().setdefault(name, _load(name))


_platform.settings()
if "torch" in sys.modules:  # OpenMP has started, and torch's later settings are not to be ours
    _platform.extension()
