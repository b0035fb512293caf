"""The choices that the paper's estimators leave to the user."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.errors import InputError
from manifold_plm.paper.kernels import KERNELS, Kernel
from manifold_plm.robust.scores import Bisquare, Huber, Score


@dataclass(frozen=True)
class Settings:
    """Settings of ``method="gm"``. The defaults are the paper's. ``method="ls"`` takes `kernel`.

    Parameters
    ----------
    kernel : str or callable
        "quadratic", "epanechnikov", "triweight", "tricube", "triangular" or "uniform", or a
        function that maps an array of values in [0, 1) to weights.
    local_score : Huber or Bisquare
        The score of the local M-estimates in step 1.
    regression : {"gm", "m", "mm"}
        The estimate of step 2.
    score : Huber or Bisquare, optional
        The score of step 2: by default ``Huber(1.6)``, and ``Bisquare(4.685)`` for "mm".
    leverage_weight : callable, optional
        For "gm", maps an array of squared robust distances D² to weights. The default is
        min(1, χ²(p, 0.975) / D²).

    Examples
    --------
    >>> settings = Settings(local_score=Huber(1.345), score=Huber(1.7))
    """

    kernel: str | Kernel = "quadratic"
    local_score: Score = Bisquare()
    regression: Literal["gm", "m", "mm"] = "gm"
    score: Score | None = None
    leverage_weight: Callable[[Floats], Floats] | None = None

    def __post_init__(self) -> None:
        if callable(self.kernel):
            _check_weight_function("kernel", self.kernel, np.linspace(0, 0.999, 50))
        elif not isinstance(self.kernel, str) or self.kernel not in KERNELS:
            raise InputError(f"unknown kernel {self.kernel!r}; choose from {', '.join(KERNELS)}")
        if self.regression not in ("gm", "m", "mm"):
            raise InputError(f"unknown regression {self.regression!r}; choose from gm, m, mm")
        _check_score("local_score", self.local_score)
        if self.score is not None:
            _check_score("score", self.score)
        if self.leverage_weight is not None:
            if self.regression != "gm":
                raise InputError('leverage_weight belongs to regression="gm"; leave it out')
            _check_weight_function("leverage_weight", self.leverage_weight, np.arange(50.0) ** 2)


@dataclass(frozen=True, init=False)
class Search:
    """Candidates for `bandwidth` or `neighbors`, among which cross-validation chooses.

    Parameters
    ----------
    candidates : iterable, optional
        Each is what the argument itself could be. By default they are found from the data.

    Examples
    --------
    >>> single_radii = Search([0.5, 1, 2])
    >>> one_radius_for_each_factor = Search([(30, 2), (60, 2), (60, 4)])
    """

    candidates: tuple[Any, ...] | None

    def __init__(self, candidates: Iterable[Any] | None = None) -> None:
        listed = tuple(candidates) if isinstance(candidates, Iterable) else None
        if candidates is not None and not listed:
            raise InputError(f"Search needs a list such as [0.5, 1, 2], not {candidates!r}")
        object.__setattr__(self, "candidates", listed)


def _check_score(name: str, score: object) -> None:
    if not isinstance(score, Huber | Bisquare):
        raise InputError(f"{name} must be Huber(c) or Bisquare(c), not {score!r}")
    # Up to one MAD, a bisquare can give every row the weight zero.
    least = 1 if isinstance(score, Bisquare) else 0
    if not (isinstance(score.c, Real) and least < score.c < math.inf):
        raise InputError(f"the constant of {name} must be finite and above {least}: {score!r}")


def _check_weight_function(name: str, function: Callable[[Floats], Floats], at: Floats) -> None:
    weights = np.asarray(function(at), float) if callable(function) else np.empty(0)
    if weights.shape != at.shape or not (
        np.isfinite(weights).all() and weights.min() >= 0 and weights[0] > 0
    ):
        raise InputError(
            f"{name} must be a function that maps an array to as many finite weights, none "
            "negative, and a positive one at zero"
        )
