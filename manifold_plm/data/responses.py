"""The kinds of response: their links, and the values that each can take."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit

from manifold_plm.arrays import Floats, Mask
from manifold_plm.data.columns import Columns
from manifold_plm.errors import InputError


@dataclass(frozen=True)
class Link:
    """The way from the linear predictor to y's scale, and what exp(β) is then called."""

    inverse: Callable[[Floats], Floats]
    ratio: str | None = None


def _exp(linear: Floats) -> Floats:
    return np.exp(np.minimum(np.maximum(linear, -230), 230))  # squares must not overflow


IDENTITY, LOG, LOGIT = Link(np.asarray), Link(_exp, "rate ratio"), Link(expit, "odds ratio")
LINKS = {
    "robust": IDENTITY,
    "gaussian": IDENTITY,
    "gamma": LOG,
    "poisson": LOG,
    "negative_binomial": LOG,
    "tweedie": LOG,
    "binomial": LOGIT,
}


def check_levels(quantile: Any, family: str) -> list[float]:
    """Return the levels of one quantile or of several."""
    levels = list(quantile) if np.ndim(quantile) == 1 else [quantile]
    if not levels or not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise InputError(f"quantile must lie between 0 and 1, such as 0.9; got {quantile!r}.")
    if family != "robust":
        raise InputError(f"A quantile needs no family. Leave out {family!r} or the quantile.")
    return list(dict.fromkeys(map(float, levels)))


def require_possible(y: Columns, family: str) -> None:
    """Refuse an unknown family, and name the first response that the family cannot have."""
    if not isinstance(family, str) or family not in LINKS:
        raise InputError(f"family must be one of {', '.join(LINKS)}, multinomial, not {family!r}.")
    values = y.values[:, 0]
    impossible: Mask = np.zeros(len(values), bool)
    if family == "binomial":
        impossible = (values < 0) | (values > 1)
        rule = "lies between 0 and 1. Give 0 or 1, or a proportion with its trials as the weights"
    elif family == "gamma":
        impossible = values <= 0
        rule = 'is positive. Drop the row, or use the family "tweedie", which allows zeros'
    elif LINKS[family] is LOG:
        impossible = values < 0
        rule = "cannot be negative. Correct the value, or mark it as missing"
    if impossible.any():
        row = int(impossible.argmax())
        raise InputError(
            f"{y.place(row)}: {values[row]:g} is impossible. A {family} response {rule}."
        )
