"""Positions on a page for a metric graph that has no coordinates."""

import numpy as np
from scipy.optimize import minimize

from manifold_plm import Floats
from manifold_plm_plugins.networks.graph import MetricGraph

# Stress has a term for each pair of knots, so a larger graph keeps its initial layout.
_MAX_KNOT_COUNT = 1000
# Two inner knots on each edge open up loops and parallel edges.
KNOT_FRACTIONS = np.linspace(0, 1, 4)


def compute_knot_positions(graph: MetricGraph) -> Floats:
    """Return the positions at `KNOT_FRACTIONS` of each edge, of shape (edges, 4, 2).

    They minimize Kamada and Kawai's stress, starting from the principal axes of the embedding.
    """
    edge_count = len(graph.edges)
    inner = graph.edges.max() + 1 + np.arange(2 * edge_count).reshape(-1, 2)
    labels = np.c_[graph.edges[:, 0], inner, graph.edges[:, 1]]
    points = np.c_[np.arange(edge_count).repeat(4), np.tile(KNOT_FRACTIONS, edge_count)]
    points = points[np.unique(labels, return_index=True)[1]]
    embedded = graph.embed(points)
    embedded -= embedded.mean(axis=0)
    positions = embedded @ np.linalg.svd(embedded, full_matrices=False).Vh[:2].T
    if len(points) > _MAX_KNOT_COUNT:
        return positions[labels]
    distances = graph.distance(points[:, None], points)
    unit = distances[distances < graph.gap].max()
    targets = np.minimum(distances / unit, 1) + np.eye(len(points))
    weights = (1 - np.eye(len(points))) / targets**2

    def compute_stress(flat: Floats) -> tuple[float, Floats]:
        current = flat.reshape(-1, 2)
        lengths = np.abs(np.subtract.outer(*[current @ [1, 1j]] * 2)) + 1e-12
        forces = weights * (1 - targets / lengths)
        gradient = 4 * (forces.sum(axis=1)[:, None] * current - forces @ current)
        return float((weights * (lengths - targets) ** 2).sum()), gradient.ravel()

    start = positions / unit + 1e-3 * np.random.default_rng(0).standard_normal(positions.shape)
    optimum = minimize(
        compute_stress, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 300}
    )
    return unit * optimum.x.reshape(-1, 2)[labels]
