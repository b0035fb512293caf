"""Compare the default estimator with mgcv's gam(method="REML", family=scat()) on the same samples.

mgcv's errors are cached in benchmarks/output, so only the first run is slow.
"""

import argparse
import itertools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from designs import BETA, MANIFOLDS, SHAPES, Design
from peers import mgcv_on_design

import manifold_plm as mp
from manifold_plm.progress import progress

REPLICATIONS = {200: 20, 2_000: 4, 20_000: 4}
SCENARIOS = [
    *({"errors": errors} for errors in ("clean", "heavy", "one-sided", "cauchy")),
    *({"covariate": covariate} for covariate in ("skewed", "binary")),
]


def designs(n):
    """Every shape of g in every scenario. At the largest size the shapes take turns."""
    for (i, manifold), (j, scenario) in itertools.product(
        enumerate(MANIFOLDS), enumerate(SCENARIOS)
    ):
        for shape in SHAPES if n < 20_000 else [SHAPES[(i + j) % 3]]:
            yield Design(manifold, n, shape, p=3, **scenario)
    for manifold, wrong in itertools.product(MANIFOLDS, (0.05, 0.2)):
        yield Design(manifold, n, wrong=wrong)


def squared_errors(beta, g, true_g):
    return np.mean((beta - BETA) ** 2), np.mean((g - true_g) ** 2)


@joblib.Memory(Path(__file__).with_name("output"), verbose=0).cache
def mgcv_errors(design, y, x, t, g):
    return squared_errors(*mgcv_on_design("gam_scat", design, y, x, t)[1:], g)


def our_errors(design, y, x, t, g):
    result = mp.fit(y, x, t, manifold=design.manifold)
    beta = np.asarray(result.params)
    return squared_errors(beta, np.asarray(result.fittedvalues) - x @ beta, g)


def compare(design):
    samples = [design.draw(replication) for replication in range(REPLICATIONS[design.n])]
    ours = np.mean([our_errors(design, *sample) for sample in samples], axis=0)
    theirs = np.mean([mgcv_errors(design, *sample) for sample in samples], axis=0)
    return vars(design) | dict(zip(("beta", "g"), ours / theirs, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=list(REPLICATIONS))
    cases = [design for n in parser.parse_args().sizes for design in designs(n)]
    table = pd.DataFrame(map(compare, progress(cases, label="Cases")))
    print("Our mean squared error over mgcv's\n", table.round(3).to_string(index=False))

    ordinary = table[table.wrong == 0]
    for label, part in [*ordinary.groupby("n"), ("all", ordinary)]:
        ratios = part[["beta", "g"]]
        mean, worst = np.exp(np.log(ratios).mean()), ratios.max()
        print(
            f"n = {label}: {len(part)} cases; geometric mean β {mean.beta:.2f}, g {mean.g:.2f}; "
            f"worst β {worst.beta:.2f}, g {worst.g:.2f}"
        )
    print(f"Wrong values in x: worst ratio for β {table[table.wrong > 0].beta.max():.3f}")


if __name__ == "__main__":
    main()
