"""The checked data that every estimator starts from."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, Protocol

import pandas as pd

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.responses import IDENTITY, LINKS, Link
from manifold_plm.data.smooths import Smooth, is_sum
from manifold_plm.geometry.protocol import Manifold


class Imputer(Protocol):
    """Replaces the sentinel values that a fit found. See `fitting.imputation.Imputation`."""

    def exclude_terms(self, names: Collection[str]) -> Imputer:
        """Return the imputer that reads no column of the smooth terms in `names`."""

    def replace_sentinels(self, x: Floats, t: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Return x, t, and the variance and the shift that each row's linear predictor gains."""


@dataclass(frozen=True)
class Schema:
    """What new data must match: the manifold, and the user's column labels."""

    manifold: Manifold
    y_name: str
    x_names: tuple[str, ...]
    t_names: tuple[str, ...]
    smooths: tuple[Smooth, ...]
    family: str
    quantile: float | None = None
    imputation: Imputer | None = None

    @property
    def is_sum(self) -> bool:
        """Whether g is anything but a single plain term."""
        return is_sum(self.smooths)


@dataclass(frozen=True)
class Sample:
    """Finite, C-ordered float64 arrays in the user's row order, with their labels.

    Attributes
    ----------
    y, x, t : ndarray
        Shapes (n,), (n, p) and (n, n_coords); p may be zero.
    manifold : Manifold
        Where `t` lives; for a sum, the product of all the terms' spaces.
    weights : ndarray
        Positive prior weights with mean one. If none were given, a read-only view of a single one.
    groups : ndarray or None
        Cluster codes 0, 1, …, numbered in the sorted order of the user's labels.
    time : ndarray or None
        Time stamps as numbers (seconds, for dates).
    index : pandas.Index
        The user's row labels.
    y_name, x_names, t_names
        The user's column labels.
    smooths : tuple of Smooth
    terms : dict
        For each formula term, the positions of its columns in `x`.
    n_dropped, missing
        How many rows were dropped, and the number of missing values in each column.
    time_source : {"given", "index", "rows", "declined"} or None
        Where `time` came from: the user, a date index, or the order of the rows. "declined" stands
        for ``time=False``.
    time_block : float or None
        The user's length for a stretch, in the unit of `time`.
    family, quantile
        What is to be estimated.
    offset : ndarray of shape (n,), or 0.0
        A known part of the linear predictor.
    mean_weight : float
        What `weights` were divided by; a proportion's weights are its trials.
    multiplicities : ndarray of shape (n,), or 1.0
        The factor in `weights` that comes from resampling.
    robust : bool
        Whether outliers may lose weight, and wrong values of x be imputed.
    imputation, imputation_weights
        If `x` and `t` hold conditional means in place of wrong values: what replaces a sentinel in
        new rows, and each row's weight relative to that of a complete row.
    original : Sample or None
        All rows of a result before that imputation, for the classical fit of `Result.compare`.
    """

    y: Floats
    x: Floats
    t: Floats
    manifold: Manifold
    weights: Floats
    groups: Integers | None
    time: Floats | None
    index: pd.Index
    y_name: str
    x_names: tuple[str, ...]
    t_names: tuple[str, ...]
    smooths: tuple[Smooth, ...]
    terms: dict[str, tuple[int, ...]] = field(default_factory=dict)
    n_dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)
    time_source: Literal["given", "index", "rows", "declined"] | None = None
    time_block: float | None = None
    family: str = "robust"
    quantile: float | None = None
    offset: Floats | float = 0.0
    mean_weight: float = 1.0
    multiplicities: Floats | float = 1.0
    robust: bool = True
    imputation: Imputer | None = None
    imputation_weights: Floats | float = 1.0
    original: Sample | None = None

    @property
    def trials(self) -> Floats:
        """The prior weights as the user gave them."""
        return self.weights * self.mean_weight / self.multiplicities

    @property
    def resists_outliers(self) -> bool:
        """Whether the default estimator may downweight or drop any row."""
        return self.robust and self.family != "gaussian"

    @property
    def link(self) -> Link:
        return LINKS[self.family]

    @property
    def additive(self) -> bool:
        """Whether y is its fit plus an error whose size, and not only its sign, is modelled."""
        return self.link is IDENTITY and self.quantile is None

    @property
    def is_sum(self) -> bool:
        """Whether g is anything but a single plain term."""
        return is_sum(self.smooths)

    @property
    def undeclared(self) -> bool:
        """Whether nothing is known yet of how the rows depend on each other."""
        return self.groups is None and self.time is None and self.time_source is None

    @property
    def schema(self) -> Schema:
        """All that a prediction needs to know of the sample."""
        names = self.y_name, self.x_names, self.t_names
        options = self.family, self.quantile, self.imputation
        return Schema(self.manifold, *names, self.smooths, *options)
