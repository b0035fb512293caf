"""Small runs of benchmarks/error_rates.py. Limits lie about three Monte Carlo errors out."""

import pandas as pd
import pytest
from designs import MANIFOLDS
from error_rates import CASES, DEPENDENT, NULL_CASES, Cell, markdown

INDEPENDENT = [case for case in CASES if case not in DEPENDENT]


def rates(n, cases, replications, constant=False):
    cells = [Cell(manifold, n, case, constant) for case in cases for manifold in MANIFOLDS]
    return pd.DataFrame(cell.run(range(replications)) for cell in cells)


def test_intervals_and_bands_cover_with_independent_errors():
    found = rates(200, INDEPENDENT, 12)
    assert 91 <= found["beta"].mean() <= 99
    assert 92 <= found["pointwise"].mean() <= 98
    assert found["simultaneous"].mean() >= 89
    assert markdown(found, "beta").count("\n") == len(INDEPENDENT) + 1


@pytest.mark.parametrize("case", DEPENDENT)
def test_intervals_and_bands_cover_with_dependent_errors(case):
    found = rates(1000, [case], 12)
    assert found["beta"].mean() >= 83 and found["simultaneous"].mean() >= 83
    assert 90 <= found["pointwise"].mean() <= 99


def test_a_constant_g_is_rejected_one_time_in_twenty():
    assert 1 <= rates(400, NULL_CASES, 14, constant=True)["rejected"].mean() <= 9
