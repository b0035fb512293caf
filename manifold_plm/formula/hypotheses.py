"""A linear hypothesis about β, as users write it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from formulaic.errors import FormulaicError

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
lazy from manifold_plm.formula.formulaic_internals import linear_constraints


def read_hypothesis(sample: Sample, hypothesis: Any, value: Any) -> tuple[Floats, Floats]:
    """Return R and the value in Rβ = value, from the arguments of `Result.wald_test`."""
    names, stated = list(sample.x_names), 0.0
    named = {**{name: (j,) for j, name in enumerate(names)}, **sample.terms}
    try:
        if isinstance(hypothesis, str) and hypothesis in named:
            hypothesis = np.eye(len(names))[list(named[hypothesis])]
        elif isinstance(hypothesis, str):
            hypothesis, stated = _parse(hypothesis, names)
        rows = np.atleast_2d(np.asarray(hypothesis, dtype=float))
        target = np.broadcast_to(stated + np.asarray(value, dtype=float), len(rows))
        readable = rows.shape[1:] == (len(names),) and np.isfinite([rows.sum(), target.sum()]).all()
    except TypeError, ValueError:
        readable = False
    if not readable or not rows.size:
        raise InputError(
            "Cannot read the hypothesis. Give the name of a term, linear equations such as "
            f'"a = 2, b = c", or a matrix with one column for each of {names}, '
            "with one value or one for each row."
        )
    if np.linalg.matrix_rank(rows) < len(rows):
        raise InputError("Some restrictions of the hypothesis follow from the others. Remove them.")
    return rows, target


def read_contrasts(names: Sequence[str], contrast: Any) -> tuple[Floats, Floats, list[Any]]:
    """Return R and c in Rβ + c, and a label for each row, from `Model.estimate_contrast`."""
    try:
        texts = [contrast] if isinstance(contrast, str) else contrast
        if isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
            rows, values = zip(*(_parse(text, list(names)) for text in texts), strict=True)
            matrix, constants = np.vstack(rows), -np.concatenate(values)
            labels = list(texts) if len(texts) == len(matrix) else list(range(len(matrix)))
        else:
            weights = contrast
            if isinstance(contrast, Mapping | pd.Series):
                weights = list({**dict.fromkeys(names, 0.0), **contrast}.values())
            matrix = np.atleast_2d(np.asarray(weights, dtype=float))
            constants, labels = np.zeros(len(matrix)), list(range(len(matrix)))
        if matrix.shape[1:] == (len(names),) and matrix.size and np.isfinite(matrix).all():
            return matrix.astype(float), constants.astype(float), labels
    except TypeError, ValueError:
        pass
    raise InputError(
        f'Cannot read the contrast {contrast!r}. Give a linear expression such as "a + b - 2 * c", '
        f"a list of them, a dict of weights, or a matrix with a column for each of {list(names)}."
    )


def _parse(equations: str, names: list[str]) -> tuple[Any, Any]:
    def plain(match: re.Match[str]) -> str:
        if match["number"]:
            return np.format_float_positional(float(match[0]), trim="0")
        return f"`{match[0]}`" if match["name"] else match[0]

    # formulaic reads neither exponents nor, without backticks, names such as a:b[T.c].
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = rf"`[^`]*`|(?<![\w.])(?:(?P<name>{known})|(?P<number>[\d.]+[eE][-+]?\d+))(?![\w.])"
    equations = re.sub(pattern, plain, equations)
    try:
        # formulaic reads "= -" as one unknown operator.
        return linear_constraints(re.sub(r"([=,])\s*-", r"\1 0 -", equations), names)
    except (FormulaicError, KeyError, RuntimeError) as error:
        raise ValueError(equations) from error
