"""The result of ``family="multinomial"``."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from manifold_plm.arrays import Floats
from manifold_plm.data.new_data import NewData
from manifold_plm.errors import RowsNeededError
from manifold_plm.inference.levels import confidence_limits, critical_value
from manifold_plm.inference.outline import Outline
from manifold_plm.model.model import Exclude
from manifold_plm.model.predictor import Predictor, warn_of_extrapolation
from manifold_plm.model.result import MissingMemberError, Result
from manifold_plm.model.saved import SavedCovariance
from manifold_plm.model.summarise import coefficient_table
from manifold_plm.model.summary import Summary
from manifold_plm.parallel import serial_blas
from manifold_plm.solver.priors import get_slices
from manifold_plm.terms.function import iterate_blocks
lazy from manifold_plm.model.files import save

_BLOCK_SIZE = 512


@dataclass(frozen=True, repr=False, eq=False)
class Multinomial:
    """A multinomial logit: the probabilities of three or more unordered classes.

    Coefficients are log odds against the first class. Tables have a column for each class.

    Attributes
    ----------
    classes : tuple
        In sorted order, or in the order of a pandas categorical.
    nobs : int
    converged : bool
    cov_type : str
    aic, deviance_explained : float
        As in `Result`.
    """

    classes: tuple[Any, ...]
    nobs: int
    converged: bool
    cov_type: str
    aic: float
    deviance_explained: float
    _predictors: tuple[Predictor, ...]
    _root: Floats  # of the covariance of each class's slopes and then its coefficients of g
    _df: float
    _prior_variances: tuple[Floats, ...]
    _smooth_means: tuple[dict[str, float], ...]
    _outlines: tuple[Outline, ...]
    _summary: Summary
    _rows: NewData | None = None

    def __repr__(self) -> str:
        name = self._predictors[0].schema.y_name
        return f"<Multinomial of {name}: {len(self.classes)} classes, {self.nobs:,} rows>"

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(Result, name):
            raise MissingMemberError(
                f'A multinomial fit has no {name}. Fit one class with family="binomial", as in '
                f'"I(y == {self.classes[-1]!r}) ~ ...".'
            )
        raise AttributeError(f"'Multinomial' object has no attribute {name!r}")

    @property
    def params(self) -> pd.DataFrame:
        """β̂, with a column for each class but the first."""
        return self._unstack(self._stack_params().to_numpy())

    @property
    def bse(self) -> pd.DataFrame:
        """Standard errors of β̂."""
        return self._unstack(np.sqrt(np.diag(self.cov_params())))

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values for β = 0."""
        return 2 * special.stdtr(self._df, -(self.params / self.bse).abs())

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The probabilities of the rows used."""
        return self.predict()

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance matrix of β̂, labelled by class and covariate."""
        first, *others = (root for root, _ in self._split_root())
        root, index = np.vstack([root - first for root in others]), self._stack_params().index
        return pd.DataFrame(root @ root.T, index, index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return the ``lower`` and ``upper`` limits for β, labelled by class and covariate."""
        beta, matrix = self._stack_params(), self.cov_params().to_numpy()
        limits = confidence_limits(beta.to_numpy(), matrix, np.full(len(beta), self._df), alpha)
        return pd.DataFrame(limits, beta.index, ["lower", "upper"])

    @serial_blas
    def predict(
        self, x: Any = None, t: Any = None, *, link: bool = False, exclude: Exclude = None
    ) -> pd.DataFrame:
        """Predict the probabilities, which add to one; with `link`, log odds against the first.

        `x`, `t` and `exclude` are as in `Result.predict`.
        """
        model = self._exclude_terms(exclude)
        rows = model._read_rows(x, t)
        linear, *remoteness = model._evaluate(rows)
        warn_of_extrapolation(*remoteness)
        return self._tabulate(rows, linear - linear[0] if link else special.softmax(linear, axis=0))

    @serial_blas
    def predict_mean_interval(
        self, x: Any = None, t: Any = None, alpha: float = 0.05, *, exclude: Exclude = None
    ) -> pd.DataFrame:
        """Return 1 - `alpha` confidence intervals for the probabilities.

        Returns
        -------
        DataFrame
            Under each of ``predicted``, ``se``, ``lower`` and ``upper``, a column for each class.
            ``se`` is that of the log odds of a class against all the others.
        """
        model = self._exclude_terms(exclude)
        rows, multiple = model._read_rows(x, t), critical_value(alpha, self._df)
        linear, *remoteness = model._evaluate(rows)
        warn_of_extrapolation(*remoteness)
        log_odds, errors = compute_class_log_odds(linear), np.empty(linear.shape)
        for block in iterate_blocks(len(rows.t), _BLOCK_SIZE):
            errors[:, block] = model._compute_errors(rows.take(block), linear[:, block])
        tables = {
            "predicted": special.expit(log_odds),
            "se": errors,
            "lower": special.expit(log_odds - multiple * errors),
            "upper": special.expit(log_odds + multiple * errors),
        }
        return pd.concat({key: self._tabulate(rows, part) for key, part in tables.items()}, axis=1)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Describe the fit, for a terminal or a notebook."""
        beta = self._stack_params()
        beta.index = pd.Index([f"{label}: {name}" for label, name in beta.index])
        df = np.full(len(beta), self._df)
        covariance = SavedCovariance(self.cov_type, self.cov_params().to_numpy(), df)
        table = coefficient_table(beta, "binomial", covariance, alpha)
        return replace(self._summary, coefficients=table)

    @serial_blas
    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, without the rows of the fit, to a file that `load` opens."""
        save(self, path)

    def _stack_params(self) -> pd.Series:
        first, *others = self._predictors
        index = pd.MultiIndex.from_product([self.classes[1:], first.schema.x_names])
        return pd.Series(np.ravel([other.beta - first.beta for other in others]), index)

    def _unstack(self, values: Floats) -> pd.DataFrame:
        names, columns = list(self._predictors[0].schema.x_names), list(self.classes[1:])
        return pd.DataFrame(values.reshape(len(columns), len(names)).T, names, columns)

    def _split_root(self) -> list[list[Floats]]:
        """Return each class's rows of the root: those of its slopes, and those of its g."""
        p = len(self._predictors[0].beta)
        slices = get_slices([p + len(variances) for variances in self._prior_variances])
        return [np.split(self._root[rows], [p]) for rows in slices]

    def _exclude_terms(self, exclude: Exclude) -> Multinomial:
        if exclude is None:
            return self
        pairs = zip(self._predictors, self._smooth_means, strict=True)
        predictors = tuple(predictor.exclude_terms(exclude, means) for predictor, means in pairs)
        return replace(self, _predictors=predictors)

    def _read_rows(self, x: Any, t: Any) -> NewData:
        predictor = self._predictors[0]
        if x is not None or t is not None:
            return predictor.read_rows(x, t)
        if self._rows is None:
            raise RowsNeededError("A prediction without new data")
        return predictor.zero_excluded_columns(self._rows)

    def _evaluate(self, rows: NewData) -> tuple[Floats, Floats, Floats]:
        """Return the linear predictors, of shape (classes, n), and the remoteness in t and in x."""
        linear, of_t, of_x = zip(*(own.evaluate(rows) for own in self._predictors), strict=True)
        return np.array(linear), of_t[0], of_x[0]

    def _compute_errors(self, rows: NewData, linear: Floats) -> Floats:
        """Return the standard errors of `compute_class_log_odds`, by the delta method."""
        errors, omitted = [], []
        parts = zip(self._predictors, self._split_root(), self._prior_variances, strict=True)
        for predictor, (of_slopes, of_g), variances in parts:
            errors.append(rows.x @ of_slopes + predictor.function.multiply_basis(rows.t, of_g))
            omitted.append(predictor.function.compute_omitted_variance(rows.t, variances))
        identity = np.eye(len(linear), dtype=bool)[:, :, None]
        gradients = identity - special.softmax(np.where(identity, -np.inf, linear), axis=1)
        combined = gradients.transpose(2, 0, 1) @ np.stack(errors, axis=1)
        return np.sqrt(np.vecdot(combined, combined).T + np.sum(gradients**2 * omitted, axis=1))

    def _tabulate(self, rows: NewData, values: Floats) -> pd.DataFrame:
        return rows.table(dict(zip(self.classes, values, strict=True)))


def compute_class_log_odds(linear: Floats) -> Floats:
    """Return the log odds of each class against all others, from predictors of (classes, n)."""
    rivals = [special.logsumexp(np.delete(linear, k, axis=0), axis=0) for k in range(len(linear))]
    return linear - rivals
