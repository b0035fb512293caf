import joblib
import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp

GROUPS = np.arange(300) // 6


def clustered_data(seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, 50))[:, GROUPS] + 0.5 * rng.normal(size=(2, 300))
    t = rng.uniform(0, 2 * np.pi, 300)
    return 2 * x + 3 * np.sin(t) + noise, x, t


@pytest.fixture(scope="module")
def result():
    return mp.fit(*clustered_data(), "circle", groups=GROUPS)


@pytest.mark.parametrize(
    ("kind", "groups"), [("wild", None), ("wild", GROUPS), ("cluster", GROUPS)]
)
def test_the_bootstrap_agrees_with_the_sandwich(kind, groups):
    result = mp.fit(*clustered_data(), "circle", groups=groups)
    found = result.bootstrap(120, kind)
    assert found.bse.iloc[0] == pytest.approx(result.bse.iloc[0], rel=0.25)
    np.testing.assert_allclose(found.conf_int(), result.conf_int(), atol=result.bse.iloc[0])


def test_only_the_seed_decides_the_draws(result):
    draws = result.bootstrap(6, seed=1).draws
    pd.testing.assert_frame_equal(
        result.bootstrap(6, seed=1, n_jobs=2).draws, draws, check_exact=True
    )
    assert not np.isin(result.bootstrap(6, seed=2).draws, draws).any()


def test_a_dask_cluster_gives_the_same_draws(result):
    from distributed import Client, LocalCluster, get_task_stream

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    # Without a dashboard the scheduler still serves its health on port 8787, which may be taken.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster) as client,
        get_task_stream(client) as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        draws = result.bootstrap(6, "cluster").draws
    assert tasks.data
    pd.testing.assert_frame_equal(draws, result.bootstrap(6, "cluster").draws, check_exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pairs"}, "wild, cluster"),
        ({"kind": "cluster"}, "groups="),
        ({"n_draws": 1}, "n_draws"),
        ({"seed": None}, "seed"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_bootstrap_options_are_named(options, message):
    with pytest.raises(mp.InputError, match=message):
        mp.fit(*clustered_data(), "circle", "ls", 1.0, time=False).bootstrap(**options)


def test_a_level_in_one_cluster_stops_the_cluster_bootstrap_but_not_the_comparison():
    y, x, t = clustered_data()
    result = mp.fit(y, np.c_[x, GROUPS == 0], t, "circle", groups=GROUPS)
    with pytest.raises(mp.InputError, match="wild"):
        result.bootstrap(30, "cluster")
    assert np.isfinite(result.compare().errors).all(axis=None)


def test_the_comparison_is_what_separate_fits_on_its_folds_give(result):
    y, x, t = clustered_data()
    comparison = result.compare(n_folds=4)
    assert (comparison.folds.groupby(GROUPS).nunique() == 1).all()
    out = (comparison.folds == 2).to_numpy()
    for name, family in (("robust", "robust"), ("least squares", "gaussian")):
        whole = mp.fit(y, x, t, "circle", family=family, groups=GROUPS)
        part = mp.fit(
            y[~out],
            x[~out],
            t[~out],
            "circle",
            "mm",
            whole.bandwidth,
            family=family,
            groups=GROUPS[~out],
        )
        np.testing.assert_allclose(comparison.params[name], whole.params)
        np.testing.assert_allclose(comparison.bse[name], whole.bse)
        np.testing.assert_allclose(
            comparison.errors[name][out], y[out] - part.predict(x[out], t[out])
        )


def test_the_comparison_shows_what_robustness_and_g_are_worth():
    y, x, t = clustered_data()
    y[::10] += 40
    comparison = mp.fit(y, x, t, "circle").compare()
    errors = comparison.table.loc["held-out median absolute error"]
    assert 1.5 * errors["robust"] < min(errors["least squares"], errors["without g"])
    assert comparison.params["without g"].iloc[0] == pytest.approx(2, abs=0.5)
