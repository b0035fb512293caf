"""What a fit and a loaded model share: the coefficients, and what it takes to predict."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.data.new_data import Design, NewData, XRange, new_points
from manifold_plm.data.responses import IDENTITY
from manifold_plm.data.sample import Schema
from manifold_plm.data.typical import covariates_at
from manifold_plm.errors import InputError, RowsNeededError
from manifold_plm.formula.hypotheses import read_contrasts
from manifold_plm.inference.analysis import Analysis
from manifold_plm.inference.derived import compute_contrasts
from manifold_plm.inference.kernel_bands import can_compute_band
from manifold_plm.inference.levels import check_alpha, confidence_limits
from manifold_plm.inference.limits import ResponseLimits
from manifold_plm.inference.outline import Outline, outlines_of
from manifold_plm.inference.posterior import JointErrors, Posterior
from manifold_plm.inference.prediction import compute_mean_intervals, support
from manifold_plm.model.predictor import Predictor, warn_of_extrapolation
from manifold_plm.model.quantities import Quantities
from manifold_plm.parallel import serial_blas
from manifold_plm.terms.function import FittedFunction
lazy from manifold_plm.model.files import save
lazy from manifold_plm.plots import Subject, plot_g

type Exclude = str | Sequence[str] | None


@dataclass(frozen=True, repr=False, eq=False)
class Model(ABC):
    """x'β̂ + ĝ(t).

    Attributes
    ----------
    schema : Schema
    beta : ndarray of shape (p,)
    g_hat : FittedFunction
    design : Design or None
        Turns a data frame into x and t, after `fit_formula`.
    x_range : XRange or None
        The range of the covariates, far outside which a prediction is unsupported.
    typical : dict
        The median of each numeric covariate and the commonest level of each other, for `plot`.
    outlines : tuple of Outline
        Where the data of each smooth term lie, for `plot`. A `Result` has its rows for that.
    """

    schema: Schema
    beta: Floats
    g_hat: FittedFunction
    design: Design | None
    x_range: XRange | None = field(default=None, kw_only=True)
    typical: dict[str, Any] = field(default_factory=dict, kw_only=True)
    outlines: tuple[Outline, ...] = field(default=(), kw_only=True)

    @property
    def params(self) -> pd.Series:
        """β̂."""
        return self._by_covariate(self.beta)

    @property
    def cov_type(self) -> str:
        """The covariance behind `bse`, `pvalues` and the summary."""
        return self._covariance(None).kind

    @property
    @serial_blas
    def bse(self) -> pd.Series:
        """Standard errors of β̂."""
        return self._by_covariate(np.sqrt(np.diag(self._covariance(None).matrix)))

    @property
    def tvalues(self) -> pd.Series:
        """β̂ over its standard error."""
        return (self.params / self.bse).fillna(0.0)  # an exact fit can give 0 / 0

    @property
    @serial_blas
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for β = 0."""
        return 2 * special.stdtr(self._covariance(None).df, -self.tvalues.abs())

    @serial_blas
    def cov_params(self, cov_type: str | None = None) -> pd.DataFrame:
        """Return the covariance matrix of β̂.

        Parameters
        ----------
        cov_type : {"sandwich", "cluster", "serial", "two-way", "theorem"}, optional
            By default "cluster" if the fit has groups, "serial" if it has a time, whether given
            or assumed, "two-way" if it has both, and else "sandwich".
        """
        names = list(self.schema.x_names)
        return pd.DataFrame(self._covariance(cov_type).matrix, names, names, copy=True)

    @serial_blas
    def conf_int(self, alpha: float = 0.05, cov_type: str | None = None) -> pd.DataFrame:
        """Return the ``lower`` and ``upper`` limits of 1 - `alpha` confidence intervals for β."""
        covariance = self._covariance(cov_type)
        limits = confidence_limits(self.beta, covariance.matrix, covariance.df, alpha)
        return pd.DataFrame(limits, list(self.schema.x_names), ["lower", "upper"])

    @serial_blas
    def estimate_contrast(self, contrast: Any, alpha: float = 0.05) -> pd.DataFrame:
        """Estimate linear combinations of β, on the scale of any link.

        Parameters
        ----------
        contrast : str, list of str, dict or array_like of shape (q, p)
            An expression in the names of `params`, such as ``"lag0 + lag1"``; a list of them;
            weights by name; or a matrix.
        alpha : float

        Returns
        -------
        DataFrame
            For each contrast ``estimate``, ``se``, ``lower``, ``upper``, and the two-sided
            ``pvalue`` for zero.
        """
        matrix, constants, labels = read_contrasts(self.schema.x_names, contrast)
        columns = compute_contrasts(self.beta, self._covariance(None), matrix, constants, alpha)
        return pd.DataFrame(columns, labels)

    def g(self, t: Any) -> Any:
        """Evaluate ĝ, which includes the constant, on the scale of any link.

        Parameters
        ----------
        t : array_like or DataFrame
            Points of the manifold.

        Returns
        -------
        Series or ndarray
            An array if `t` has no row labels.

        Warns
        -----
        ExtrapolationWarning
            If some points are far from all data.
        """
        return self._g(t)

    @serial_blas
    def predict(
        self, x: Any = None, t: Any = None, *, link: bool = False, exclude: Exclude = None
    ) -> Any:
        """Predict the response from x'β̂ + ĝ(t) and any offset.

        Parameters
        ----------
        x, t : array_like or DataFrame, optional
            Call ``predict(x, t)`` after `fit` and ``predict(data)`` after `fit_formula`, where an
            incomplete row gets NaN. By default, the rows of the fit.
        link : bool
            Whether to return that sum itself.
        exclude : str or list of str, optional
            Terms to leave out, as the formula names them. A smooth term is replaced by its mean
            over the rows of the fit; a random effect, a linear term or an offset by zero. After
            `fit_formula`, the columns that only these terms read are not needed.

        Returns
        -------
        Series or ndarray
            An array if the rows have no labels.

        Warns
        -----
        ExtrapolationWarning
            If some points are far from all data, or some x far outside the fitted range.
        """
        predictor = self._build_predictor(exclude)
        rows = self._read_rows(predictor, x, t)
        linear, *remoteness = predictor.evaluate(rows)
        warn_of_extrapolation(*remoteness)
        return rows.labelled(linear if link else predictor.link.inverse(linear))

    @serial_blas
    def predict_interval(
        self, x: Any = None, t: Any = None, alpha: float = 0.05, *, exclude: Exclude = None
    ) -> pd.DataFrame:
        """Return intervals that hold the response of a new row with probability 1 - `alpha`.

        They follow the `local_scale` and the local shape of the residuals, and stop at a floor or
        a ceiling in the data; with a log link, they follow the fitted distribution. `x`, `t`
        and `exclude` are as in `predict`. An excluded random term is taken at an unseen level, so
        that the limits include its variance.

        The columns are ``predicted``, ``lower``, ``upper``, and ``remoteness`` and ``supported``
        as in `g_band`, which here also mark a row whose x is far outside the fitted range.
        """
        alpha = check_alpha(alpha)
        if (limits := self._limits) is None:
            raise InputError(
                "A probability or a quantile gives no range for a new response. "
                "predict_mean_interval gives limits for the prediction itself."
            )
        predictor = self._build_predictor(exclude, keeps_random=True)
        rows = self._read_rows(predictor, x, t)
        linear, remoteness, far = predictor.evaluate(rows)
        predicted = predictor.link.inverse(linear)
        excess = self._compute_excess_half_width(predictor.function, rows, alpha)
        limits = limits.exclude_terms(predictor.excluded & {s.name for s in self.schema.smooths})
        lower, upper = limits.around(predicted, linear - rows.offset, rows, far, excess, alpha)
        columns = {"predicted": predicted, "lower": lower, "upper": upper}
        return rows.table(columns | support(remoteness, far))

    @serial_blas
    def g_band(
        self, t: Any = None, alpha: float = 0.05, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Return ĝ with a 1 - `alpha` confidence band for g that allows for smoothing bias.

        Parameters
        ----------
        t : array_like or DataFrame, optional
            As in `g`.
        alpha : float
        simultaneous : bool
            Whether the band must hold at all of the points at once.

        Returns
        -------
        DataFrame
            ``g``, its standard error ``se`` and estimated ``bias``; ``lower`` and ``upper``, which
            are centred on ``g - bias``; ``remoteness``, how far the point is from the data; and
            ``supported``, which is False from a remoteness of one. For the default estimator
            ``se`` includes the smoothing bias as a random error, and ``bias`` is zero.
        """
        rows = self._get_own_rows() if t is None else new_points(self.schema, self.design, t)
        return rows.table(self._compute_band(rows.t, alpha, simultaneous))

    @serial_blas
    def predict_mean_interval(
        self,
        x: Any = None,
        t: Any = None,
        alpha: float = 0.05,
        *,
        link: bool = False,
        exclude: Exclude = None,
    ) -> pd.DataFrame:
        """Return 1 - `alpha` confidence intervals for the prediction itself.

        Parameters
        ----------
        x, t, link, exclude
            As in `predict`.
        alpha : float

        Returns
        -------
        DataFrame
            ``predicted``; ``se``, ``bias``, ``lower`` and ``upper`` as in a pointwise `g_band`; and
            ``remoteness`` and ``supported`` as in `predict_interval`. ``se`` and ``bias`` are
            always on the scale of any link. Where the other columns are not, the table's header
            says so, and ``se_response`` is the standard error of ``predicted``.
        """
        predictor = self._build_predictor(exclude)
        rows, scale = self._read_rows(predictor, x, t), IDENTITY if link else predictor.link
        band = self._compute_band(rows.t, alpha, x=rows.x, function=predictor.function)
        linear, far = rows.x @ self.beta + rows.offset, predictor.compute_x_remoteness(rows)
        table = rows.table(compute_mean_intervals(band, linear, scale, far))
        return table.rename_axis(columns=None if scale is IDENTITY else "(se on the link scale)")

    @serial_blas
    def predict_total(
        self,
        rows: Any = None,
        by: Any = None,
        weights: Any = None,
        alpha: float = 0.05,
        *,
        exclude: Exclude = None,
    ) -> pd.DataFrame:
        """Add up the predictions for some rows, with a 1 - `alpha` confidence interval.

        Parameters
        ----------
        rows : table, optional
            A data frame or another table; after `fit`, also a pair ``(x, t)``. By default, the
            rows of the fit. A missing value is an error, unless the row has the weight zero.
        by : str, list of str or array_like, optional
            Columns whose values define groups, each of which gets a total.
        weights : str, float or array_like, optional
            Multipliers that are not negative, such as areas. Those that add up to one give a mean.
        alpha : float
        exclude : str or list of str, optional
            As in `predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` for each group, on the scale of y. They
            are for the total of the means, and leave out the noise of single responses.
        """
        rows = self._get_own_table() if rows is None else rows
        return self._build_quantities(exclude).predict_total(rows, by, weights, alpha)

    @serial_blas
    def predict_difference(
        self,
        rows_a: Any,
        rows_b: Any,
        alpha: float = 0.05,
        *,
        link: bool = False,
        exclude: Exclude = None,
    ) -> pd.DataFrame:
        """Return the predictions for `rows_a` less those for `rows_b`, with confidence intervals.

        Parameters
        ----------
        rows_a, rows_b : table
            As in `predict_total`. They are matched by position, and either may be a single row.
        alpha : float
        link : bool
            Whether to subtract on the scale of the link, which gives a log ratio or log odds ratio.
        exclude : str or list of str, optional
            As in `predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` for each pair; NaN if it is incomplete.
        """
        return self._build_quantities(exclude).predict_difference(rows_a, rows_b, link, alpha)

    @serial_blas
    def predict_derivative(
        self,
        rows: Any,
        column: str,
        alpha: float = 0.05,
        *,
        link: bool = False,
        exclude: Exclude = None,
    ) -> pd.DataFrame:
        """Return the prediction's derivative in one column, with confidence intervals.

        Parameters
        ----------
        rows : table
            As in `predict_total`.
        column : str
            A column of numbers or dates. The derivative is per unit of it, or per day, through all
            terms and transforms that read it. Any nugget effect of tied points is left out.
        alpha : float
        link : bool
            Whether to differentiate the linear predictor.
        exclude : str or list of str, optional
            As in `predict`.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``lower`` and ``upper`` for each row; NaN if it is incomplete.
        """
        quantities = self._build_quantities(exclude)
        return quantities.predict_derivative(rows, column, link, alpha, self._get_column_scale)

    @serial_blas
    def draw_predictions(
        self,
        rows: Any = None,
        n_draws: int = 1000,
        seed: int | None = 0,
        *,
        link: bool = False,
        exclude: Exclude = None,
    ) -> pd.DataFrame:
        """Draw the predictions jointly from their uncertainty, without the noise of a response.

        The quantiles of any function of a draw, such as the position of a peak, give its interval.

        Parameters
        ----------
        rows : table, optional
            As in `predict_total`.
        n_draws : int
        seed : int or None
            Calls with one `seed` and `n_draws` draw the same functions, so a large grid can be
            passed in parts.
        link : bool
            Whether to draw the linear predictor.
        exclude : str or list of str, optional
            As in `predict`.

        Returns
        -------
        DataFrame
            A row for each of `rows`, NaN if it is incomplete, and a column for each draw.
        """
        rows = self._get_own_table() if rows is None else rows
        return self._build_quantities(exclude).draw_predictions(rows, n_draws, seed, link)

    @serial_blas
    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, without the rows of the fit, to a file that `load` opens.

        Raises
        ------
        InputError
            After "gm" or "ls", for a manifold with no registered name, or for a formula with code
            beyond the known functions.
        """
        save(self, path)

    @serial_blas
    def plot(
        self,
        ax: Any = None,
        *,
        what: str = "estimate",
        at: Any = None,
        link: bool = False,
        data: bool = True,
        band: bool = True,
        alpha: float = 0.05,
        limits: Sequence[tuple[float, float] | None] | None = None,
        cmap: Any = None,
        contours: int | Sequence[float] = 20,
    ) -> Any:
        """Draw the prediction over the manifold at typical covariates; or each term of a sum.

        The manifold's chart sets the view: a curve with its band, a compass (north up, clockwise),
        a map or a heat map, blank away from the data. A product of more dimensions is cut into
        small multiples. A mesh is shown from two sides or on 3-D axes, and a region in its outline.
        Otherwise each row is placed by its distances from the two points where g is highest and
        lowest. The terms of a sum are centred, on the scale of any link.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Ordinary axes suit every view, and polar axes a compass. A sum takes one for each term.
        what : {"estimate", "se"}
            Whether to draw the values or their standard errors.
        at : dict or 0, optional
            Values of covariates, in place of those in `typical`; or 0, for g itself at x = 0. A
            coordinate of a product takes a value or a list, and each gives a slice.
        link : bool
            Whether to draw on the scale of the link, and not on that of y.
        data : bool
            Whether to draw the rows too: partial residuals on a curve, and else their places.
        band : bool
            Whether a curve, or random effects, get a pointwise band of level 1 - `alpha`.
        alpha : float
        limits : sequence of (low, high), optional
            The range of each axis of the chart, or None for that of the data.
        cmap : str or matplotlib.colors.Colormap, optional
        contours : int or sequence of float
            At most about so many steps of colour, or their levels.

        Returns
        -------
        matplotlib.axes.Axes
            For a sum, an array of them with one for each term. Either has the ``figure``. Small
            multiples are the ``child_axes`` of their term's.
        """
        style = {"data": data, "band": band, "alpha": alpha, "limits": limits, "cmap": cmap}
        return plot_g(self._subject(), ax, what=what, at=at, link=link, contours=contours, **style)

    def _subject(self, fit: Analysis | None = None, data: Any = None) -> Subject:
        """The model as the plots see it, with the rows of a `fit` if there is one."""
        outlines = self.outlines if fit is None else outlines_of(fit, thin=False)
        covariates = partial(covariates_at, self.schema, self.design, self.typical, data=data)
        band = self._compute_band if fit is None or can_compute_band(fit) else None
        dates = frozenset(() if self.design is None else self.design.list_date_columns())
        return Subject(self.schema, self.beta, self.g_hat, outlines, covariates, fit, band, dates)

    @abstractmethod
    def _covariance(self, cov_type: str | None) -> Any:
        """An object with the `kind`, the `matrix` and each coefficient's `df`."""

    @abstractmethod
    def _get_posterior(self) -> Any:
        """Return the `Posterior`, or what stands for it in a file of format 1."""

    @abstractmethod
    def _get_column_scale(self, name: str) -> tuple[float, float] | None:
        """Return `compute_column_scale` for a column of the fit."""

    @abstractmethod
    def _get_smooth_means(self) -> dict[str, float]:
        """Return what each smooth term is centred by."""

    @property
    @abstractmethod
    def _limits(self) -> ResponseLimits | None: ...

    def _compute_band(
        self,
        t: Floats,
        alpha: float,
        simultaneous: bool = False,
        x: Floats | None = None,
        term_name: str | None = None,
        function: FittedFunction | None = None,
    ) -> dict[str, Any]:
        """As `Posterior.compute_band`: for one term, for a `function` with fewer, or for ĝ."""
        function = self.g_hat.select_term(term_name) if term_name else function or self.g_hat
        arguments = function, self._covariance(None), t, alpha, simultaneous, x
        return self._get_posterior().compute_band(*arguments)

    def _compute_excess_half_width(self, function: Any, rows: NewData, alpha: float) -> Floats:
        """What gaps in the data and unseen levels add to the limits of `predict_interval`."""
        arguments = function, self._covariance(None), rows.t, rows.x, alpha
        return self._get_posterior().compute_excess_half_width(*arguments)

    def _build_predictor(self, exclude: Exclude = None, keeps_random: bool = False) -> Predictor:
        predictor = Predictor(
            self.schema, self.beta, self.g_hat, self.design, self.x_range, self.typical
        )
        if exclude is None:
            return predictor
        return predictor.exclude_terms(exclude, self._get_smooth_means(), keeps_random)

    def _build_quantities(self, exclude: Exclude = None) -> Quantities:
        if not isinstance(posterior := self._get_posterior(), Posterior):
            raise RowsNeededError("A joint interval from a file of format 1")
        errors = JointErrors(posterior, self._covariance(None))
        return Quantities(self._build_predictor(exclude), errors)

    def _read_rows(self, predictor: Predictor, x: Any, t: Any) -> NewData:
        if x is not None or t is not None:
            return predictor.read_rows(x, t)
        if not (predictor.excluded or predictor.unseen):
            return self._get_own_rows()
        table = predictor.read_table(self._get_own_table())
        return predictor.read_chunk(table, np.arange(len(table)))

    def _get_own_rows(self) -> NewData:
        raise RowsNeededError("A prediction without new data")

    def _get_own_table(self) -> pd.DataFrame:
        raise RowsNeededError("A prediction without new data")

    def _g(self, t: Any) -> Any:
        rows = new_points(self.schema, self.design, t)
        g, remoteness = self.g_hat.evaluate(rows.t) if len(rows.t) else np.empty((2, 0))
        warn_of_extrapolation(remoteness, np.empty(0))
        return rows.labelled(g)

    def _by_covariate(self, values: Floats) -> pd.Series:
        return pd.Series(values, list(self.schema.x_names), copy=True)
