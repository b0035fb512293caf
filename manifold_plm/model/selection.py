"""Several models of the same rows, compared on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from manifold_plm.data.stretches import blockings
from manifold_plm.errors import InputError, RowsNeededError
from manifold_plm.inference.losses import choose_loss, compute_losses
from manifold_plm.inference.resample import (
    check_fold_count,
    find_hardest_blocks,
    held_out_errors,
    on_scale_of_y,
)
from manifold_plm.model.multinomial import Multinomial
from manifold_plm.model.quantiles import Quantiles
from manifold_plm.model.result import Result
from manifold_plm.model.saved import SavedModel
from manifold_plm.parallel import serial_blas
from manifold_plm.progress import progress


@serial_blas
def compare_models(
    models: Mapping[Any, Result] | Sequence[Result], n_folds: int = 5, loss: str | None = None
) -> pd.DataFrame:
    """Compare fits of one response by their held-out loss, and by AIC.

    All models are refitted on the same folds, each at its own bandwidth. Folds hold out whole
    groups or stretches of time if any model has groups or a time.

    Parameters
    ----------
    models : dict or list of Result
        Fits of the same rows, by name. Their formulas and families may differ.
    n_folds : int
    loss : {"absolute", "squared", "deviance", "pinball"}, optional
        By default "pinball" for a quantile, "deviance" if all models have the same link,
        "absolute" if any has the default family, and else "squared".

    Returns
    -------
    DataFrame
        A row for each model, best first: its mean held-out ``loss``; the ``difference`` from the
        best; the ``se`` of that difference, from rows or blocks in pairs; and its ``aic``,
        ``deviance_explained`` and ``edf``. The header and ``attrs["loss"]`` name the loss.

    Raises
    ------
    InputError
        If the models differ in their rows, their responses or their weights.
    """
    results, n_folds = _check_models(models), check_fold_count(n_folds)
    samples = [replace(r.sample, robust=r.estimate.robust) for r in results.values()]
    loss = choose_loss(samples, loss)
    judged = next((sample for sample in samples if sample.family != "gamma"), samples[0])
    leader = max(results.values(), key=lambda result: len(blockings(result.sample)))
    blocks, leader_errors = find_hardest_blocks(
        leader.sample, leader.estimate, leader.refit, n_folds
    )
    weights, losses = samples[0].weights / len(blocks), {}
    for name, result in progress(results.items(), label="Comparing"):
        fit = result.sample, result.estimate
        errors = (
            leader_errors
            if result is leader
            else held_out_errors(*fit, result.refit, blocks % n_folds)
        )
        losses[name] = weights * compute_losses(judged, on_scale_of_y(*fit, errors), loss)
    sums = pd.DataFrame(losses).groupby(blocks).sum()
    differences = sums.sub(sums[sums.sum().idxmin()], axis=0)
    deviations = differences - np.outer(np.bincount(blocks, weights)[sums.index], differences.sum())
    table = pd.DataFrame(
        {
            "loss": sums.sum(),
            "difference": differences.sum(),
            "se": deviations.std() * np.sqrt(len(sums)),
            **{
                column: {name: getattr(result, column) for name, result in results.items()}
                for column in ("aic", "deviance_explained", "edf")
            },
        }
    )
    table = table.sort_values("loss", kind="stable")
    table.attrs["loss"] = loss
    return table.rename_axis(columns=f"({loss} loss)")


def _check_models(models: Any) -> dict[Any, Result]:
    results = dict(enumerate(models)) if isinstance(models, list | tuple) else models
    if not isinstance(results, Mapping) or len(results) < 2:
        raise InputError('models must be a dict of two or more fits, such as {"a": a, "b": b}.')
    for name, result in results.items():
        if isinstance(result, SavedModel):
            raise RowsNeededError("compare_models")
        if isinstance(result, Multinomial):
            raise InputError(
                f"Model {name!r} is multinomial, which compare_models does not refit. Compare "
                "the models' aic, or cross-validate a PartlyLinearClassifier."
            )
        if isinstance(result, Quantiles):
            raise InputError(
                f"Model {name!r} has several quantile levels. Select one, as in "
                f"result[{max(result):g}]."
            )
        if not isinstance(result, Result):
            raise InputError(f"Model {name!r} is a {type(result).__name__}, not a Result.")
    (first_name, first), *others = ((name, result.sample) for name, result in results.items())
    for name, sample in others:
        if not sample.index.equals(first.index):
            raise InputError(
                f"Models {first_name!r} and {name!r} use different rows ({len(first.y):,} and "
                f"{len(sample.y):,}). Drop the rows with a missing value in either before fitting."
            )
        if not (np.array_equal(sample.y, first.y) and np.allclose(sample.weights, first.weights)):
            raise InputError(
                f"Models {first_name!r} and {name!r} differ in their responses or weights. In "
                "place of a transformed response, use a family with a link."
            )
    return dict(results)
