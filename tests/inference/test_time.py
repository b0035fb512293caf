"""Where a fit's time comes from, and what its summary says of that."""

import datetime

import numpy as np
import pandas as pd
import pytest
from dependence import ar, fit

import manifold_plm as mp

N = 600
DATES = pd.date_range("2020-01-01", periods=N)


def series(rho=0.8, n=N, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": ar(rng, n, rho), "t": rng.uniform(0, 2 * np.pi, n)})
    return data.assign(y=data.x + np.sin(data.t) + ar(rng, n, rho))


def fitted(data, **options):
    return mp.fit_formula("y ~ x + circle(t)", data, **options)


def words(result):
    return " ".join(str(result.summary()).split())


@pytest.mark.parametrize("method", ["mm", "gm", "ls"])
def test_correlated_rows_are_fitted_as_if_numbered(method):
    found, told = (fitted(series(n=200), method=method, time=time) for time in (None, range(200)))
    pd.testing.assert_frame_equal(found.conf_int(), told.conf_int())
    assert "row order as time" in words(found) and "time=False" in words(found)


@pytest.mark.parametrize(
    "index",
    [
        DATES,
        DATES.tz_localize("Europe/London"),
        DATES.to_period(),
        DATES - DATES[0],
        pd.Index(DATES.date),
        pd.MultiIndex.from_arrays([["a"] * N, DATES]),
    ],
)
def test_a_date_index_is_time_in_any_order(index):
    data = series().set_index(index).assign(day=range(N)).sample(frac=1, random_state=0)
    result = fitted(data)
    pd.testing.assert_frame_equal(result.conf_int(), fitted(data, time="day").conf_int())
    assert "date index as time" in words(result)


@pytest.mark.parametrize("index", [DATES.where(DATES[5] != DATES), DATES[np.arange(N) % 3]])
def test_an_index_that_cannot_be_time_is_passed_over(index):
    assert fitted(series(rho=0).set_index(index)).cov_type == "sandwich"


def test_what_the_user_declares_is_never_added_to():
    data = series().set_index(DATES).assign(week=np.arange(N) // 7)
    assert fitted(data, time=False).cov_type == "sandwich"
    assert fitted(data, groups="week").cov_type == "cluster"
    assert "Note" not in words(fitted(data, time=False))


@pytest.mark.parametrize("order", ["x", "t", "y", "y in groups"])
def test_sorting_independent_rows_keeps_their_plain_errors(order):
    assert {fit(f"independent, sorted by {order}", k).cov_type for k in range(5)} == {"sandwich"}


def test_an_order_by_y_is_named_also_when_y_is_rounded():
    result = fitted(series(rho=0).round({"y": 0}).sort_values("y", ascending=False))
    assert result.cov_type == "sandwich" and "sorted by the response" in words(result)


@pytest.mark.parametrize("slope", [0.001, 100])
def test_a_rising_x_leaves_the_detection_on(slope):
    data = series().assign(y=lambda d: d.y - d.x + slope * np.arange(N), x=np.arange(N))
    assert fitted(data).cov_type == "serial"


def test_a_series_that_mostly_stands_still_is_not_taken_as_sorted():
    data = series(0.95).assign(y=lambda d: np.maximum(d.y - np.sin(d.t) - d.x - 1.2, 0))
    assert np.mean(np.diff(data.y) < 0) < 1 / 8
    assert fitted(data, method="ls", bandwidth=1.0).cov_type == "serial"


def test_interleaved_series_are_noticed():
    data = pd.concat([series(0.95, seed=k) for k in range(6)]).sort_index(kind="stable")
    assert fitted(data).cov_type == "serial"


def test_time_that_runs_with_t_is_pointed_out():
    days = series(rho=0).assign(t=np.linspace(0, 2 * np.pi, N))
    for options in ({}, {"time": DATES}):
        assert "slow noise cannot be told from g" in (text := words(fitted(days, **options)))
        assert "time=" in text
    assert "slow noise" not in words(fitted(days, time=False))
    assert "slow noise" not in words(fitted(days.assign(t=3 * days.t % (2 * np.pi)), time=DATES))


def test_an_assumed_time_never_stops_the_papers_search():
    days = series(rho=0).assign(t=np.linspace(0, 2 * np.pi, N)).set_index(DATES)
    options = {"method": "ls", "bandwidth": mp.Search([0.05, 0.08])}
    with pytest.raises(mp.InputError):
        fitted(days, time=DATES, **options)
    assert fitted(days, **options).cov_type == "serial"


def test_time_block_sets_the_stretches_in_any_spelling():
    expected = fitted(series(), time=range(N), time_block=150).conf_int()
    for length in ("150D", datetime.timedelta(150), np.timedelta64(150, "D")):
        found = fitted(series().set_index(DATES), time_block=length).conf_int()
        pd.testing.assert_frame_equal(found, expected)
    assert "Only 4 independent blocks" in words(fitted(series(), time=DATES, time_block="150D"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": True}, "time stamps"),
        ({"time_block": 10}, "needs time"),
        ({"time": False, "time_block": 10}, "needs time"),
        ({"time": DATES, "time_block": 10}, "duration"),
        ({"time": DATES, "time_block": "10"}, "duration"),
        ({"time": DATES, "time_block": "soon"}, "duration"),
        ({"time": DATES, "time_block": "-3D"}, "positive"),
        ({"time": DATES, "time_block": "400D"}, "shorter"),
        ({"time": range(N), "time_block": "10D"}, "number"),
        ({"time": range(N), "time_block": np.nan}, "number"),
    ],
)
def test_bad_options_name_the_remedy(options, message):
    with pytest.raises(mp.InputError, match=message):
        fitted(series(), **options)


def test_the_command_has_the_same_options(tmp_path, capsys):
    from manifold_plm.cli import main

    series().assign(day=DATES, k=range(N)).to_csv(path := tmp_path / "days.csv")

    def run(*options):
        status = main(["fit", str(path), "y ~ x + circle(t)", *options])
        return status, " ".join("".join(capsys.readouterr()).split())

    assert "row order as time" in run()[1] and "independent rows" in run("--no-time")[1]
    by_date = run("--time", "day", "--time-block", "60D")
    assert by_date == run("--time", "k", "--time-block", "60") and "given length" in by_date[1]
    assert run("--time", "day", "--no-time")[0] == 2
