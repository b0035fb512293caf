"""The library loads and prints nothing that it need not."""

import io
import subprocess
import sys

import pytest

from manifold_plm import progress

HEAVY = {
    *("sklearn", "matplotlib", "geomstats", "hypothesis", "formulaic", "click"),
    *("joblib", "tqdm", "scipy.stats", "scipy.optimize"),
}


def test_importing_and_fitting_load_no_heavy_package():
    script = (
        "import sys, manifold_plm as mp; days = mp.load_delays(); "
        "mp.fit(days.delay, days.humidity, days.wind_dir / 57.3, 'circle').summary(); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "manifold_plm" in loaded and not HEAVY & set(loaded)


@pytest.mark.parametrize(
    ("terminal", "patience", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)]
)
def test_a_bar_needs_a_terminal_and_slow_work(monkeypatch, terminal, patience, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", patience)
    assert list(progress.progress(range(5), label="Counting")) == [0, 1, 2, 3, 4]
    assert ("Counting" in screen.getvalue()) == shown
