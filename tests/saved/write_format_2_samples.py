"""Write the sample files in ``format_2/``, each with its expected output.

Run ``python tests/saved/write_format_2_samples.py``. Once a release has written format 2, do not
run it again: a change that fails `test_format_2.py` then needs a new format.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from format_1_inputs import PLUGINS, add_derived_columns
from saved_models import HOUR, MODELS, SPACES, answers, compute_bands, new_rows, stations

import manifold_plm as mp

SAMPLE_DIRECTORY = Path(__file__).with_name("format_2")
FORMULAS = {
    name: MODELS[name]
    for name in ("transforms", "sum", "varying", "interaction", "counts", "binomial", "quantiles")
} | {
    # Local levels, single peaks, noise by location, and a linear trend.
    "refined": ("detailed ~ x + euclidean(speed) + circle(dir, period=360)", {}),
    "refined_by_level": ("detailed ~ x + euclidean(speed, by=site)", {}),
    "tweedie": (f"I((y > 1) * y**2) ~ x + {HOUR}", {"family": "tweedie"}),
    "pivots": ("y ~ x + minimal_sphere(u, v, w)", {}),
    "random": (
        "shifted ~ x + euclidean(speed, edf=30) + random(unit, by=x)"
        " + circle(hour, period=24, by=unit, random=True)",
        {},
    ),
    "sentinel": (f"y ~ coded + z + {HOUR}", {}),
    "refined_control": ("seasonal ~ euclidean(z_cycle) + euclidean(speed)", {"time": "speed"}),
    "draws": (f"y ~ x + {HOUR} + random(household)", {}),
}
SPACE_NAMES = ("hyperbolic", "kendall", "mesh", "region", "spd")


def simulate_training_rows(row_count):
    data, rng = add_derived_columns(stations(row_count, 0)), np.random.default_rng(1)
    signal = np.sin(data.speed**2 / 1.5) + 4 * np.exp(-(((data.dir - 100) / 3) ** 2))
    data["detailed"] = data.x + signal + rng.normal(size=row_count) * (0.1 + (data.dir > 250) / 2)
    data["shifted"] = data.y + 100 * (data.unit == 3)  # an outlying level
    data["coded"] = data.x.where(data.index % 10 > 0, -999)
    data["z_cycle"] = data.z + 2 * np.sin(20 * data.speed)
    data["seasonal"] = data.z_cycle + np.sin(20 * data.speed) + data.x
    data["household"] = np.arange(row_count) % 600
    return data


def simulate_new_rows():
    rows = add_derived_columns(new_rows())
    # On the narrow peak; in the compressed range; beyond the clipped linear coordinate.
    rows.loc[4, "dir"], rows.loc[5, "speed"], rows.loc[6, "speed"] = 101, 25, 999
    # Just outside the data, where a local level is incomplete but not zero.
    rows.loc[7:9, "speed"] = 10.05, 10.15, 10.3
    rows["z_cycle"] = rows.z
    return rows.assign(
        household=20 * np.arange(len(rows)), coded=rows.x.where(rows.index % 10 != 5, -999)
    )


def evaluate_formula_sample(model, rows):
    return pd.concat([answers(model, rows), compute_bands(model, rows)], axis=1)


def evaluate_array_sample(model, inputs):
    x, t = inputs["x"].to_numpy(), inputs.filter(regex=r"^t\d+$").to_numpy()
    band = model.predict_mean_interval(x, t).add_prefix("mean ")
    return model.predict_interval(x, t).join(band).astype(float)


def write_samples():
    SAMPLE_DIRECTORY.mkdir(exist_ok=True)
    for name, plugin in PLUGINS.items():
        mp.register_manifold(name, plugin)
    columns = [*new_rows().columns, "u", "v", "w", "household", "coded", "z_cycle"]
    rows = simulate_new_rows()[columns]
    rows.to_csv(SAMPLE_DIRECTORY / "new.csv", index=False)
    for name, (formula, options) in FORMULAS.items():
        data = simulate_training_rows(2000 if name.startswith(("refined", "draws")) else 300)
        result = mp.fit_formula(formula, data, **options)
        write_sample(name, result, evaluate_formula_sample(result, rows))
    for name in SPACE_NAMES:
        manifold, rng = mp.get_manifold(name, **SPACES[name][1]), np.random.default_rng(0)
        t, x = manifold.sample(170, rng), rng.normal(size=170)
        y = x + np.cos(2 * manifold.distance(t[:1], t)) + rng.normal(size=170) / 5
        result = mp.fit(y[:150], x[:150], t[:150], manifold)
        inputs = pd.DataFrame(t[150:]).add_prefix("t").assign(x=x[150:])
        write_sample(f"on_{name}", result, inputs.join(evaluate_array_sample(result, inputs)))


def write_sample(name, result, expected):
    result.save(SAMPLE_DIRECTORY / f"{name}.plm")
    expected.to_csv(SAMPLE_DIRECTORY / f"{name}.csv", index=False, float_format="%.10g")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=mp.ManifoldPLMWarning):
        write_samples()
