"""The smooth terms of a fit, one by one."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.data.new_data import NewData, new_points
from manifold_plm.errors import ExtrapolationWarning, InputError
from manifold_plm.inference.constancy import ConstantTest
from manifold_plm.model.model import Model
from manifold_plm.model.predictor import find_term
from manifold_plm.parallel import serial_blas
lazy from manifold_plm.plots import plot_term


@dataclass(frozen=True, repr=False, eq=False)
class SmoothTerm:
    """One smooth term, centred over the rows of the fit.

    A term with a numeric ``by=z`` is z·b(t), and is not centred. Beside a smooth in the same t, z
    is measured from its median. Without a column for z, the methods give the coefficient b(t), and
    likewise the slopes of ``random(subject, by=z)``. Random terms are not centred either.
    """

    _part: Any  # an `inference.parts.Part`, or what a file keeps of one
    _model: Model

    def __repr__(self) -> str:
        return f"<{self.name}: {self.edf:.1f} degrees of freedom>"

    @property
    def name(self) -> str:
        """The term as it was written, without its manifold's options."""
        return self._part.smooth.name

    @property
    def edf(self) -> float:
        """Effective degrees of freedom, without the model's constant."""
        return self._part.summary.edf

    @property
    def bandwidth(self) -> Any:
        """As `Result.bandwidth`; a dict by level after ``by=``; None for ``random`` or ``edf``."""
        own, levels = self._part.summary.bandwidth, self._part.smooth.levels
        if isinstance(own, dict):
            return {levels[code]: each for code, each in own.items()}
        return own

    @serial_blas
    def g(self, t: Any = None) -> Any:
        """Evaluate the term as `Result.g` does the sum. `t` needs only this term's columns."""
        if t is None:
            return pd.Series(self._part.values, self._part.fit.sample.index)
        rows = self._rows(t)
        values, remoteness = self._part.evaluate(rows.t) if len(rows.t) else np.empty((2, 0))
        if far := np.count_nonzero(remoteness >= 1):
            message = f"{far:,} of {len(values):,} points are far from all of the data."
            warnings.warn(message, ExtrapolationWarning, stacklevel=3)
        return rows.labelled(values)

    @serial_blas
    def g_band(
        self, t: Any = None, alpha: float = 0.05, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Return the term with a confidence band, as `Result.g_band` does for the sum."""
        rows = self._model._get_own_rows() if t is None else self._rows(t)
        band = self._model._compute_band(rows.t, alpha, simultaneous, term_name=self.name)
        return rows.table(band)

    @serial_blas
    def constant_test(self) -> ConstantTest:
        """Test that the term is constant: within each level, after ``by=``."""
        return self._part.constant_test

    @serial_blas
    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the term, with the options of `Result.plot`."""
        subject = self._model._subject()
        return plot_term(subject, subject.schema.smooths.index(self._part.smooth), ax, **options)

    def _rows(self, t: Any) -> NewData:
        """New points, with this term's columns in their places among all those of t."""
        schema, design, smooth = self._model.schema, self._model.design, self._part.smooth
        if design is not None and isinstance(t, pd.DataFrame | dict):
            rows = design.term_rows(t, schema.smooths.index(smooth))
        elif smooth.manifold is None and design is not None:
            labels = {schema.t_names[smooth.reads[-1]]: t if np.ndim(t) else [t]}
            rows = design.term_rows(labels, schema.smooths.index(smooth))
        elif smooth.levels is not None:
            raise InputError(f"{self.name} needs the level too. Give a data frame or a dict.")
        else:
            names = tuple(schema.t_names[j] for j in smooth.columns)
            alone = replace(schema, manifold=smooth.manifold, t_names=names, smooths=())
            rows = new_points(alone, None, t)
        # An absent multiplier is one unit from its origin, where the term is its coefficient.
        whole = np.full((len(rows.t), len(schema.t_names)), smooth.origin + 1)
        present = [j for j in smooth.reads if j != smooth.multiplier_column]
        whole[:, present if rows.t.shape[1] == len(present) else smooth.reads] = rows.t
        return replace(rows, t=whole)


class SmoothTerms(Mapping[str, SmoothTerm]):
    """The terms by name. A position will do too, and so will a name without its ``by=``."""

    def __init__(self, terms: list[SmoothTerm]) -> None:
        self._terms = terms

    def __repr__(self) -> str:
        return "\n".join(map(repr, self._terms))

    def __len__(self) -> int:
        return len(self._terms)

    def __iter__(self) -> Iterator[str]:
        return (term.name for term in self._terms)

    def __getitem__(self, key: str | int) -> SmoothTerm:
        if isinstance(key, int):
            return self._terms[key]
        try:
            return self._terms[list(self).index(find_term(key, list(self)))]
        except InputError as error:
            raise KeyError(str(error)) from None
