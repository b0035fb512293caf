"""The downhill search on a lattice by which both kinds of estimator choose their smoothness."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

type Rungs = tuple[float, ...]


def descend(
    score: Callable[[Rungs, Rungs], float],
    start: Rungs,
    moves: Sequence[tuple[Rungs, int]],
    limit: Callable[[Rungs, Rungs], Rungs],
    gain: float,
) -> Iterator[Rungs]:
    """Follow each move forward and back until none helps. Yield the best point after each try.

    Parameters
    ----------
    score : callable
        Of a point and the best one so far. It should remember its answers.
    moves : sequence
        Each is a step, with the number of misses in a row that ends it.
    limit : callable
        Maps a point and a proposed next one to where the step may end.
    gain : float
        The share by which the score must fall.
    """
    best, least, improved = start, score(start, start), True
    yield best
    while improved:
        improved = False
        for (step, patience), sign in product(moves, (1, -1)):
            here, misses = best, 0
            while misses < patience or least == math.inf:
                proposed = tuple(rung + sign * by for rung, by in zip(here, step, strict=True))
                last, here = here, limit(here, proposed)
                if here == last:
                    break
                value, misses = score(here, best), misses + 1
                if value < least * (1 - gain):
                    best, least, misses, improved = here, value, 0, True
                yield best
