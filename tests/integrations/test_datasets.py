"""Rollouts in a `datasets` table, as TRL's users keep them."""

import datasets
import numpy as np
import pandas as pd
import pytest

import rlhf_kernels as rk

TABLE = {
    "reward": [1.0, 0.0, 2.0],
    "policy": [[-1.0, -0.5], [], [-2.0]],
    "ref": [[-1.25, -1.0], [], [-1.5]],
    "mask": [[1, 0], [], [1]],
}


@pytest.mark.parametrize("kind", [None, "numpy", "torch", "pandas", "arrow"])
def test_columns_in_each_format(kind):
    table = datasets.Dataset.from_dict(TABLE).with_format(kind)
    shaped = rk.token_rewards(
        table["reward"], table["policy"], table["ref"], beta=0.5, mask=table["mask"]
    )
    assert shaped.rewards.tolist() == [[0.875, 0], [], [2.25]]
    np.testing.assert_array_equal(shaped.kl, [0.25, 0, -0.5])
    assert rk.Ragged.from_lists(table["policy"]).tolist() == TABLE["policy"]


@pytest.mark.parametrize("kind", [None, "numpy", "torch", "pandas", "arrow"])
@pytest.mark.parametrize("rows", [[[1.0, 2.0], [3.0, 4.0]], [[1.0], [3.0]]])
def test_equally_long_rows_are_still_rows(kind, rows):
    column = datasets.Dataset.from_dict({"x": rows}).with_format(kind)["x"]
    assert isinstance(rk.whiten(column), rk.Ragged)
    assert rk.token_kl(column, column).lengths.tolist() == list(map(len, rows))


@pytest.mark.parametrize("rows", [TABLE["policy"], [[1.0, 2.0], [3.0, 4.0]]])
def test_a_ragged_can_be_a_column(rows):
    columns = {"x": rk.Ragged.from_lists(rows)}
    for table in (pd.DataFrame(columns), datasets.Dataset.from_dict(columns)):
        assert [list(row) for row in table["x"]] == rows
