"""On any small design a fit ends, with finite numbers or one of the library's own errors."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapes import OPTIONS

import manifold_plm as mp
from manifold_plm_plugins.geomstats_import import geomstats_space

COLUMNS = [
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.standard_cauchy(n) ** 3,
    lambda rng, n: rng.integers(0, 3, n),
    lambda rng, n: rng.uniform(size=n) < 0.15,
    lambda rng, n: rng.exponential(size=n) * (rng.uniform(size=n) < 0.4),
]
units = st.sampled_from([1.0, 1.0, 1e-200, 1e-90, 1e-60, 1e60, 1e90, 1e-8])


@st.composite
def designs(draw, manifold):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([5, 6, 8, 12, 20, 40, 90]))
    distinct = manifold.sample(draw(st.sampled_from([n, n, 9, 3, 2, 1])), rng)
    t = distinct if len(distinct) == n else distinct[rng.integers(len(distinct), size=n)]
    kinds = draw(st.lists(st.sampled_from(COLUMNS), max_size=min(12, n - 5)))
    x = np.array([kind(rng, n) for kind in kinds], float).reshape(-1, n).T
    noise = draw(st.sampled_from([1, 1, 1e-6, 0])) * draw(st.sampled_from(COLUMNS))(rng, n)
    y = x.sum(axis=1) + draw(st.sampled_from([1, 0])) * np.sin(t[:, 0]) + noise
    options = {
        "weights": draw(st.sampled_from([None, None, rng.lognormal(0, 2, n)])),
        "groups": draw(st.sampled_from([None, None, np.arange(n) % 3])),
    }
    return y * draw(units), x * draw(units), t, options


def check_design(manifold, method, y, x, t, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", mp.ManifoldPLMWarning)
        try:
            result = mp.fit(y, x, t, manifold, method, **options)
        except mp.ManifoldPLMError:
            return
        elsewhere = result.g(manifold.sample(5, np.random.default_rng(0)))
    for values in (result.params, result.bse, result.fittedvalues, result.weights, elsewhere):
        assert np.isfinite(np.asarray(values)).all()
    warned = any(warning.category is mp.ConvergenceWarning for warning in caught)
    assert warned != result.estimate.converged


@pytest.mark.parametrize("name", mp.available_manifolds())
@settings(max_examples=25)
@given(data=st.data(), method=st.sampled_from(["mm", "mm", "mm", "gm", "ls"]))
def test_a_fit_is_finite_or_refused(name, data, method):
    space = (
        {"space": geomstats_space("poincare_ball.PoincareBall", 2)} if name == "geomstats" else {}
    )
    manifold = mp.get_manifold(name, **space, **OPTIONS.get(name, {}))
    check_design(manifold, method, *data.draw(designs(manifold)))
