"""Rows of different lengths, packed end to end. It is defined apart to avoid an import cycle."""

from rlhf_kernels._ragged.ragged import Ragged

__all__ = ["Ragged"]
