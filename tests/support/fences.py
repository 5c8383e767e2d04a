"""Arrays that crash a read past their ends."""

import ctypes
import mmap

import numpy as np


def fenced(array, at_end):
    """A copy of `array` right against a page that cannot be read."""
    page = mmap.PAGESIZE
    size = (array.nbytes // page + 3) * page
    memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    for fence in (0, size - page):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = size - page - array.nbytes if at_end else page
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
