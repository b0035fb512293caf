"""Fits on meshes and regions: errors beside mgcv's soap film and `sphere`, and time.

Run as ``python benchmarks/surfaces.py [horseshoe] [globe] [speed] [distances]``. The first needs
R with mgcv. Times are CPU times on one thread.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import shapely
from peers import predict_with_mgcv
from shapes import (
    archipelago,
    around,
    cortex,
    globe,
    horseshoe,
    horseshoe_function,
    maze,
    pleat,
    sheet,
)

import manifold_plm as mp

SAMPLES = 10


def simulate(g, rng, noise=0.5, wild=0.1):
    """y = 2x + g + ε, where x follows g and a share of the errors are ten times as wide."""
    x = g / 4 + rng.normal(size=len(g))
    errors = noise * rng.normal(size=len(g)) * np.where(rng.random(len(g)) < wild, 10, 1)
    return 2 * x + g + errors, x


def soap_film(y, x, t, new):
    """ĝ by mgcv, with the 32 knots and the 30 boundary functions of its manual's example."""
    knots = "data.frame(a=rep(seq(-.5,3,by=.5),4), b=rep(c(-.6,-.3,.3,.6),rep(8,4)))"
    bounds = 'list(setNames(fs.boundary(), c("a", "b")))'
    formula = f'y ~ x + s(a, b, k=30, bs="so", xt=list(bnd={bounds}))'
    train = pd.DataFrame({"y": y, "x": x, "a": t[:, 0], "b": t[:, 1]})
    test = pd.DataFrame({"x": 0.0, "a": new[:, 0], "b": new[:, 1]})
    return predict_with_mgcv("gam_scat", formula, train, knots, test)


def on_the_horseshoe():
    region = mp.get_manifold("region", boundary=horseshoe())
    # mgcv draws its curves with other corners, and predicts nothing outside them.
    inner = mp.get_manifold("region", boundary=shapely.Polygon(horseshoe()).buffer(-0.005))
    new = inner.sample(2000, np.random.default_rng(0))
    print("| n | σ | Wide errors | MSE, soap film | `region` over that | `euclidean` over that |")
    print("|---|---|---|---|---|---|")
    for n, noise, wild in [(300, 0.5, 0.1), (600, 0.1, 0), (600, 0.5, 0), (600, 0.5, 0.1),
                           (600, 1, 0.1), (2000, 0.5, 0.1)]:  # fmt: skip
        errors = []
        for seed in range(SAMPLES):
            rng = np.random.default_rng([n, seed])
            t = inner.sample(n, rng)
            y, x = simulate(horseshoe_function(t), rng, noise, wild)
            ours = [mp.fit(y, x, t, space, n_jobs=1).g(new) for space in (region, "euclidean")]
            fits = np.array([soap_film(y, x, t, new), *ours])
            errors.append(np.mean((fits - horseshoe_function(new)) ** 2, axis=1))
        soap, *others = np.mean(errors, axis=0)
        ratios = " | ".join(f"{error / soap:.2f}" for error in others)
        print(f"| {n:,} | {noise} | {wild:.0%} | {soap:.4f} | {ratios} |", flush=True)


def waves(t, pace):
    return np.sin(pace * t[:, 0]) + np.cos(pace * t[:, 1]) * t[:, 2]


def fit_on_globe(make, n, pace, seed):
    """The time, with the making of the manifold, and the mean squared error of ĝ."""
    rng = np.random.default_rng([n, seed])
    t = mp.get_manifold("sphere").sample(n, rng)
    y, x = simulate(waves(t, pace), rng)
    begun = time.process_time()
    result = mp.fit(y, x, t, make(), n_jobs=1)
    seconds = time.process_time() - begun
    return seconds, np.mean((result.fittedvalues - result.params.iloc[0] * x - waves(t, pace)) ** 2)


def beside_the_sphere(count, n, pace, samples):
    """Times and errors, of shape (samples, 2), on the sphere and on a mesh of it."""
    vertices, faces = globe(count)
    makers = lambda: "sphere", lambda: mp.get_manifold("mesh", vertices=vertices, faces=faces)
    return np.array([[fit_on_globe(m, n, pace, seed) for m in makers] for seed in range(samples)]).T


def on_the_globe():
    print("| Vertices | n | MSE over the sphere's, smooth g | Rough g |\n|---|---|---|---|")
    for count, n in [(500, 500), (500, 5000), (3000, 500), (3000, 5000)]:
        errors = [beside_the_sphere(count, n, pace, SAMPLES)[1].mean(axis=1) for pace in (2, 6)]
        ratios = " | ".join(f"{mesh / sphere:.2f}" for sphere, mesh in errors)
        print(f"| {count:,} | {n:,} | {ratios} |", flush=True)


def speed():
    beside_the_sphere(500, 2000, 2, 1)  # loads the compiled loops
    print("| g | `sphere`, s | `mesh`, s | Ratio | Ratio of MSE |\n|---|---|---|---|---|")
    for name, pace in [("Smooth", 2), ("Rough", 6)]:
        (sphere, mesh), errors = beside_the_sphere(30_000, 20_000, pace, 5).mean(axis=2)
        cells = f"{sphere:.2f} | {mesh:.1f} | {mesh / sphere:.0f} | {errors[1] / errors[0]:.2f}"
        print(f"| {name} | {cells} |", flush=True)

    vertices, faces = globe(30_000)
    begun, rng = time.process_time(), np.random.default_rng(0)
    mesh = mp.get_manifold("mesh", vertices=cortex(vertices), faces=faces)
    t = mesh.sample(20_000, rng)
    mp.fit(*simulate(np.sin(mesh.distance(t[0], t) / 30), rng), t, mesh, n_jobs=1)
    print(f"\nWith deep folds and slivers: {time.process_time() - begun:.1f} s.")


def distances():
    rng, cases = np.random.default_rng(0), {}
    for name, polygon in [
        ("Horseshoe", shapely.Polygon(horseshoe())),
        ("15 islands", archipelago()),
        ("Maze with thin walls", maze()),
    ]:
        region = mp.get_manifold("region", boundary=polygon)
        a, b = region.sample(100, rng), region.sample(500, rng)
        cases[name] = region.distance(a[:, None], b) / around(polygon, a, b)
    a, b = rng.random((100, 1, 2)), rng.random((500, 2))
    uv, faces = sheet(401, 3)
    mesh = mp.get_manifold("mesh", vertices=pleat(uv), faces=faces)
    folded = mesh.distance(pleat(a[:, 0])[:, None], pleat(b))
    cases["Folded sheet of 1:200 slivers"] = folded / np.linalg.norm(a - b, axis=-1)
    sphere = mp.get_manifold("sphere")
    a, b = sphere.sample(100, rng)[:, None], sphere.sample(500, rng)
    for count in 300, 30_000:
        vertices, faces = globe(count)
        mesh = mp.get_manifold("mesh", vertices=vertices, faces=faces)
        cases[f"Sphere of {count:,} vertices"] = mesh.distance(a, b) / sphere.distance(a, b)
    print("| Shape | Mean error | Worst error |\n|---|---|---|")
    for name, ratios in cases.items():
        print(f"| {name} | {np.abs(ratios - 1).mean():.2%} | {np.abs(ratios - 1).max():.1%} |")


PARTS = {
    "horseshoe": on_the_horseshoe,
    "globe": on_the_globe,
    "speed": speed,
    "distances": distances,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", mp.ExtrapolationWarning)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
