"""Rows of different lengths, packed end to end. The class lies below the calls that return one."""

from rlhf_kernels._ragged.ragged import Ragged

__all__ = ["Ragged"]
