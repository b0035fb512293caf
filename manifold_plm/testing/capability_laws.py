"""The laws of the optional capabilities. Each is skipped when its capability is absent."""

import math
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from manifold_plm.arrays import Floats
from manifold_plm.errors import PointError
from manifold_plm.geometry import capabilities
from manifold_plm.geometry.covering import model_ball_volume
from manifold_plm.geometry.protocol import SearchesOutward, factors_of
from manifold_plm.testing.metric_laws import NUMERICAL, expect_broadcasting
from manifold_plm.testing.trial import Skip, Trial, expect

_EIGENPAIR_COUNT = 6


def normal_coordinates_length(trial: Trial) -> None:
    """The logarithm broadcasts, and is as long as the distance, on the cut locus too."""
    log = trial.capability("normal_coordinates")
    expect_broadcasting(trial, "normal_coordinates", log, (trial.manifold.dim,), trial.slack())
    length = np.linalg.norm(log(*trial.pairs), axis=-1)
    _expect_distances(trial, length, "the length of normal_coordinates(a, b)")


def normal_coordinates_direction(trial: Trial) -> None:
    """The frame is orthonormal, and the logarithm points down the gradient of the distance."""
    log, found = trial.capability("normal_coordinates"), trial.derivatives
    ahead, behind = log(found.t[:, None, None], found.nudged).swapaxes(0, 1)
    nudges, lengths = (ahead - behind) / 2, np.sqrt(np.einsum("nii->ni", found.metric))[..., None]
    error = np.abs(nudges @ nudges.mT - found.metric) / lengths / lengths.mT
    expect(error <= NUMERICAL, "the frame of normal_coordinates must be orthonormal", base=found.t)
    vector = log(found.t, found.s)
    along = np.einsum("nij,nj->ni", nudges, vector) / np.linalg.norm(vector, axis=1)[:, None]
    expect(
        np.abs(along + found.gradient) <= NUMERICAL * lengths[..., 0],
        "normal_coordinates must point along the shortest path, in a frame fixed by the base",
        base=found.t,
        point=found.s,
        coordinates=vector,
    )


