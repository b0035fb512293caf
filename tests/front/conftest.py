"""One small data set, and one model fitted to it through each front end."""

import json

import numpy as np
import pandas as pd
import pytest

import manifold_plm as mp
from manifold_plm.cli import main


@pytest.fixture
def wind():
    rng = np.random.default_rng(0)
    n = 120
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n).round(3),
            "z": rng.integers(0, 9, n),
            "site": rng.choice(["east", "north", "west"], n),
            "dir": rng.integers(0, 360, n),
            "speed": rng.uniform(0.5, 10, n).round(1),
        },
        index=pd.RangeIndex(2, n + 2),  # the labels are then also the lines of its CSV file
    )
    g = np.cos(np.radians(data.dir)) + 0.1 * data.speed
    data["y"] = (2 * data.x - 0.5 * data.z + g + 0.3 * rng.normal(size=n)).round(3)
    return data


class FrontEnd:
    """Fits y on `linear` and a manifold of `points`, and returns β̂ or raises InputError."""

    def __init__(self, name, folder, capsys):
        self.name, self.folder, self.capsys = name, folder, capsys

    def __call__(
        self, data, linear=("x", "z"), manifold="cylinder", points=("dir", "speed"), **keywords
    ):
        options = keywords.pop("options", {"period": 360})
        arguments = [*points, *(f"{key}={value}" for key, value in options.items())]
        formula = f"y ~ {' + '.join([*linear, manifold])}({', '.join(arguments)})"
        linear, points, space = list(linear), list(points), mp.get_manifold(manifold, **options)
        if self.name == "arrays":
            return mp.fit(data.y, data[linear], data[points], space, **keywords).params.to_numpy()
        if self.name == "formula":
            return mp.fit_formula(formula, data, **keywords).params.to_numpy()
        if self.name == "sklearn":
            model = mp.PartlyLinearRegressor(space, points, **keywords)
            return model.fit(data[linear + points], data.y).coef_[: len(linear)]
        return self.run_command(data, formula, keywords)

    def run_command(self, data, formula, keywords):
        source, target = self.folder / "data.csv", self.folder / "fit.json"
        data.to_csv(source, index=False)
        flags = [f"--{key}={value}" for key, value in keywords.items()]
        status = main(["fit", str(source), formula, "--json", str(target), *flags])
        self.errors = self.capsys.readouterr().err
        if status:
            assert self.errors.count("\n") == 1
            raise mp.InputError(self.errors.replace("line ", "row "))
        coefficients = json.loads(target.read_text())["coefficients"]
        return np.array([row["estimate"] for row in coefficients.values()])


@pytest.fixture(params=["arrays", "formula", "sklearn", "command"])
def front(request, tmp_path, capsys):
    return FrontEnd(request.param, tmp_path, capsys)
