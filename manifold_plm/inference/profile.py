"""The REML criterion as a function of the bandwidth."""

from dataclasses import replace

import numpy as np
import pandas as pd

from manifold_plm.fitting.estimate import FittedSystem
from manifold_plm.fitting.irls import REML_TOLERANCE
from manifold_plm.solver.priors import JointPrior, MaternPrior
from manifold_plm.solver.reml import maximize_reml
from manifold_plm.terms.term import to_bandwidth

# Each factor's bandwidth is multiplied by up to eight either way, in steps of √2.
_LOG_KAPPA_OFFSETS = np.log(2) * np.arange(-6, 7)


def compute_reml_profile(system: FittedSystem) -> pd.DataFrame | None:
    """Return minus the log REML of a single term about its bandwidth, with the rest of θ free."""
    solution, prior = system.solution, system.design.prior
    index = next((k for k, part in enumerate(prior.parts) if isinstance(part, MaternPrior)), None)
    if index is None:
        return None
    matern, embedding = prior.parts[index], system.design.terms[0].embedding
    assert isinstance(matern, MaternPrior) and embedding is not None
    own = slice(prior.parameters[index].start + 1, prior.parameters[index].stop - 1)
    chosen, rows = solution.parameters[own], []
    for offsets in np.unique(np.kron(_LOG_KAPPA_OFFSETS[:, None], np.eye(len(chosen))), axis=0):
        parts, start = list(prior.parts), solution.parameters.copy()
        parts[index], start[own] = (
            replace(matern, fixed_log_kappa=chosen + offsets),
            chosen + offsets,
        )
        best = maximize_reml(
            solution.equations, JointPrior(parts, prior.offsets), start, REML_TOLERANCE / 5
        )
        criterion = type(best)(solution.equations, prior, best.parameters).criterion
        rows.append([*np.atleast_1d(to_bandwidth(chosen + offsets, embedding)), criterion])
    names = [f"bandwidth_{k}" for k in range(len(chosen))] if len(chosen) > 1 else ["bandwidth"]
    return pd.DataFrame(rows, columns=[*names, "criterion"]).sort_values(names, ignore_index=True)