def outward_search(trial: Trial) -> None:
    """A search within a radius, or for the nearest point, finds what distances to all would."""
    space, points = capabilities.working_form(trial.manifold, trial.points[:60])
    if not isinstance(space, SearchesOutward):
        raise Skip("the manifold has no coordinates_within and nearest")
    centres, others = np.split(points, [len(points) // 3])
    logs = space.normal_coordinates(centres[:, None], others)
    lengths, radius = np.linalg.norm(logs, axis=-1), np.array(0.9 * trial.typical_distance)
    found = space.coordinates_within(centres[:, None], others, radius)
    same = np.isclose(found, np.where(lengths[..., None] < radius, logs, np.inf)).all(axis=(1, 2))
    claim = "coordinates_within must be normal_coordinates inside the radius, and infinite beyond"
    expect(same, claim, base=centres, radius=radius)
    (distance, row), least = space.nearest(centres, others), lengths.min(axis=1)
    errors = np.abs([distance - least, lengths[np.arange(len(row)), row] - least]).max(axis=0)
    claim = "nearest must give the least distance, and the row at it"
    expect(errors <= trial.slack(least), claim, centre=centres, row=row, distance=distance)


def embedding(trial: Trial) -> None:
    """The embedding never stretches a distance, or the search would lose neighbours."""
    _expect_no_stretching(trial, trial.capability("embed"), *trial.pairs)


def adapted_embedding(trial: Trial) -> None:
    """Nor does an embedding that is centred on some of the points."""
    working, points = capabilities.working_form(trial.manifold, trial.points)
    if not hasattr(working, "embedding_for"):
        raise Skip("the manifold has no embedding_for")
    pairs = (capabilities.working_form(trial.manifold, ends)[1] for ends in trial.pairs)
    _expect_no_stretching(trial, working.embedding_for(points[:5]), *pairs)


def _expect_no_stretching(
    trial: Trial, embed: Callable[[Floats], Floats], a: Floats, b: Floats
) -> None:
    distance = trial.distances
    # Data and prediction points are embedded in separate calls.
    first, second = embed(a.copy()), np.concatenate([embed(b[:1].copy()), embed(b[1:].copy())])
    expect(first.ndim == 2 and len(first) == len(a), "embed must give a row for each point")
    chord = np.linalg.norm(first - second, axis=1)
    claim = "|embed(a) - embed(b)| must not exceed d(a, b), or neighbours are lost"
    holds = chord <= distance + trial.slack(distance)
    expect(holds, claim, a=a, b=b, embedded=chord, distance=distance)


def laplacian(trial: Trial) -> None:
    """The eigenfunctions are orthonormal, and interpolation reproduces a constant."""
    space: Any
    space, points = capabilities.working_form(trial.manifold, trial.points)
    if not hasattr(space, "compute_laplacian_eigenpairs"):
        raise Skip("the manifold has no compute_laplacian_eigenpairs")
    eigenvalues, values = space.compute_laplacian_eigenpairs(_EIGENPAIR_COUNT)
    holds = len(eigenvalues) == values.shape[1] <= _EIGENPAIR_COUNT
    expect(holds, "there must be a column of values for each eigenvalue", shape=values.shape)
    holds = bool((np.diff(eigenvalues, prepend=0) >= 0).all())
    expect(holds, "the eigenvalues must ascend from zero", eigenvalues=eigenvalues)
    matrix = space.build_interpolation_matrix(points)
    claim = "build_interpolation_matrix must have a row for each point and a column for each node"
    expect(matrix.shape == (len(points), len(values)), claim, shape=matrix.shape)
    sums = matrix @ np.ones(len(values))
    claim = "each row of build_interpolation_matrix must add up to 1"
    expect(np.abs(sums - 1) <= trial.tolerance, claim, point=trial.points, sum=sums)
    if hasattr(trial.manifold, "sample") and getattr(trial.manifold, "volume", math.inf) < math.inf:
        draws = capabilities.working_form(trial.manifold, trial.manifold.sample(3000, trial.rng(6)))
        functions = space.build_interpolation_matrix(draws[1]) @ values
        products = functions[:, :, None] * functions[:, None]
        means, errors = products.mean(axis=0), products.std(axis=0) / math.sqrt(len(products))
        # The constant allows for the discretization.
        holds = np.abs(means - np.eye(len(means))) <= 0.15 + 6 * errors
        claim = "the eigenfunctions must be orthogonal, with mean square 1"
        expect(holds, claim, mean_products=means)


def diameter(trial: Trial) -> None:
    """Neither a distance nor a finite injectivity radius exceeds the diameter."""
    stated, (a, b), distance = trial.capability("diameter"), trial.pairs, trial.distances
    claim = f"no distance may exceed the diameter {stated:g}"
    expect(distance <= stated + trial.slack(distance), claim, a=a, b=b, distance=distance)
    radius = trial.manifold.injectivity_radius
    claim = "the injectivity radius must not exceed the diameter"
    # Within a boundary, every geodesic may be a shortest path.
    holds = radius == math.inf or radius <= stated + trial.slack()
    expect(holds, claim, injectivity_radius=radius, diameter=stated)


def sampling(trial: Trial) -> None:
    """Samples have the right shape, and depend on the generator alone."""
    sample, n_coords = trial.capability("sample"), trial.manifold.n_coords
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    for n in (1, 5):
        drawn = sample(n, trial.rng(4))
        expect(drawn.shape == (n, n_coords), f"sample({n}) must be {n, n_coords}", got=drawn.shape)
    expect(np.array_equal(drawn, sample(5, trial.rng(4))), "one seed must give one sample")
    expect(not np.array_equal(drawn, sample(5, trial.rng(5))), "seeds must give different samples")
    untouched = state == pickle.dumps(np.random.get_state())  # noqa: NPY002
    expect(untouched, "sample must leave NumPy's global random state alone")


def volume(trial: Trial) -> None:
    """Weighted by 1/θ, a geodesic ball has the volume of a Euclidean one."""
    m, stated = trial.manifold, trial.capability("volume")
    expect(stated > 0, "the volume must be positive", volume=stated)
    if stated == math.inf:
        raise Skip("the volume is infinite")
    trial.require_exact()
    if trial.has_corners:
        raise Skip("the volume of a ball is unknown at a corner or a junction")
    centres, draws = trial.points[:12], trial.capability("sample")(3000, trial.rng(6))
    distance = m.distance(centres[:, None], draws[None])
    # Farther out, 1/θ has too heavy a tail for its mean to be nearly normal.
    radius = min(0.8 * m.injectivity_radius, float(np.median(distance)))
    centre, draw = np.nonzero(distance < radius)
    if len(draw) < 1000:
        raise Skip("too few uniform points fall within the injectivity radius")
    weights = stated / len(centres) / trial.compute_density(centres[centre], draws[draw])
    table = np.zeros(distance.shape)
    table[centre, draw] = weights
    shares = table.sum(axis=0)
    error, exact = shares.std() / math.sqrt(len(draws)), model_ball_volume(m.dim, 0, radius)
    # A wrong constant changes all balls alike. A boundary cuts some short, and enlarges none.
    balls, errors = table.mean(axis=1), table.std(axis=1) / math.sqrt(len(draws))
    uneven = (np.abs(balls - balls.mean()) > 5 * errors.mean()).any()
    if uneven and (balls <= exact / len(centres) + 5 * errors).all():
        raise Skip("balls are cut short, as by a boundary")
    expect(
        abs(shares.mean() - exact) <= 6 * error,
        "volume, volume_density, dim and a uniform sample must agree on the volume of a ball",
        radius=radius,
        estimate=shares.mean(),
        standard_error=error,
        exact=exact,
    )


def point_checks(trial: Trial) -> None:
    """Points are accepted as they are, and other rows are refused by position or repaired."""
    check, points = trial.capability("check_points"), trial.points
    given = points.copy()
    _expect_same_points(trial, check(given), "check_points")
    expect(np.array_equal(given, points), "check_points must leave its argument unchanged")
    given[3] = 3 * given[3] + np.arange(1, given.shape[1] + 1)
    try:
        repaired = check(given)[3:4]
    except PointError as error:
        expect(error.row == 3, "PointError must give the bad row, 3", row=error.row)
        return
    distance = trial.manifold.distance(repaired, np.concatenate([repaired, points[:5]]))
    holds = np.isfinite(distance).all() and distance[0] <= trial.slack(distance.max())
    with suppress(Skip):
        holds &= np.isfinite(trial.if_points(repaired)).all()
    expect(holds, "check_points must refuse or repair a row that is not a point", row=given[3])


def gap_filling(trial: Trial) -> None:
    """Filling a gap never changes which point a row is."""
    fill, points = trial.capability("fill_gaps"), trial.points
    _expect_same_points(trial, fill(points.copy()), "fill_gaps")
    for column in range(points.shape[1]):
        filled = fill(np.where(np.arange(points.shape[1]) == column, np.nan, points))
        still_missing = np.isnan(filled).any(axis=1, keepdims=True)
        _expect_same_points(trial, np.where(still_missing, points, filled), "fill_gaps")


def sample_checks(trial: Trial) -> None:
    """Good points under neutral names are not refused."""
    names = tuple(f"t{i}" for i in range(trial.manifold.n_coords))
    trial.capability("check_sample")(trial.points.copy(), names)


def coordinate_names(trial: Trial) -> None:
    """There is a name for each coordinate."""
    names = trial.capability("coordinate_names")
    holds = len(names) == trial.manifold.n_coords and all(isinstance(n, str) for n in names)
    expect(holds, "there must be one string for each coordinate", names=names)


def factors(trial: Trial) -> None:
    """Dimensions and squared distances add over the factors, and densities multiply."""
    trial.capability("factors")
    m, parts, (a, b) = trial.manifold, factors_of(trial.manifold), trial.pairs
    sizes = sum(part.dim for part, _ in parts), sum(part.n_coords for part, _ in parts)
    expect(sizes == (m.dim, m.n_coords), "the factors' dim and n_coords must add up", sums=sizes)
    squares = sum(part.distance(a[:, own], b[:, own]) ** 2 for part, own in parts)
    _expect_distances(trial, np.sqrt(squares), "the root of the factors' squared distances")

    def multiply_densities(t: Floats, s: Floats) -> Floats:
        return np.prod([part.volume_density(t[:, own], s[:, own]) for part, own in parts], axis=0)

    _expect_densities(trial, multiply_densities, "the product of the factors' densities")


def working_form(trial: Trial) -> None:
    """The cheaper coordinates describe the same geometry."""
    convert, working = trial.capability("to_working"), trial.manifold.working_manifold
    expect(working.dim == trial.manifold.dim, "the dimensions must agree", working=working.dim)
    distance = working.distance(*map(convert, trial.pairs))
    _expect_distances(trial, distance, "the distance in the working form")
    _expect_densities(
        trial,
        lambda t, s: working.volume_density(convert(t), convert(s)),
        "the density in the working form",
    )


def chart(trial: Trial) -> None:
    """The chart has an axis for each dimension, keeps within its limits, and can be undone."""
    layout, dim = trial.capability("chart"), trial.manifold.dim
    places = layout.to_chart(trial.points.copy())
    holds = len(layout.axes) == dim == places.shape[1] == (1 if layout.kind == "curve" else 2)
    expect(holds, f"a {layout.kind} must have one axis for each dimension", shape=places.shape)
    for axis, values in zip(layout.axes, places.T, strict=True):
        low = -np.inf if axis.low is None else axis.low
        high = np.inf if axis.high is None else axis.high
        claim = f"the {axis.label} must be within {low:g} and {high:g}"
        expect((values >= low) & (values <= high), claim, point=trial.points, value=values)
    _expect_same_points(trial, layout.from_chart(places), "from_chart(to_chart(...))")


def pickling(trial: Trial) -> None:
    """A pickled copy is the same manifold, so that fits can be saved and sent to workers."""
    try:
        stored = pickle.dumps(trial.manifold)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise Skip(f"it cannot be pickled, and so neither can its fits ({error})") from None
    copy = pickle.loads(stored)
    _expect_distances(trial, copy.distance(*trial.pairs), "the distance of a pickled copy")
    _expect_densities(trial, copy.volume_density, "the density of a pickled copy")


def _expect_distances(trial: Trial, values: Floats, what: str) -> None:
    (a, b), distance = trial.pairs, trial.distances
    holds = np.abs(values - distance) <= trial.slack(distance)
    expect(holds, f"{what} must be d(a, b)", a=a, b=b, got=values, distance=distance)


def _expect_densities(trial: Trial, method: Callable[[Floats, Floats], Floats], what: str) -> None:
    if trial.missing_density_reason:
        return
    t, s, _ = trial.near_pairs
    values, density = method(t, s), trial.compute_density(t, s)
    holds = np.abs(values - density) <= 10 * trial.tolerance * np.maximum(density, 1)
    expect(holds, f"{what} must be θ_t(s)", t=t, s=s, got=values, density=density)


def _expect_same_points(trial: Trial, result: Floats, what: str) -> None:
    expect(result.shape == trial.points.shape, f"{what} must keep the shape", got=result.shape)
    moved = trial.manifold.distance(trial.points, result)
    expect(moved <= trial.slack(), f"{what} must not move a point", point=trial.points, got=result)


LAWS = (
    normal_coordinates_length,
    normal_coordinates_direction,
    outward_search,
    embedding,
    adapted_embedding,
    laplacian,
    diameter,
    sampling,
    volume,
    point_checks,
    gap_filling,
    sample_checks,
    coordinate_names,
    factors,
    working_form,
    chart,
    pickling,
)
