"""Time cut into stretches, for cross-validation and for standard errors alike."""

import numpy as np

from manifold_plm.arrays import Floats, Integers
from manifold_plm.data.sample import Sample


def elapsed(time: Floats) -> Floats:
    """The share of the rows that come before each, with half of those that tie with it.

    On this clock stretches of one length hold equally many rows, however uneven the gaps.
    """
    at, sizes = np.unique(time, return_inverse=True, return_counts=True)[1:]
    return ((np.cumsum(sizes) - sizes / 2) / len(time))[at]


def stretches(clock: Floats) -> Integers:
    """Number the stretches that hold rows, on a clock that ticks once in each."""
    return np.unique(np.floor(clock), return_inverse=True)[1]


def held_out_blocks(groups: Integers | None, time: Floats | None) -> Integers | None:
    """Number the groups, or else stretches of time; None if rows may be held out singly.

    There are about √n / 2 stretches, and at least ten, so that both their number and their length
    grow with n. A year of hourly data is cut into weeks.
    """
    if groups is not None:
        return groups
    if time is None:
        return None
    return stretches(elapsed(time) * max(10, round(np.sqrt(len(time)) / 2)))


def blockings(sample: Sample) -> list[Integers]:
    """Each way in which rows must be held out together: by group, by time, both or neither."""
    found = held_out_blocks(sample.groups, None), held_out_blocks(None, sample.time)
    return [blocks for blocks in found if blocks is not None]
