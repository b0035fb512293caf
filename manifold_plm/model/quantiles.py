"""Fits at several quantile levels, whose curves never cross."""

from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.model.model import Exclude
from manifold_plm.model.result import MissingMemberError, Result
from manifold_plm.model.summary import Summaries
from manifold_plm.parallel import serial_blas
lazy from manifold_plm.model.files import save
lazy from manifold_plm.plots import plot_quantiles


class Quantiles(Mapping[float, Result]):
    """What a list of levels gives: a `Result` for each, and tables with a column for each.

    Each level is fitted alone. `predict` and `fittedvalues` then sort each row's values, which
    never takes them further from the true quantiles (Chernozhukov, Fernández-Val and Galichon,
    2010).
    """

    def __init__(self, results: dict[float, Any]) -> None:
        self._results = dict(sorted(results.items()))

    def __getitem__(self, level: float) -> Result:
        return self._results[level]

    def __iter__(self) -> Iterator[float]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"<Quantiles at {', '.join(f'{level:g}' for level in self)}>"

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Result, name):
            raise MissingMemberError(
                f"A fit of several quantile levels has no {name}. Select one level, as in "
                f"result[{max(self):g}].{name}."
            )
        raise AttributeError(f"'Quantiles' object has no attribute {name!r}")

    @property
    def params(self) -> pd.DataFrame:
        """β̂."""
        return pd.DataFrame({level: fit.params for level, fit in self.items()})

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors of β̂."""
        return pd.DataFrame({level: fit.bse for level, fit in self.items()})

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The quantiles of the rows used."""
        return self.predict()

    def predict(self, x: Any = None, t: Any = None, *, exclude: Exclude = None) -> pd.DataFrame:
        """Predict each quantile. The arguments are as in `Result.predict`."""
        columns = [fit.predict(x, t, exclude=exclude) for fit in self.values()]
        rising = np.sort(np.column_stack(columns), axis=1)
        return pd.DataFrame(rising, getattr(columns[0], "index", None), list(self))

    def predict_mean_interval(
        self, x: Any = None, t: Any = None, alpha: float = 0.05, *, exclude: Exclude = None
    ) -> pd.DataFrame:
        """Return `predict`'s columns, and confidence limits such as ``"0.9 lower"`` after them.

        The limits are sorted across the levels as the predictions are, so they still hold those.
        """
        tables = [fit.predict_mean_interval(x, t, alpha, exclude=exclude) for fit in self.values()]
        table = self.predict(x, t, exclude=exclude)
        for side in ("lower", "upper"):
            limits = np.sort(np.column_stack([each[side] for each in tables]), axis=1)
            table[[f"{level} {side}" for level in self]] = limits
        return table

    @serial_blas
    def save(self, path: str | PathLike[str]) -> None:
        """Write all the levels to one file, as `Result.save` does."""
        save(self, path)

    @serial_blas
    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw all levels, as curves together or as surfaces on one scale of colours.

        The options are those of `Result.plot`.
        """
        return plot_quantiles([fit._subject() for fit in self.values()], ax, **options)

    def summary(self, alpha: float = 0.05, cov_type: str | None = None) -> Summaries:
        """Describe each fit."""
        return Summaries(fit.summary(alpha, cov_type) for fit in self.values())
