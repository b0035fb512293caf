"""Running the laws, all at once or as one pytest case each."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
lazy import pytest

from manifold_plm.errors import ManifoldPLMWarning
from manifold_plm.geometry.protocol import Manifold
from manifold_plm.testing import capability_laws, metric_laws, riemannian_laws
from manifold_plm.testing.trial import Skip, Trial

_LAWS = {
    law.__name__: law for law in (*metric_laws.LAWS, *riemannian_laws.LAWS, *capability_laws.LAWS)
}

#: The names of the laws, in the order in which they are checked.
LAWS = tuple(_LAWS)


class NotVerifiedWarning(ManifoldPLMWarning):
    """No law failed, but one on which the geometry rests could not be checked."""


@dataclass(frozen=True)
class Report:
    """The outcome of a check in which no law failed.

    Attributes
    ----------
    passed : tuple of str
        The laws that were checked and hold.
    skipped : dict
        For each law that could not be checked, the reason.
    unverified : tuple of str
        Those of the skipped laws without which a wrong geometry could pass.
    """

    passed: tuple[str, ...]
    skipped: dict[str, str]
    unverified: tuple[str, ...] = ()

    @property
    def verified(self) -> bool:
        """Whether every law on which the geometry rests was checked."""
        return not self.unverified

    def __str__(self) -> str:
        reasons = (f"  skipped {law}: {reason}" for law, reason in self.skipped.items())
        counts = f"{len(self.passed)} laws hold, {len(self.skipped)} skipped"
        verdict = "verified" if self.verified else f"not verified ({', '.join(self.unverified)})"
        return "\n".join([f"{verdict}: {counts}", *reasons])


def check_manifold(
    manifold: str | Manifold,
    points: ArrayLike | None = None,
    *,
    seed: int = 0,
    tolerance: float = 1e-6,
    strict: bool = False,
) -> Report:
    """Check a manifold's six required members, and every capability that it offers.

    Parameters
    ----------
    manifold : str or Manifold
    points : array of shape (n, n_coords), optional
        Some hundreds of points, spread over the region of interest and exact to rounding.
        Required unless the manifold can `sample`.
    seed : int
        Fixes every random choice.
    tolerance : float
        The error allowed in a distance, relative to the size of the region. The default leaves
        room for formulas that take an arc cosine. A manifold whose distances are approximate
        declares its own relative error, as `distance_tolerance`.
    strict : bool
        Whether a geometry that cannot be verified is a failure.

    Returns
    -------
    Report
        Which laws hold, and which could not be checked.

    Raises
    ------
    AssertionError
        Naming each broken law, with a counterexample.

    Warns
    -----
    NotVerifiedWarning
        If no law fails, but the dimension, the distance or θ could not be checked.
    """
    __tracebackhide__ = True
    trial = Trial(manifold, points, seed, tolerance)
    passed, skipped, failures = [], {}, []
    for law in LAWS:
        try:
            _check(law, trial)
            passed.append(law)
        except Skip as reason:
            skipped[law] = str(reason)
        except AssertionError as failure:
            failures.append(failure)
    if failures:
        lines = "".join(f"\n- {failure}" for failure in failures)
        heading = f"{trial.manifold!r} breaks {len(failures)} of {len(LAWS)} laws (seed={seed}):"
        raise AssertionError(heading + lines) from failures[0].__cause__
    unverified = {law: reason for law, reason in skipped.items() if _is_decisive(law)}
    if unverified:
        _object(trial, unverified, strict)
    return Report(tuple(passed), skipped, tuple(unverified))


def law_tests(
    manifold: str | Manifold,
    points: ArrayLike | None = None,
    *,
    seed: int = 0,
    tolerance: float = 1e-6,
    strict: bool = False,
) -> Callable[[str], None]:
    """Make a pytest test with one case for each law: ``test_laws = law_tests(Disk())``.

    The parameters are those of `check_manifold`. A law that cannot be checked is a skipped case,
    with a warning if the geometry rests on it.
    """
    trial = cache(lambda: Trial(manifold, points, seed, tolerance))

    @pytest.mark.parametrize("law", LAWS)
    def test_law(law: str) -> None:
        try:
            _check(law, trial())
        except Skip as reason:
            if _is_decisive(law):
                _object(trial(), {law: str(reason)}, strict)
            pytest.skip(str(reason))

    return test_law


def _is_decisive(law: str) -> bool:
    return _LAWS[law] in (*riemannian_laws.LAWS, metric_laws.density_value)


def _object(trial: Trial, unverified: dict[str, str], strict: bool) -> None:
    reasons = "".join(f"\n- {law}: {reason}" for law, reason in unverified.items())
    message = f"{trial.manifold!r} is not verified, for these laws could not be checked:{reasons}"
    if strict:
        raise AssertionError(message)
    warnings.warn(message, NotVerifiedWarning, stacklevel=3)


def _check(law: str, trial: Trial) -> None:
    try:
        with np.errstate(all="ignore"):  # the laws judge NaN and infinity themselves
            _LAWS[law](trial)
    except Skip:
        raise
    except AssertionError as failure:
        raise AssertionError(f"{law}: {failure}") from None
    except Exception as error:
        raise AssertionError(f"{law}: the check ended in {error!r}") from error
