"""The arguments `t` and `manifold` of `fit`, for one smooth term or a list of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from manifold_plm.data.columns import (
    Columns,
    DateError,
    TextError,
    default_names,
    listed,
    read_columns,
    shared_index,
)
from manifold_plm.data.coordinates import convert_coordinates
from manifold_plm.data.frames import convert_foreign, is_foreign
from manifold_plm.data.points import adapt_to, from_matrices, require_coordinates
from manifold_plm.data.smooths import Smooth, side_by_side
from manifold_plm.errors import InputError
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.geometry.registry import resolve_manifold


def read_terms(t: Any, manifold: Any) -> tuple[Columns, tuple[Smooth, ...]]:
    """Return all the coordinates side by side, and the terms that they belong to."""
    if not isinstance(manifold, list | tuple):
        t, manifold = [t], [manifold]
    elif manifold and all(isinstance(each, Smooth) for each in manifold):
        return t, tuple(manifold)
    if not manifold or not isinstance(t, list | tuple) or len(t) != len(manifold):
        raise InputError(
            "A list of manifolds is a sum of smooth terms, and t must then be a list with the "
            'points of each, as in fit(y, x, [hour, place], ["circle", "earth"]).'
        )
    parts, spaces = zip(*map(_read_term, t, manifold, strict=True), strict=True)
    joined, smooths = join_terms(parts), list[Smooth]()
    for part, space, given in zip(parts, spaces, manifold, strict=True):
        first, count = sum(len(each.columns) for each in smooths), len(part.names)
        if len(parts) > 1:
            require_coordinates(count, space, f"t[{len(smooths)}]")
        kind = given if isinstance(given, str) else type(given).__name__.lower()
        name = f"{kind}({listed(joined.names[first : first + count])})"
        smooths.append(Smooth(name, space, tuple(range(count))))
    return joined, side_by_side(smooths)


def _read_term(t: Any, manifold: Any) -> tuple[Columns, Manifold]:
    try:
        columns = read_columns(t, "t")
    except TextError, DateError:
        t = convert_foreign(t) if (is_unlabelled := is_foreign(t)) else t
        count = t.shape[1] if np.ndim(t) > 1 and hasattr(t, "shape") else 1
        columns = read_columns(convert_coordinates(t, resolve_manifold(manifold, count)), "t")
        columns = replace(columns, index=None) if is_unlabelled else columns
    space = adapt_to(columns, resolve_manifold(manifold, len(columns.names)))
    return from_matrices(columns, space), space


def join_terms(parts: Sequence[Columns]) -> Columns:
    """Put the terms' columns side by side. Those without names are numbered throughout."""
    if len(parts) == 1:
        return parts[0]
    index = shared_index(**{f"t[{k}]": part for k, part in enumerate(parts)})
    names: list[str] = []
    for part in parts:
        unnamed = part.names == default_names("t", len(part.names))
        names += [f"t{len(names) + j + 1}" if unnamed else own for j, own in enumerate(part.names)]
    return Columns(np.hstack([part.values for part in parts]), tuple(names), index)
