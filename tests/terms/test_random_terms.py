"""Random slopes, random curves and a fixed edf, from the formula to the file and the figure."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp

HOUR = "circle(hour, period=24)"
CURVES = "circle(hour, period=24, by=subject, random=True)"
SLOPES = "random(subject) + random(subject, by=days)"


def simulate_subjects(subject_count, row_count, seed=0):
    """Return rows with `signal`, the sum of each subject's intercept, `slope` and `curve`."""
    rng, size = np.random.default_rng(seed), subject_count * row_count
    subject, hour = np.arange(subject_count).repeat(row_count), rng.uniform(0, 24, size)
    effects, angle = rng.normal(size=(4, subject_count))[:, subject], hour * np.pi / 12
    data = pd.DataFrame({"subject": subject, "hour": hour, "days": rng.uniform(0, 10, size)})
    data["curve"] = 0.6 * effects[0] + 0.8 * (
        effects[1] * np.sin(angle) + effects[2] * np.cos(angle)
    )
    data["slope"], data["noise"] = 0.1 * effects[3], 0.4 * rng.normal(size=size)
    data["signal"] = np.sin(angle) + data.curve + data.slope * data.days
    return data.assign(y=np.sin(angle) + data.curve + data.noise)


def test_random_curves_beat_a_separate_smooth_for_each_subject():
    data = simulate_subjects(30, 8)
    shared = mp.fit_formula(f"y ~ {HOUR} + {CURVES}", data)
    separate = mp.fit_formula(f"y ~ {HOUR} + circle(hour, period=24, by=C(subject))", data)
    errors = [np.mean((fit.fittedvalues - data.y + data.noise) ** 2) for fit in (shared, separate)]
    assert errors[0] < 0.8 * errors[1]
    assert isinstance(shared.terms[1].bandwidth, float)
    assert shared.variance_components.sd.tolist() == pytest.approx([1, 0.4], rel=0.25)


def test_limits_cover_new_subjects_and_are_narrower_for_known_ones():
    data = simulate_subjects(1500, 6)
    known, new = data[data.subject < 400], data[data.subject >= 400]
    result = mp.fit_formula(f"y ~ {HOUR} + {CURVES}", known)
    rows, means = result.predict_interval(new), result.predict_mean_interval(new)
    assert new.y.between(rows.lower, rows.upper).mean() == pytest.approx(0.95, abs=0.025)
    truth = new.y - new.noise
    assert truth.between(means.lower, means.upper).mean() == pytest.approx(0.95, abs=0.025)
    assert rows.supported.all()
    assert result.predict_mean_interval(known).se.mean() < 0.4 * means.se.mean()


def test_slopes_are_per_unit_and_a_remote_origin_does_not_matter():
    data = simulate_subjects(40, 10)
    data["y"] = data.curve.groupby(data.subject).transform("first") + data.slope * data.days
    data["y"] += data.noise
    formula, subjects = f"y ~ days + {SLOPES}", {"subject": np.arange(40)}
    plain, scaled, years, stamps = (
        mp.fit_formula(formula, data.assign(days=days), family="gaussian")
        for days in (data.days, 1000 * data.days, data.days + 2000, data.days + 1e6)
    )
    slopes = plain.terms["random(subject, by=days)"].g(subjects)
    assert np.corrcoef(slopes, data.slope[::10])[0, 1] > 0.85
    assert 1000 * scaled.terms[1].g(subjects).to_numpy() == pytest.approx(
        slopes.to_numpy(), abs=1e-3
    )
    assert years.fittedvalues.to_numpy() == pytest.approx(stamps.fittedvalues.to_numpy(), abs=1e-3)
    assert years.bse.item() == pytest.approx(plain.bse.item(), rel=0.15)


def test_linear_trend_is_identified_beside_random_curves_of_it():
    data = simulate_subjects(30, 10)
    data["y"] = (0.3 + data.slope) * data.days + data.noise
    result = mp.fit_formula("y ~ days + euclidean(days, by=subject, random=True)", data)
    assert result.params.item() == pytest.approx(0.3 + data.slope.mean(), abs=0.03)
    assert 0.015 < result.bse.item() < 0.035  # over samples the slope varies by 0.024


def test_factor_by_keeps_its_means_beside_random_levels_nested_in_it():
    data = simulate_subjects(30, 8).assign(arm=lambda data: data.subject % 2)
    data["y"] = data.noise + 5 * data.arm
    result = mp.fit_formula("y ~ circle(hour, period=24, by=arm) + random(subject)", data)
    assert result.variance_components.sd["random(subject)"] < 0.3


@pytest.mark.parametrize(
    ("term", "edf"),
    [
        ("euclidean(days, edf=1)", 1),
        ("euclidean(date, edf=7 * 14)", 98),
        ("circle(hour, period=24, edf=6.5)", 6.5),
        ("circle(hour, period=24, by=C(subject % 3), edf=40)", 40),
        ("circle(hour, period=24, by=days, edf=9)", 9),
        (f"{HOUR}:euclidean(days, edf=120)", 120),
    ],
)
def test_edf_is_as_given(term, edf):
    data = simulate_subjects(60, 10).assign(date=pd.date_range("2020", periods=600))
    result = mp.fit_formula(f"y ~ noise + {term}", data, time=False)
    assert result.terms[0].edf == pytest.approx(edf, abs=0.05)


