"""The scikit-learn front end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from manifold_plm.arrays import Floats
from manifold_plm.data.cells import holds_arrays
from manifold_plm.data.columns import quote
from manifold_plm.data.frames import convert_foreign, is_foreign
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import resolve_manifold
from manifold_plm.model.fit import fit
from manifold_plm.paper.settings import Search, Settings

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        assert_all_finite,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "This estimator needs scikit-learn: pip install scikit-learn"
    ) from error


class _PartlyLinear(BaseEstimator):  # type: ignore[misc]
    """Splits X into x and t, and fits."""

    manifold: str | Manifold | Sequence[str | Manifold]
    manifold_columns: Sequence[Any] | None

    @contextmanager
    def _reset_on_failure(self) -> Iterator[None]:
        """Delete the attributes by which scikit-learn would take a failed fit for a good one."""
        try:
            yield
        except BaseException:
            for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
                delattr(self, name)
            raise

    def _fit(self, X: Any, y: Any, **options: Any) -> Self:
        X = self._validate_table(X, reset=True)
        labelled = [each for each in (X, y) if isinstance(each, pd.Series | pd.DataFrame)]
        index = labelled[0].index if labelled else pd.RangeIndex(len(X))
        y = _match_by_position(y, index)
        options = {name: _match_by_position(value, index) for name, value in options.items()}
        by_term = self._find_term_indices(X)
        self.manifold_columns_: list[Any] = by_term if self._is_sum else by_term[0]
        self.linear_columns_ = [j for j in range(X.shape[1]) if all(j not in at for at in by_term)]
        options = self.get_params(deep=False) | options
        del options["manifold_columns"]
        try:
            self.result_ = fit(y, *self._split_columns(X), **options)
        except InputError as error:
            if hasattr(self, "feature_names_in_"):
                raise
            # Without names, a message can only speak of the columns of x and t.
            split = f"x is columns {self.linear_columns_} and t is {self.manifold_columns_}"
            raise InputError(f"{error} Of the {X.shape[1]} feature(s) in X, {split}.") from error
        beta = self.result_.params.to_numpy()
        self.coef_ = np.full((*beta.shape[1:], X.shape[1]), np.nan)
        self.coef_[..., self.linear_columns_] = beta.T
        self.bandwidth_ = getattr(self.result_, "bandwidth", None)
        return self

    def _predict(self, X: Any, **options: Any) -> Floats:
        check_is_fitted(self, "result_")
        X = self._validate_table(X, reset=False)
        if isinstance(X, pd.DataFrame) and not hasattr(self, "feature_names_in_"):
            X = X.to_numpy()
        return np.asarray(self.result_.predict(*self._split_columns(X), **options))

    def _validate_table(self, X: Any, reset: bool) -> Any:
        """Do scikit-learn's bookkeeping. The values are left to `fit`, whose errors name them."""
        if getattr(X, "ndim", 0) == 3:  # matrices alone, as a step that makes covariances gives
            X = pd.Series(list(X)).to_frame()
        X = convert_foreign(X) if is_foreign(X) else X
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        min_samples = 2 if reset else 1
        return validate_data(
            self, X, reset=reset, ensure_all_finite=False, ensure_min_samples=min_samples
        )

    def _split_columns(self, X: Any) -> tuple[Any, Any]:
        columns = X.iloc if isinstance(X, pd.DataFrame) else X
        if self._is_sum:
            return columns[:, self.linear_columns_], [
                columns[:, at] for at in self.manifold_columns_
            ]
        return columns[:, self.linear_columns_], columns[:, self.manifold_columns_]

    @property
    def _is_sum(self) -> bool:
        return isinstance(self.manifold, list | tuple)

    def _find_term_indices(self, X: Any) -> list[list[int]]:
        """The columns of each smooth term."""
        manifolds: Any = self.manifold if self._is_sum else [self.manifold]
        selection: Any = self.manifold_columns if self._is_sum else [self.manifold_columns]
        if self.manifold_columns is None:
            sizes: list[int] = []
            for each in reversed(manifolds):
                last = X.shape[1] - 1 - sum(sizes)
                whole = isinstance(X, pd.DataFrame) and last >= 0 and holds_arrays(X.iloc[:, last])
                sizes.insert(0, 1 if whole else resolve_manifold(each, 1).n_coords)
            ends = np.cumsum(sizes) - sum(sizes)
            selection = [range(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        if len(selection) != len(manifolds):
            raise InputError("For a list of manifolds, manifold_columns lists the columns of each.")
        return [self._find_indices(each) for each in selection]

    def _find_indices(self, selection: Any) -> list[int]:
        width = self.n_features_in_
        names = list(getattr(self, "feature_names_in_", []))
        indices = []
        for column in [selection] if np.ndim(selection) == 0 else selection:
            if isinstance(column, str) and column in names:
                indices.append(names.index(column))
            elif isinstance(column, str):
                has = f"has the columns {quote(names)}" if names else "has no column names"
                raise InputError(
                    f"manifold_columns names {column!r}, but X {has}. In a pipeline, use "
                    'set_output(transform="pandas") and verbose_feature_names_out=False.'
                )
            elif isinstance(column, Integral) and -width <= int(column) < width:
                indices.append(int(column) % width)
            else:
                raise InputError(
                    f"The manifold needs column {column}, but X has {width} feature(s). "
                    "Give manifold_columns as names or positions in X."
                )
        if len(set(indices)) < len(indices):
            raise InputError(f"manifold_columns repeats a column: {self.manifold_columns!r}.")
        return indices


class PartlyLinearRegressor(RegressorMixin, _PartlyLinear):  # type: ignore[misc]
    """Robust partly linear regression, with some columns of X on a manifold and the rest linear.

    Parameters
    ----------
    manifold : str or Manifold
        A registered name, or an object such as ``get_manifold("cylinder", period=360)``. A list of
        them is a sum, and `manifold_columns` is then a list with the columns of each.
    manifold_columns : sequence of str or int, optional
        The columns of X that spell a point, in the manifold's order; by default the last ones.
        Earlier steps of a pipeline must pass them on unchanged, so choose them by name.
        One column may hold whole vectors or matrices, and X may be an (n, k, k) array alone.
    method, bandwidth, family, quantile, robust, neighbors, settings, n_jobs
        As in `manifold_plm.fit`.

    Attributes
    ----------
    result_ : Result
        The whole fit, with standard errors, summary and plots.
    coef_ : ndarray
        For each column of X its β, or NaN if it is the manifold's. The constant belongs to g.
    bandwidth_ : float, tuple of float or None
    manifold_columns_, linear_columns_ : list of int
        Positions in X.
    n_features_in_, feature_names_in_
        As throughout scikit-learn.

    Examples
    --------
    >>> import manifold_plm as mp
    >>> days = mp.load_delays()
    >>> wind = ["wind_dir", "wind_speed"]
    >>> model = mp.PartlyLinearRegressor(mp.get_manifold("polar", period=360), wind)
    >>> model.fit(days[["humidity", *wind]], days.delay).coef_.shape
    (3,)
    """

    def __init__(
        self,
        manifold: str | Manifold | Sequence[str | Manifold] = "euclidean",
        manifold_columns: Sequence[Any] | None = None,
        *,
        method: str = "mm",
        bandwidth: ArrayLike | Search | None = None,
        family: str = "robust",
        quantile: float | Sequence[float] | None = None,
        robust: bool = True,
        neighbors: int | Search | None = None,
        settings: Settings | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.manifold = manifold
        self.manifold_columns = manifold_columns
        self.method = method
        self.bandwidth = bandwidth
        self.family = family
        self.quantile = quantile
        self.robust = robust
        self.neighbors = neighbors
        self.settings = settings
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        time_block: str | float | timedelta | None = None,
    ) -> Self:
        """Fit the model. The arguments after `y` are as in `manifold_plm.fit`.

        `weights` say how precise each row is. They are not scikit-learn's ``sample_weight``,
        which counts repeats of a row.
        """
        options = {"weights": weights, "groups": groups, "time": time, "time_block": time_block}
        with self._reset_on_failure():
            y = _validate_target(y)
            # scikit-learn requires a fit to an even split of 0 and 1, which has only a mean.
            even = 2 * np.count_nonzero(y == 0) == len(y) == 2 * np.count_nonzero(y == 1)
            if even and (self.method, self.family, self.quantile) == ("mm", "robust", None):
                options["family"] = "gaussian"
            return self._fit(X, y, **options)

    def predict(self, X: Any) -> Floats:
        """Return the prediction for each row of X; for several quantiles, a column for each."""
        return self._predict(X)


class PartlyLinearClassifier(ClassifierMixin, _PartlyLinear):  # type: ignore[misc]
    """Partly linear logistic regression; for more than two classes, multinomial.

    Its parameters and attributes are those of `PartlyLinearRegressor`. The coefficients are log
    odds against the first of `classes_`. For more than two, `coef_` has a row for each class, and
    `result_` is a `Multinomial`.
    """

    def __init__(
        self,
        manifold: str | Manifold | Sequence[str | Manifold] = "euclidean",
        manifold_columns: Sequence[Any] | None = None,
        *,
        bandwidth: ArrayLike | None = None,
        robust: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.manifold = manifold
        self.manifold_columns = manifold_columns
        self.bandwidth = bandwidth
        self.robust = robust
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        time_block: str | float | timedelta | None = None,
    ) -> Self:
        """Fit the model. The arguments after `y` are as in `manifold_plm.fit`."""
        options = {"weights": weights, "groups": groups, "time": time, "time_block": time_block}
        with self._reset_on_failure():
            y = _validate_target(y)
            assert_all_finite(y, input_name="y")
            check_classification_targets(y)
            self.classes_ = np.unique(y)
            if len(self.classes_) < 2:
                raise InputError("y has one class, and a classifier needs two or more.")
            if len(self.classes_) == 2:
                return self._fit(X, y == self.classes_[1], family="binomial", **options)
            # A categorical's own order would differ from that of `classes_`.
            labels = y.astype(object) if isinstance(y, pd.Series | pd.DataFrame) else y
            self._fit(X, labels, family="multinomial", **options)
            if len(self.result_.classes) < len(self.classes_):
                raise InputError("Every row of a class has weight zero. Remove those rows.")
            self.coef_ = np.vstack([0 * self.coef_[0], self.coef_])
            return self

    def decision_function(self, X: Any) -> Floats:
        """Return the log odds against the first class: of the second, or else of each class."""
        return self._predict(X, link=True)

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class."""
        predicted = self._predict(X)
        return predicted if predicted.ndim == 2 else np.column_stack([1 - predicted, predicted])

    def predict(self, X: Any) -> Any:
        """Return the likeliest class."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]


def _match_by_position(value: Any, index: pd.Index) -> Any:
    """Give a pandas argument the row labels `index`, which a pipeline may have replaced."""
    is_pandas = isinstance(value, pd.Series | pd.DataFrame)
    return value.set_axis(index) if is_pandas and len(value) == len(index) else value


def _validate_target(y: Any) -> Any:
    if y is None:
        raise InputError("The fit requires y to be passed, but the target y is None.")
    return y if isinstance(y, pd.Series | pd.DataFrame) else column_or_1d(y, warn=True)
