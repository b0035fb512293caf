"""Intervals for the prediction of a new row, as opposed to its response."""

from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.responses import IDENTITY, Link
from manifold_plm.inference.derived import compute_link_slopes


def compute_mean_intervals(
    band: dict[str, Any], linear: Floats, link: Link, x_remoteness: Floats
) -> dict[str, Any]:
    """Turn the `band` for g into one for the prediction, whose other terms add up to `linear`."""
    predicted = link.inverse(linear + band["g"])
    columns = {
        "predicted": predicted,
        "se": band["se"],
        "bias": band["bias"],
        "lower": link.inverse(linear + band["lower"]),
        "upper": link.inverse(linear + band["upper"]),
        **support(band["remoteness"], x_remoteness),
    }
    if link is not IDENTITY:
        columns["se_response"] = band["se"] * compute_link_slopes(link, predicted)
    return columns


def support(t_remoteness: Floats, x_remoteness: Floats) -> dict[str, Any]:
    """The columns that say how far new rows are from the data."""
    remoteness = np.maximum(t_remoteness, x_remoteness)
    return {"remoteness": remoteness, "supported": remoteness < 1}