def test_fixed_edf_gives_a_smoothing_spline():
    from scipy.interpolate import make_smoothing_spline
    from scipy.optimize import brentq

    rng, t = np.random.default_rng(0), np.linspace(0, 1, 300)
    x = rng.normal(size=300) + 2 * np.sin(40 * t)
    y = x + np.sin(40 * t) + np.sin(7 * t) + rng.normal(size=300) / 2

    def build_smoother(log_penalty):
        return make_smoothing_spline(t, np.eye(300), lam=np.exp(log_penalty))(t)

    for edf in (8, 50):
        smoother = build_smoother(
            brentq(lambda p, e=edf: build_smoother(p).trace() - 1 - e, -25, 0)
        )
        z = x - smoother @ x
        slope, data = z @ y / (z @ x), pd.DataFrame({"t": t, "x": x, "y": y})
        result = mp.fit_formula(
            f"y ~ x + euclidean(t, edf={edf})", data, family="gaussian", time=False
        )
        assert result.params.item() == pytest.approx(slope, abs=0.02)
        assert np.std(result.g() - smoother @ (y - slope * x)) < 0.06


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("circle(hour, random=True)", "needs the factor"),
        ("circle(hour, by=subject, random=1)", "True or False"),
        ("circle(hour, by=subject, random=True, edf=4)", "Remove edf="),
        ("random(subject, edf=4)", "only option is by="),
        ("random(subject:arm)", "nested factors"),
        ("random(subject / days)", "nested factors"),
        ("days + (1 | subject)", "for intercepts"),
        ("random(1 + days | subject)", "by=days"),
        ("euclidean(days, by=I(days + hour), random=True)", "each level of by= has one row"),
        ("random(subject, by=arm)", "must be a number"),
        ("random(subject, by=I(0 * days))", "never varies"),
        ("random(subject, by=days) + random(I(subject + 1), by=days)", "cannot be told apart"),
        ("euclidean(days, edf=0)", "from 1 up"),
        ("euclidean(days, edf='many')", "from 1 up"),
        ("euclidean(subject, edf=12)", "from 1 to 8 for these points"),
        ("euclidean(days, edf=3):euclidean(hour, edf=4)", "more than one edf="),
    ],
)
def test_invalid_term_is_refused(terms, message):
    data = simulate_subjects(10, 10).assign(arm=["a", "b"] * 50)
    with pytest.raises(mp.InputError, match=message):
        mp.fit_formula(f"y ~ {terms}", data)


def test_bandwidth_conflicts_are_refused():
    data = simulate_subjects(10, 10)
    with pytest.raises(mp.InputError, match="both edf= and a bandwidth"):
        mp.fit_formula("y ~ euclidean(days, edf=3)", data, bandwidth=1)
    with pytest.raises(mp.InputError, match="share one bandwidth"):
        mp.fit_formula(f"y ~ {CURVES}", data, bandwidth={"circle(hour, by=subject)": {0: 1}})


@pytest.mark.parametrize(
    "options",
    [{"family": name} for name in ("robust", "gaussian", "poisson", "negative_binomial")]
    + [{"family": name} for name in ("gamma", "tweedie", "binomial")]
    + [{"quantile": 0.7}, {"groups": "subject"}],
    ids=str,
)
def test_every_family_fits_saves_and_plots(options, tmp_path):
    data, rng = simulate_subjects(12, 40), np.random.default_rng(1)
    counts = rng.poisson(np.exp(1 + data.signal / 2))
    data["y"] = {
        "poisson": counts,
        "negative_binomial": counts,
        "tweedie": rng.gamma(counts),
        "gamma": np.exp(data.signal / 2 + data.noise),
        "binomial": 1.0 * (rng.logistic(size=len(data)) < data.signal),
    }.get(options.get("family"), data.signal + data.noise)
    formula = f"y ~ days + circle(hour, period=24, edf=3) + random(subject, by=days) + {CURVES}"
    result = mp.fit_formula(formula, data, **options)
    assert np.corrcoef(result.g(), data.signal)[0, 1] > 0.8
    assert result.terms[0].edf == pytest.approx(3, abs=0.05)
    result.save(tmp_path / "model.plm")
    model, new = mp.load(tmp_path / "model.plm"), data[::37].assign(subject=np.arange(13))
    pd.testing.assert_frame_equal(
        model.predict_mean_interval(new), result.predict_mean_interval(new)
    )
    pd.testing.assert_frame_equal(model.variance_components, result.variance_components)
    assert "SD of random(subject, by=days)" in str(model.summary())
    if options.get("family") == "robust":
        for subject in (result, model):
            points = subject.plot()[1].lines[0].get_ydata()
            assert points == pytest.approx(np.sort(result.terms[1].g(np.arange(12))))
            plt.close("all")
