"""The one result of every fit. It holds the data and the estimate, and computes the rest lazily."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.arrays import Floats
from manifold_plm.data.columns import listed
from manifold_plm.data.new_data import NewData
from manifold_plm.data.sample import Sample
from manifold_plm.data.table import Table
from manifold_plm.errors import InputError
from manifold_plm.fitting.estimate import Estimate
from manifold_plm.formula.hypotheses import read_hypothesis
from manifold_plm.inference import outliers, wald
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.bootstrap import Bootstrap, bootstrap
from manifold_plm.inference.concurvity import compute_concurvity
from manifold_plm.inference.constancy import ConstantTest
from manifold_plm.inference.kernel_bands import compute_kernel_band
from manifold_plm.inference.likelihood import FitStatistics, compute_fit_statistics
from manifold_plm.inference.limits import ResponseLimits, response_limits
from manifold_plm.inference.parts import parts_of
from manifold_plm.inference.posterior import Posterior, get_posterior
from manifold_plm.inference.variance_components import compute_variance_components
from manifold_plm.model.comparison import Comparison, compare
from manifold_plm.model.model import Exclude, Model
from manifold_plm.model.normalised import Normalisation
from manifold_plm.model.predictor import build_frame
from manifold_plm.model.quantities import compute_column_scale
from manifold_plm.model.summarise import build_summary
from manifold_plm.model.summary import Summary
from manifold_plm.model.terms import SmoothTerm, SmoothTerms
from manifold_plm.parallel import on_threads, serial_blas
from manifold_plm.terms.function import FittedFunction
lazy from manifold_plm import plots


class MissingMemberError(InputError, AttributeError):
    """A `Multinomial` or `Quantiles` was asked for a member that only `Result` has."""


@dataclass(frozen=True, repr=False, eq=False)
class Result(Model):
    """A fitted partly linear model. Names follow statsmodels, and pandas labels are kept.

    Attributes
    ----------
    sample : Sample
        The checked data.
    estimate : Estimate
        The fit, as plain arrays.
    method : {"mm", "gm", "ls"}
    refit : callable
        Fits another sample with the same settings: ``refit(sample, bandwidth) -> Estimate``.
    table : Table or None
        What `data` is made from.
    """

    sample: Sample
    estimate: Estimate
    method: str
    refit: Callable[[Sample, Any], Estimate]
    table: Table | None

    def __post_init__(self) -> None:
        # Reports are computed on demand, so a change to any array would alter them.
        for part in (*vars(self.sample).values(), *vars(self.estimate).values()):
            if isinstance(part, np.ndarray):
                part.flags.writeable = False

    def __repr__(self) -> str:
        sample = self.sample
        smooths = list(self.terms) if sample.is_sum else [f"g({listed(sample.t_names)})"]
        terms = " + ".join([*sample.terms, *smooths])
        return f"<Result of {sample.y_name} ~ {terms}: method {self.method!r}, {self.nobs:,} rows>"

    # The fit

    @cached_property
    def data(self) -> pd.DataFrame | None:
        """The columns that a formula read, in the rows used."""
        return None if self.table is None else self.table.to_frame()

    @property
    @serial_blas
    def fittedvalues(self) -> pd.Series:
        """The predictions for the rows used."""
        return self._by_row(self._analysis.fitted)

    @property
    def resid(self) -> pd.Series:
        """y less the fitted values."""
        return self._by_row(self._analysis.resid)

    @property
    def weights(self) -> pd.Series:
        """Robustness weights from 0 to 1, for response and leverage, without the prior weights."""
        return self._by_row(self._analysis.weights)

    @property
    def scale(self) -> float:
        """Robust scale of the residuals, in the units of y or of its link. It is not a variance.

        For least squares it is their standard deviation.
        """
        if self.sample.additive and not self.sample.resists_outliers:
            return float(np.sqrt(self.sample.weights @ self.estimate.resid**2 / self.df_resid))
        return float(self.estimate.scale)

    @property
    @serial_blas
    def variance_components(self) -> pd.DataFrame:
        """The standard deviation of each random term and of the residual, with a 95% interval.

        The columns are ``sd``, ``lower`` and ``upper``. A term's is on the scale of the link, and
        for slopes per unit of `by`. A fit with a link or a quantile has no row ``"residual"``.
        """
        return compute_variance_components(self._analysis)

    @property
    def bandwidth(self) -> Any:
        """One length scale, or one per factor of a product; None for nearest-neighbour weights.

        For a sum it is a dict by the terms' names, which `fit` takes back.
        """
        if self.sample.is_sum:
            return {name: term.bandwidth for name, term in self.terms.items()}
        return copy.deepcopy(self.estimate.bandwidth)

    @property
    def bandwidth_curve(self) -> pd.DataFrame | None:
        """The criterion by bandwidth; None for a sum, or if the bandwidth was given.

        For the default estimator it is the profile of minus the log REML, computed on request.
        """
        with serial_blas:
            curve = self._analysis.bandwidth_curve
        return None if curve is None else curve.copy()

    @property
    def neighbors(self) -> int | None:
        """The number of nearest neighbours, if the fit used those in place of a bandwidth."""
        return self.estimate.neighbors

    @property
    def nobs(self) -> int:
        """Number of rows used."""
        return len(self.sample.y)

    @property
    def edf(self) -> float:
        """Effective degrees of freedom of g, its constant included: the trace of the smoother."""
        return float(self.estimate.hat_values.sum())

    @property
    def df_resid(self) -> float:
        """Rows, less coefficients, less `edf`."""
        return self._analysis.df_resid

    @property
    def aic(self) -> float:
        """Akaike's criterion: -2 log likelihood + 2 (`edf` + coefficients + noise parameters).

        It takes the rows as independent. The default family has the likelihood of Student's t, and
        a quantile that of the asymmetric Laplace distribution.
        """
        return self._statistics.aic

    @property
    def deviance_explained(self) -> float:
        """The fraction of the deviance about a constant, and any offset, that the fit removes."""
        return self._statistics.deviance_explained

    @property
    @serial_blas
    def concurvity(self) -> pd.Series:
        """For each term, the fraction of its fitted variation that the other terms could reproduce.

        Near one, only the sum of the terms is well determined.
        """
        self._require_mixed_model("concurvity")
        return compute_concurvity(self._analysis)

    @property
    def converged(self) -> bool:
        """Whether every iteration settled."""
        return bool(self.estimate.converged)

    @serial_blas
    def summary(self, alpha: float = 0.05, cov_type: str | None = None) -> Summary:
        """Describe the fit, for a terminal or a notebook. `cov_type` is as in `cov_params`."""
        return build_summary(self, alpha, cov_type)

    # Inference for β

    @serial_blas
    def wald_test(
        self, hypothesis: Any, value: Any = 0.0, cov_type: str | None = None
    ) -> wald.WaldTest:
        """Test the linear hypothesis Rβ = `value`.

        Parameters
        ----------
        hypothesis : str or array_like of shape (q, p)
            The name of a coefficient or of a whole term, equations such as ``"a = 2, b = c"``, or
            the matrix R.
        value : float or array_like of shape (q,)
        cov_type : str, optional
            As in `cov_params`.
        """
        restrictions = read_hypothesis(self.sample, hypothesis, value)
        return wald.wald_test(self._analysis.covariance(cov_type), *restrictions)

    @serial_blas
    def term_tests(self, cov_type: str | None = None) -> pd.DataFrame:
        """Test that each term is zero, with all levels of a factor taken together."""
        return wald.term_tests(self.sample, self._analysis.covariance(cov_type))

    @serial_blas
    def bootstrap(
        self, n_draws: int = 999, kind: str = "wild", seed: int = 0, n_jobs: int | None = None
    ) -> Bootstrap:
        """Refit β on resampled data, at the same bandwidth.

        Parameters
        ----------
        n_draws : int
        kind : {"wild", "cluster"}
            "wild" flips the signs of the residuals: row by row, or by group or stretch of time if
            the fit has groups or a time, or by both. "cluster" draws those blocks with
            replacement. With a link or a quantile, "wild" gives the blocks random weights.
        seed : int
        n_jobs : int, optional
            Number of joblib workers. `joblib.parallel_config` chooses another backend, such as
            Dask. The draws do not depend on either.
        """
        return bootstrap(self._analysis, n_draws, kind, seed, n_jobs)

    # g and new rows

    def g(self, t: Any = None) -> Any:
        """Evaluate ĝ as `Model.g` does; by default at the points of the fit."""
        return self._by_row(self.estimate.g) if t is None else self._g(t)

    def predict(
        self, x: Any = None, t: Any = None, *, link: bool = False, exclude: Exclude = None
    ) -> Any:
        if x is not None or t is not None or exclude is not None:
            return super().predict(x, t, link=link, exclude=exclude)
        return (
            self._by_row(self._analysis.values + self.sample.offset) if link else self.fittedvalues
        )

    @serial_blas
    def constant_test(self) -> ConstantTest:
        """Test that g is constant, so that a linear model would do."""
        return self._analysis.constant_test

    @property
    def terms(self) -> SmoothTerms:
        """The smooth terms by name, each centred. See `manifold_plm.model.terms.SmoothTerm`."""
        parts = parts_of(self._analysis)
        return SmoothTerms([SmoothTerm(part, self) for part in parts])

    @serial_blas
    def normalised(
        self, over: Sequence[str], seed: int = 0, *, interval: bool = False, alpha: float = 0.05
    ) -> Any:
        """Return each row's fit, averaged over some columns, such as those of the weather.

        Parameters
        ----------
        over : sequence of str
            Columns of the data. They are averaged over as they occur together in the rows.
        seed : int
            A term that reads other columns as well is averaged over a sample of 400 rows.
        interval : bool
            Whether to add 1 - `alpha` confidence intervals, which take the rows' weather as given.
        alpha : float

        Returns
        -------
        Series or DataFrame
            With `interval`, the columns ``estimate``, ``se``, ``lower`` and ``upper``.
        """
        normalisation = Normalisation(self._analysis, self.design, self.data, over, seed)
        if interval:
            return normalisation.compute_intervals(self._build_quantities().errors, alpha)
        return self._by_row(normalisation.compute_values())

    # Diagnostics

    @property
    @serial_blas
    def local_scale(self) -> pd.Series:
        """Robust scale of each row's error, as it varies with the fitted value, t and x."""
        return self._by_row(self._analysis.noise.scale)

    @serial_blas
    def outliers(self, threshold: float = 3.5) -> pd.DataFrame:
        """List the rows that stand out, under their labels.

        Parameters
        ----------
        threshold : float
            How many local scales from its fitted value make a response an outlier. The same normal
            tail probability marks a row as remote in x.

        Returns
        -------
        DataFrame
            The ``reason`` in words; ``resid``; ``z``, the left-out residual in local scales; the
            robustness ``weight``; the flags ``response``, ``leverage`` and ``isolated``; and
            ``row``, the position among the rows used.
        """
        return outliers.outlier_table(self._analysis, threshold)

    @serial_blas
    def compare(self, n_folds: int = 5) -> Comparison:
        """Set this fit beside its classical or robust twin and a fit without g, on the same folds.

        The fit without g has the same family, so a mean is judged against a mean.
        Folds hold out whole groups or stretches of time if the fit has groups or a time; with
        both, whichever this fit predicts worse.
        Each fit keeps the bandwidth that it has on all rows. After ``method="ls"`` the robust fit
        is the default one.
        """
        return compare(self._analysis, n_folds)

    # Plots

    def plot_partial_residuals(self, *args: Any, **kwargs: Any) -> Any:
        """Draw partial residuals. See `manifold_plm.plots.plot_partial_residuals`."""
        sources = []
        if self.design is not None and (data := self.data) is not None:
            reads = self.design.reads(data.columns)[0]
            sources = [data[own.pop()] if len(own) == 1 else None for own in reads]
        return self._draw("plot_partial_residuals", args, kwargs | {"sources": sources})

    def plot_diagnostics(self, *args: Any, **kwargs: Any) -> Any:
        """Draw the diagnostic panel. See `manifold_plm.plots.plot_diagnostics`."""
        return self._draw("plot_diagnostics", args, kwargs)

    def plot_bandwidth(self, *args: Any, **kwargs: Any) -> Any:
        """Draw the bandwidth search. See `manifold_plm.plots.plot_bandwidth`."""
        return self._draw("plot_bandwidth", args, kwargs)

    @serial_blas
    def _draw(self, plot: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return getattr(plots, plot)(self._analysis, *args, **kwargs)

    def _subject(self, fit: Analysis | None = None, data: Any = None) -> Any:
        return super()._subject(self._analysis, self.data)

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self.sample, self.estimate, self.refit)

    @cached_property
    @serial_blas
    def _statistics(self) -> FitStatistics:
        return compute_fit_statistics(self._analysis)

    def _covariance(self, cov_type: str | None) -> Any:
        return self._analysis.covariance(cov_type)

    def _compute_band(
        self,
        t: Floats,
        alpha: float,
        simultaneous: bool = False,
        x: Floats | None = None,
        term_name: str | None = None,
        function: FittedFunction | None = None,
    ) -> dict[str, Any]:
        with on_threads(self.estimate.n_jobs):
            if self.estimate.system is None:
                return compute_kernel_band(
                    self._analysis, t, alpha, simultaneous, x, is_centred=term_name is not None
                )
            return super()._compute_band(t, alpha, simultaneous, x, term_name, function)

    def _compute_excess_half_width(self, function: Any, rows: NewData, alpha: float) -> Floats:
        if self.estimate.system is None:
            return np.zeros(len(rows.t))
        with on_threads(self.estimate.n_jobs):
            return super()._compute_excess_half_width(function, rows, alpha)

    def _get_posterior(self) -> Posterior:
        self._require_mixed_model("A joint interval")
        with on_threads(self.estimate.n_jobs):
            return get_posterior(self._analysis)

    def _require_mixed_model(self, subject: str) -> None:
        if self.estimate.system is None:
            raise InputError(
                f'{subject} needs the default method, "mm", not "{self.method}". '
                'Add family="gaussian" for least squares.'
            )

    def _get_column_scale(self, name: str) -> tuple[float, float] | None:
        return compute_column_scale(self._get_own_table()[name])

    def _get_smooth_means(self) -> dict[str, float]:
        return {part.smooth.name: part.mean for part in parts_of(self._analysis)}

    @cached_property
    def _limits(self) -> ResponseLimits | None:
        return response_limits(self._analysis)

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def _get_own_table(self) -> pd.DataFrame:
        sample, data = self.sample, self.data
        return build_frame(self.schema, sample.x, sample.t, sample.index) if data is None else data

    def _get_own_rows(self) -> NewData:
        return NewData(self.sample.x, self.sample.t, self.sample.index, offset=self.sample.offset)

    def _by_row(self, values: Floats) -> pd.Series:
        return pd.Series(values, self.sample.index, copy=True)
