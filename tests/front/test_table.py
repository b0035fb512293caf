"""A table gives the columns that pandas would, and a fit keeps its own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import manifold_plm as mp
from manifold_plm.data.table import Table


@pytest.mark.parametrize("index", [range(3), [7, 7, 2], pd.MultiIndex.from_arrays([[1, 1, 2]] * 2)])
def test_rows_and_copies_keep_their_types_and_labels(index):
    frame = pd.DataFrame(
        {
            "number": [1.5, np.nan, 2],
            "nullable": pd.array([1, None, 3], "Int8"),
            "objects": pd.Series(["a", None, "b"], dtype=object),
            "level": pd.Categorical(["b", "a", "b"], ["b", "a", "c"]),
            "date": pd.date_range("2020", periods=3, tz="UTC"),
        }
    ).set_axis(index)
    rows = np.array([True, False, True])
    assert_frame_equal(Table.of(frame).take(rows).to_frame(), frame[rows])
    assert_frame_equal(Table.of(frame).copy().to_frame(), frame)


def test_a_fit_is_safe_from_later_changes_to_the_data():
    values = np.random.default_rng(0).uniform(0, 6, (80, 3))
    frame = pd.DataFrame(values, columns=["y", "x", "angle"], copy=False)
    before, result = frame.copy(), mp.fit_formula("y ~ x + circle(angle)", frame)
    values[:], frame.index.name = 0, "changed"
    assert_frame_equal(result.data, before)
    assert_array_equal(result.sample.x[:, 0], before.x)
