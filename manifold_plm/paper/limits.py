"""What the paper's estimators refuse: data on which they are wrong, and work without end."""

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.data.sample import Sample
from manifold_plm.errors import InputError
from manifold_plm.paper.local import KernelSmoother, KernelSmooths
from manifold_plm.paper.windows import Window

MOST_WORK = 1e11  # about half an hour on one core
MOST_STORED_PAIRS = 2e7
# With three tenths of a covariate at zero, the slope is already 6% too small.
MOST_AT_ONE_VALUE = 0.25
MOST_TIED = 0.1  # share of the rows whose local scale may be zero through chance ties

_USE_DEFAULT = 'Use the default method, "mm"'


def overrun(pairs: float, columns: int) -> float:
    """The cost of smoothing over `MOST_WORK`. Finding a pair costs as much as three columns do."""
    return pairs * (3 + columns) / MOST_WORK


def window_overrun(smoother: KernelSmoother, window: Window, columns: int, centres: int) -> float:
    """The `overrun` of a smooth onto a number of centres, or a bound on it that is below one."""
    bound = overrun(centres * len(smoother.points), columns)
    if bound < 1:
        return bound
    return overrun(centres * smoother.mean_count(smoother.points, window), columns)


def require_time(times_limit: float) -> None:
    """Refuse work whose overrun is above one."""
    if times_limit > 1:
        raise InputError(
            'The methods "gm" and "ls" visit every pair of neighbours, and here that is '
            f"{times_limit:.1f} times their limit of about half an hour. {_USE_DEFAULT}, whose "
            "time is linear in the rows, or give a smaller bandwidth or neighbors."
        )


def require_room(smoother: KernelSmoother, window: Window, centres: Floats) -> None:
    """Refuse a matrix of weights that would not fit in memory."""
    pairs = len(centres) * smoother.mean_count(centres, window)
    if pairs > MOST_STORED_PAIRS:
        raise InputError(
            f"The weights of {len(centres):,} points would take {16e-9 * pairs:.1f} GB. Ask for "
            'fewer points at a time, or use the default method, "mm".'
        )


def require_continuous(sample: Sample) -> None:
    """Refuse at once a covariate with so many rows at one value that local scales collapse."""
    for name, column in zip(sample.x_names, sample.x.T, strict=True):
        values, counts = np.unique(column, return_counts=True)
        if counts.max() > max(MOST_AT_ONE_VALUE * len(column), 2):
            share, value = counts.max() / len(column), values[counts.argmax()]
            raise _discrete(name, f"{share:.0%} of it equals {value:g}")


def require_local_spread(sample: Sample, fits: KernelSmooths, robust: bool) -> None:
    """Refuse smooths that ties, or a lack of neighbours, have made meaningless."""
    tied = fits.tied.mean(axis=0)
    for name, share in zip(sample.x_names, tied[1:], strict=True):
        if share > MOST_TIED:
            raise _discrete(name, f"ties fill {share:.0%} of the neighbourhoods")
    if tied[0] > MOST_TIED:
        raise InputError(
            f"The local scale of {sample.y_name!r} is zero in {tied[0]:.0%} of the neighbourhoods "
            f'because its values are tied, which biases the method "gm". {_USE_DEFAULT}, or '
            'method="ls" (--method ls).'
        )
    n, p = sample.x.shape
    alone = np.count_nonzero(fits.alone)
    if alone > n / 2 if robust else n - alone < 2 * (p + 1):
        raise InputError(
            f"{alone} of the {n} rows have too few neighbours to leave a residual. Give a larger "
            "bandwidth or neighbors, or leave them out to choose by cross-validation."
        )


def _discrete(name: str, evidence: str) -> InputError:
    return InputError(
        f"{name!r} is discrete ({evidence}), so its local scale is zero or close to it, and "
        f'the method "gm" would give a biased slope. {_USE_DEFAULT}.'
    )
