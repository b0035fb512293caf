"""A model without the rows of its fit, as a file holds it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from manifold_plm.arrays import Floats
from manifold_plm.data.smooths import Smooth
from manifold_plm.errors import InputError, RowsNeededError
from manifold_plm.fitting.estimate import TermSummary
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.constancy import ConstantTest
from manifold_plm.inference.likelihood import FitStatistics
from manifold_plm.inference.limits import ResponseLimits
from manifold_plm.inference.outline import outlines_of
from manifold_plm.inference.parts import parts_of
from manifold_plm.inference.posterior import Posterior, get_posterior
from manifold_plm.inference.variance_components import COLUMNS
from manifold_plm.model.model import Model
from manifold_plm.model.result import Result
from manifold_plm.model.summarise import coefficient_table, term_table
from manifold_plm.model.summary import Summary
from manifold_plm.model.terms import SmoothTerm, SmoothTerms
from manifold_plm.storage.format_1 import UnseenLevels
from manifold_plm.terms.function import FittedFunction


class SavedCovariance(NamedTuple):
    kind: str
    matrix: Floats
    df: Floats


class SavedTerm(NamedTuple):
    summary: TermSummary
    test: ConstantTest


@dataclass(frozen=True, repr=False, eq=False)
class SavedModel(Model):
    """What `load` gives. Its members are those of `Result`, where they need no rows.

    Attributes
    ----------
    nobs, edf, df_resid, scale, converged, aic, deviance_explained
        As in `Result`.
    """

    nobs: int
    edf: float
    df_resid: float
    scale: float
    converged: bool
    _errors: SavedCovariance
    _response_limits: ResponseLimits | None
    _terms: tuple[SavedTerm, ...]
    _test: ConstantTest
    _summary: Summary
    _posterior: Posterior | UnseenLevels
    _column_scales: dict[str, tuple[float, float]]
    _variance_components: dict[str, Floats]
    _statistics: FitStatistics | None
    _format_1_record: dict[str, Any] | None = None  # which `save` writes again

    method = "mm"

    @classmethod
    def of(cls, result: Result) -> SavedModel:
        """Work out all that needs the rows, and let them go."""
        if result.method != cls.method:
            raise InputError(
                f'A fit by "{result.method}" predicts from all of its rows, so it cannot be saved. '
                'Fit with the default method, "mm", adding family="gaussian" for least squares.'
            )
        fit, covariance = result._analysis, result._covariance(None)
        names = result._build_predictor().list_columns()
        return cls(
            result.schema,
            result.beta,
            result.g_hat,
            result.design,
            result.nobs,
            result.edf,
            result.df_resid,
            result.scale,
            result.converged,
            SavedCovariance(covariance.kind, covariance.matrix, covariance.df),
            result._limits,
            tuple(SavedTerm(part.summary, part.constant_test) for part in parts_of(fit)),
            fit.constant_test,
            result.summary(),
            get_posterior(fit),
            {name: scale for name in names if (scale := result._get_column_scale(name))},
            {str(name): row.to_numpy() for name, row in result.variance_components.iterrows()},
            result._statistics,
            x_range=result.x_range,
            typical=result.typical,
            outlines=outlines_of(fit),
        )

    def __repr__(self) -> str:
        return f"<SavedModel of {self.schema.y_name}, fitted to {self.nobs:,} rows>"

    def __getattr__(self, name: str) -> Any:
        if name in FitStatistics._fields and self._statistics is not None:
            return getattr(self._statistics, name)
        if not name.startswith("_") and (hasattr(Result, name) or name in Result.__annotations__):
            raise RowsNeededError(name)
        raise AttributeError(f"'SavedModel' object has no attribute {name!r}")

    @property
    def terms(self) -> SmoothTerms:
        """The smooth terms by name, each centred."""
        each = zip(self.schema.smooths, self._terms, self.outlines, strict=True)
        parts = [
            _SavedPart(
                smooth,
                term.summary,
                term.test,
                self.g_hat.select_term(smooth.name),
                outline.mean,
            )
            for smooth, term, outline in each
        ]
        return SmoothTerms([SmoothTerm(part, self) for part in parts])

    @property
    def bandwidth(self) -> Any:
        """As `Result.bandwidth`."""
        each = {name: term.bandwidth for name, term in self.terms.items()}
        return each if self.schema.is_sum else self._terms[0].summary.bandwidth

    @property
    def variance_components(self) -> pd.DataFrame:
        """As `Result.variance_components`. A file of format 1 has no row."""
        return pd.DataFrame.from_dict(self._variance_components, "index", float, COLUMNS)

    def constant_test(self) -> ConstantTest:
        """The test that g is constant."""
        return self._test

    def summary(self, alpha: float = 0.05, cov_type: str | None = None) -> Summary:
        """Describe the fit as its `Result` did."""
        table = coefficient_table(
            self.params, self.schema.family, self._covariance(cov_type), alpha
        )
        return replace(self._summary, coefficients=table, terms=term_table(self))

    def g(self, t: Any = None) -> Any:
        """Evaluate ĝ as `Model.g` does."""
        if t is None:
            raise RowsNeededError("g() without points")
        return self._g(t)

    def _covariance(self, cov_type: str | None) -> SavedCovariance:
        if cov_type not in (None, self._errors.kind):
            raise RowsNeededError(f"Any cov_type but {self._errors.kind!r}")
        return self._errors

    def _get_posterior(self) -> Posterior | UnseenLevels:
        return self._posterior

    def _get_column_scale(self, name: str) -> tuple[float, float] | None:
        return self._column_scales.get(name)

    def _get_smooth_means(self) -> dict[str, float]:
        pairs = zip(self.schema.smooths, self.outlines, strict=True)
        return {smooth.name: outline.mean for smooth, outline in pairs}

    def _subject(self, fit: Analysis | None = None, data: Any = None) -> Any:
        subject = super()._subject()
        return subject if self._format_1_record is None else replace(subject, compute_band=None)

    @property
    def _limits(self) -> ResponseLimits | None:
        return self._response_limits


@dataclass(frozen=True)
class _SavedPart:
    """What `SmoothTerm` asks of an `inference.parts.Part`."""

    smooth: Smooth
    summary: TermSummary
    constant_test: ConstantTest
    function: FittedFunction
    mean: float

    def evaluate(self, t: Floats) -> tuple[Floats, Floats]:
        values, remoteness = self.function.evaluate(t)
        return values - self.mean, remoteness

    @property
    def fit(self) -> Any:
        raise RowsNeededError("A term's value without points")

    values = fit
