"""The command that repeats the paper's simulation study."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import manifold_plm as mp

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "simulation.py"))


@pytest.mark.parametrize("case", STUDY["CASES"])
def test_shared_smooths_give_what_fit_gives(case):
    y, x, t, _ = STUDY["draw"](case, 0.5, seed=1)
    for c, (beta, g) in zip(STUDY["CONSTANTS"], STUDY["robust_fits"](y, x, t), strict=True):
        settings = mp.Settings(score=mp.Huber(c))
        result = mp.fit(y, x, t, "cylinder", "gm", mp.Search(STUDY["GRID"]), settings=settings)
        assert beta == pytest.approx(result.params.iloc[0])
        assert g == pytest.approx(result.g().to_numpy())


@pytest.mark.parametrize(
    ("case", "mean", "variance"), [("C0", 0, 1), ("C1", 0, 3.4), ("C2", 0.5, 3.175)]
)
def test_errors_have_the_papers_moments(case, mean, variance):
    samples = [STUDY["draw"](case, 0.5, seed) for seed in range(200)]
    errors = np.concatenate([y - 2 * x - g for y, x, _, g in samples])
    assert errors.mean() == pytest.approx(mean, abs=0.03)
    assert errors.var() == pytest.approx(variance, rel=0.07)


def test_command_gives_tables_and_plots(tmp_path, capsys):
    STUDY["main"](["--replications", "4", "--jobs", "1", "--plot", str(tmp_path / "plot.png")])
    lines = capsys.readouterr().out.splitlines()
    assert sum(" ± " in line for line in lines) == 2 * 4 * 4
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")

    def mean_slope(row):
        return float(next(line for line in lines if line.startswith(row)).split()[len(row.split())])

    assert mean_slope("| classical | C3 |") < 1
    assert mean_slope("| c = 1.6 | C3 |") == pytest.approx(2, abs=0.35)
