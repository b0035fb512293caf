"""A model of each kind, on simulated stations."""

import warnings

import numpy as np
import pandas as pd

import manifold_plm as mp

HOUR, WIND = "circle(hour, period=24)", "polar(dir, speed, period=360)"
MODELS = {
    "plain": (f"y ~ x + site + {WIND}", {}),
    "transforms": (
        "y ~ bs(x, df=4) + center(z):C(site, contr.sum) + I(area > 2) + np.sqrt(`rain mm`)"
        " + C(stamp.dt.quarter) + poly(speed, 2) + circle(stamp.dt.hour, period=24)",
        {},
    ),
    "sum": (f"y ~ x + circle(hour, period=24, by=site) + {WIND} + random(unit)", {}),
    "varying": ("y ~ earth(lat, lon) + circle(hour, period=24, by=x)", {"groups": "unit"}),
    "interaction": (f"y ~ x + {HOUR} + {HOUR}:euclidean(scale(speed))", {"weights": "area"}),
    "landmarks": ("y ~ site + euclidean(x, z, lat, lon, speed, hour, dir)", {}),
    "counts": (f"count ~ x + offset(log(area)) + {HOUR} + random(unit)", {"family": "poisson"}),
    "overdispersed": (f"count ~ x + {HOUR}", {"family": "negative_binomial"}),
    "gamma": (f"I(count + area) ~ x + {HOUR}", {"family": "gamma"}),
    "gaussian": (f"y ~ x + {HOUR}", {"family": "gaussian", "time": "stamp"}),
    "binomial": (f"I(y > 1) ~ x + {HOUR}", {"family": "binomial"}),
    "quantiles": (f"y ~ x + {HOUR}", {"quantile": [0.2, 0.8]}),
}
_OCTAHEDRON = {
    "vertices": np.vstack([np.eye(3), -np.eye(3)]),
    "faces": [[a, b, c] for a in (0, 3) for b in (1, 4) for c in (2, 5)],
}
# The registered name and the options of each built-in space of up to three dimensions.
SPACES = {
    name: (name, {})
    for name in [
        "circle",
        "correlation",
        "cylinder",
        "earth",
        "euclidean",
        "grassmannian",
        "hyperbolic",
        "kendall",
        "polar",
        "projective",
        "rotations",
        "simplex",
        "spd",
        "special_orthogonal",
        "sphere",
        "torus",
    ]
} | {
    "correlation_3": ("correlation", {"n": 3}),
    "correlation_triangle": ("correlation", {"n": 3, "triangle": True}),
    "euclidean_3": ("euclidean", {"dim": 3}),
    "fisher_rao": ("simplex", {"metric": "fisher_rao"}),
    "log_euclidean": ("spd", {"metric": "log_euclidean"}),
    "mesh": ("mesh", _OCTAHEDRON),
    "network": ("network", {"edges": [("a", "b"), ("b", "c"), ("b", "d")], "lengths": [4, 3, 1]}),
    "network_in_plane": (
        "network",
        {"edges": [(0, 1), (1, 2), (1, 3)], "vertices": [(0, 0), (4, 1), (6, 3), (4.5, -1)]},
    ),
    "poses": ("poses", {"n": 2}),
    "region": ("region", {"boundary": "POLYGON ((0 0, 2 0, 2 1, 1 1, 1 2, 0 2, 0 0))"}),
    "sphere_1": ("sphere", {"dim": 1}),
    "triangles_in_space": ("kendall", {"ambient_dim": 3}),
}


def stations(n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.normal(size=n),
            "area": rng.uniform(1, 3, n),
            "rain mm": rng.exponential(size=n),
            "dir": rng.uniform(0, 360, n),
            "speed": rng.uniform(0, 10, n),
            "lat": rng.uniform(30, 60, n),
            "lon": rng.uniform(-20, 40, n),
        }
    ).round(3)
    data["stamp"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 8760, n), "h")
    data["hour"], unit = data.stamp.dt.hour, rng.integers(0, 12 + seed, n)
    data["site"], data["unit"] = rng.choice(["east", "007", "west"], n), unit
    g = np.sin(data.hour * np.pi / 12) + np.cos(np.radians(data.dir)) * data.speed / 10
    g += np.cos(unit) / 3
    data["y"] = 1 + data.x + g + np.exp(data.x / 3) * rng.standard_t(5, n) / 3
    data["count"] = rng.poisson(data.area * np.exp(data.x / 3 + g / 2))
    return data


def new_rows():
    """With new levels of the random term, a gap, and points and covariates far from the data."""
    new = stations(40, 1)
    new.loc[0, "x"], new.loc[1, "x"], new.loc[2, "speed"], new.loc[3, "lat"] = np.nan, 30, 80, -70
    return new


def fit(name, data):
    formula, options = MODELS[name]
    return mp.fit_formula(formula, data, **options)


def answers(model, new):
    """All that a model says of new rows, as one table."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mp.ExtrapolationWarning)
        if isinstance(model, mp.Quantiles):
            return model.predict(new).rename(columns=str)
        columns = {"y": model.predict(new), "g": model.g(new)}
        columns |= {name: term.g(new) for name, term in model.terms.items()}
    table = pd.DataFrame(columns)
    if model.schema.family == "binomial" or model.schema.quantile is not None:
        return table
    odd = model.predict_interval(new, alpha=0.07)[["lower", "upper"]].add_suffix(" at 7%")
    return table.join([model.predict_interval(new), odd]).astype(float)


def compute_bands(model, new):
    """Return every kind of confidence band at the rows `new`, as one table."""
    if isinstance(model, mp.Quantiles):
        tables = {f"q{level}": compute_bands(each, new) for level, each in model.items()}
    else:
        tables = {"g": model.g_band(new, 0.1, True), "mean": model.predict_mean_interval(new)}
        tables |= {name: term.g_band(new) for name, term in model.terms.items()}
        tables = {name: table[["se", "lower", "upper"]] for name, table in tables.items()}
    return pd.concat([table.add_prefix(f"{name} ") for name, table in tables.items()], axis=1)
