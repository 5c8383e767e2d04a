"""Seeded random batches in every layout, float type and kind of mask."""

import ml_dtypes
import numpy as np

import rlhf_kernels as rk

FLOATS = [np.float64, np.float32, ml_dtypes.bfloat16, np.float16]
MASK_TYPES = [np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, *FLOATS]
LAYOUTS = ["packed", "rows", "padded", "sliced"]
MASKS = ["none", "right", "left", "holes", "random"]
ESTIMATORS = ["k1", "k2", "k3", "abs"]
# Around every vector width, and around the tile size.
LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 511, 512, 513, 1030]

# Enough for every layout to meet every kind of mask and every float type.
SEEDS = range(len(LAYOUTS) * len(MASKS) * len(FLOATS))


class Batch:
    def __init__(self, seed, lengths=None):
        self.rng = rng = np.random.default_rng(seed)
        self.layout = LAYOUTS[seed % 4]
        kind = MASKS[seed // 4 % 5]
        self.dtype = FLOATS[seed // 20 % 4]
        self.padded = self.layout in ("padded", "sliced")
        if lengths is None:
            lengths = rng.choice(LENGTHS, rng.integers(2, 7))
        # [B, 1] would be read as per response.
        self.widths = [max(*lengths, 2)] * len(lengths) if self.padded else list(lengths)
        self.keep = [self._mask_row(kind, width) for width in self.widths]
        self.mask = None
        if kind != "none":
            mask_type = self.pick(MASK_TYPES)
            self.mask = self.lay_out([row.astype(mask_type) for row in self.keep])
        self.wide = None  # whether results are float64; the first per-token argument decides

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def _mask_row(self, kind, width):
        at = np.arange(width)
        low, high = np.sort(self.rng.integers(0, width + 1, 2))
        return {
            "none": at >= 0,
            "right": at < high,
            "left": at >= low,
            "holes": (at < low) | (at >= high),
            "random": self.rng.random(width) < 0.6,
        }[kind]

    def lay_out(self, rows):
        dtype = rows[0].dtype
        if self.layout == "rows":
            return [row.tolist() if dtype == np.float64 else row for row in rows]
        if self.layout == "packed":
            # One element in, so that it is not aligned to a vector.
            values = np.concatenate([np.zeros(1, dtype), *rows])[1:]
            return rk.Ragged.from_lengths(values, self.widths)
        array = np.stack(rows)
        return (
            np.concatenate([array, array], 1)[:, -array.shape[1] :]
            if self.layout == "sliced"
            else array
        )

    def tokens(self, mean=0.0, spread=1.0, near=None):
        """Returns an argument, with junk under the mask, and its valid tokens as lists."""
        dtype = self.dtype if self.wide is None or self.rng.random() < 0.7 else self.pick(FLOATS)
        if self.wide is None:
            self.wide = dtype is np.float64
        rows = []
        for i, keep in enumerate(self.keep):
            row = self.rng.choice([np.nan, np.inf, -np.inf, 7.0], len(keep))
            row[keep] = self.rng.normal(mean, spread, keep.sum()) + (near[i] if near else 0)
            rows.append(row.astype(dtype))
        valid = [
            row[keep].astype(float).tolist() for row, keep in zip(rows, self.keep, strict=True)
        ]
        return self.lay_out(rows), valid

    def responses(self):
        return self.rng.normal(size=len(self.widths)).tolist()

    def tokens_or_responses(self):
        """Returns an argument of either kind, and its value on each valid token."""
        if self.rng.random() < 0.5:
            return self.tokens()
        values = self.responses()
        return values, [[x] * keep.sum() for x, keep in zip(values, self.keep, strict=True)]

    def check(self, result, expected, scale=1.0):
        """Holds a per-response result, or a loss, to the documented accuracy."""
        assert result.dtype == (np.float64 if self.wide else np.float32)
        assert result.shape == np.shape(expected)
        relative, absolute = (1e-10, 1e-10) if self.wide else (1e-5, 1e-6)
        np.testing.assert_allclose(result, expected, relative, absolute * scale, equal_nan=False)

    def check_tokens(self, result, expected, scale=1.0):
        assert isinstance(result, np.ndarray if self.padded else rk.Ragged)
        assert len(result) == len(expected)
        for row, keep, wanted in zip(result, self.keep, expected, strict=True):
            assert not row[~keep].any()
            self.check(row[keep], wanted, scale)
