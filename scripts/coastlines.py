"""Derive manifold_plm/plots/coastlines.npz from Natural Earth's land at 1:50 million.

The npm package world-atlas holds Natural Earth 4.1.0 as TopoJSON:

    npm pack world-atlas@2.0.2
    python scripts/coastlines.py world-atlas-2.0.2.tgz
"""

import json
import sys
import tarfile
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parents[1] / "manifold_plm" / "plots" / "coastlines.npz"
PER_DEGREE = 80  # 1.4 km, which is finer than the source; a whole turn still fits 16 bits


def coasts(topology):
    """Yield runs of longitude and latitude, without the cuts that close polygons at a map's rim."""
    scale, shift = (topology["transform"][key] for key in ("scale", "translate"))
    for arc in topology["arcs"]:
        points = np.cumsum(arc, axis=0) * scale + shift
        on_rim = (np.abs(points) > [179.999, 89.9]).any(axis=1)
        cuts = (on_rim[1:] & on_rim[:-1]) | (np.abs(np.diff(points[:, 0])) > 180)
        yield from (run for run in np.split(points, np.flatnonzero(cuts) + 1) if len(run) > 1)


def main(archive):
    with tarfile.open(archive) as package:
        runs = list(coasts(json.load(package.extractfile("package/land-50m.json"))))
    whole = np.round(np.vstack(runs) * PER_DEGREE)
    steps = np.diff(whole, axis=0, prepend=0).T.astype(np.int16)  # small numbers compress well
    starts = np.cumsum([len(run) for run in runs[:-1]], dtype=np.int32)
    np.savez_compressed(TARGET, steps=steps.copy(), starts=starts, per_degree=PER_DEGREE)


if __name__ == "__main__":
    main(sys.argv[1])
