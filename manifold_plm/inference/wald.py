"""Wald tests of linear hypotheses about β."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
from manifold_plm.inference.covariance import Covariance


@dataclass(frozen=True)
class WaldTest:
    """An F test of Rβ = value, with `df_num` and `df_denom` degrees of freedom."""

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float


def wald_test(covariance: Covariance, rows: Floats, target: Floats) -> WaldTest:
    """Test that ``rows @ β`` equals `target`."""
    test = _hotelling(covariance, rows, target)
    if test is None:
        raise InputError(
            f"There are too few independent blocks of rows to test {len(rows)} restrictions at "
            "once. Test fewer, or use smaller groups."
        )
    return test


def term_tests(sample: Sample, covariance: Covariance) -> pd.DataFrame:
    """Test that each term is zero, as a whole. Too few clusters for a term give a row of NaN."""
    identity = np.eye(len(sample.x_names))
    tests = [_hotelling(covariance, identity[list(at)], 0.0) for at in sample.terms.values()]
    return pd.DataFrame(
        [vars(test) if test else {} for test in tests],
        index=list(sample.terms),
        columns=["statistic", "df_num", "df_denom", "pvalue"],
    )


def _hotelling(covariance: Covariance, rows: Floats, target: Any) -> WaldTest | None:
    """Hotelling's test, in which what rests on a block or two is judged apart.

    A level with one row has a variance with about one degree of freedom. In one matrix with the
    other levels it would leave the whole test as few.
    """
    gaps, q = rows @ covariance.influence.estimate.beta - target, len(rows)
    broad, thin = covariance.split(rows)
    square, df = _square(covariance, broad @ rows, broad @ gaps)
    df_denom = df if covariance.kind == "theorem" else df - len(broad) + 1
    if df_denom < 1:
        return None
    total = square * df_denom / df
    for axis in thin[:, None]:  # each adds the square that would be as unlikely with `df_denom`
        square, df = _square(covariance, axis @ rows, axis @ gaps)
        tail = max(special.stdtr(df, -np.sqrt(square)), np.finfo(float).tiny)
        total += min(special.stdtrit(df_denom, tail) ** 2, square)
    return WaldTest(float(total / q), float(special.fdtrc(q, df_denom, total / q)), q, df_denom)


def _square(covariance: Covariance, rows: Floats, gaps: Floats) -> tuple[float, float]:
    """The squared length of `gaps` in standard errors, and the degrees of freedom of those."""
    variance, df = covariance.of(rows)
    errors = np.maximum(np.sqrt(np.diag(variance)), np.finfo(float).eps ** 9)
    correlation, z = variance / np.outer(errors, errors), gaps / errors
    return float(z @ np.linalg.solve(correlation + 1e-14 * np.eye(len(z)), z)), df
