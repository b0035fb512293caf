"""How often the conformance kit is right, over many seeds.

Run as ``python benchmarks/conformance.py [SEEDS]``, with the test extra installed. The manifolds,
correct and broken, are those of the test suite.
"""

import sys
from pathlib import Path

from manifold_plm.testing import check_manifold

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "manifolds"))

from manifold_zoo import BROKEN, CORRECT, GRAPHS, ZOO, draw  # noqa: E402


def failure(manifold, home, seed):
    """The kit's complaint, or an empty string."""
    try:
        check_manifold(manifold, draw(home, seed) if home else None, seed=seed, strict=True)
    except AssertionError as error:
        return str(error)
    return ""


def main(seeds):
    correct = {name: (manifold, None) for name, manifold in ZOO.items()} | CORRECT | GRAPHS
    for name, (manifold, home) in correct.items():
        passed = sum(not failure(manifold, home, seed) for seed in range(seeds))
        print(f"{name}: passes on {passed} of {seeds} seeds", flush=True)
    for name, (manifold, home, law) in BROKEN.items():
        complaints = [failure(manifold, home, seed) for seed in range(seeds)]
        caught = sum(f"- {law}: " in text and "not verified" not in text for text in complaints)
        print(f"{name}: breaks {law} on {caught} of {seeds} seeds", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
