"""Kendall's shapes: landmarks, whatever their position, size and orientation."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manifold_plm import Floats, InputError, require_count, require_positive
from manifold_plm_plugins.common import (
    TINY,
    Converted,
    as_rows,
    dot,
    embed_lines,
    finite,
    helmert,
    norm,
    require,
)
from manifold_plm_plugins.geomstats_import import geomstats_space
from manifold_plm_plugins.shapes_in_space import ShapesInSpace, clearance
from manifold_plm_plugins.sphere import Sphere

type Complexes = NDArray[np.complex128]

# Up to here the embedding with m² coordinates, which is tight everywhere, is narrow enough.
FEW_ENTRIES = 7
# The clearance in space until data say otherwise; most random shapes have it.
USUAL_CLEARANCE = 0.4
# With less, rounding decides how a shape is turned about its long axis.
COLLINEAR = 1e-7
_AXIS_IN_NAME = r"(?<![A-Za-z])[xyzXYZ](?![a-z])|(?<=[a-z])[XYZ](?![A-Za-z])"


@dataclass(frozen=True)
class Kendall(Converted):
    """Shapes of `k` landmarks, written x1, y1, x2, y2, … or x1, y1, z1, …; mirror images differ.

    Landmarks may be given as measured: checking the points centres and scales them. If the columns
    could be planar or spatial landmarks, `ambient_dim`, `k` or their names must decide. In space,
    `clearance` is how far the shapes are from collinear ones, and so the injectivity radius; a fit
    takes the least in its data.
    """

    k: int = 3
    ambient_dim: int | None = None
    clearance: float | None = None

    distance_unit = "radians"

    def __post_init__(self) -> None:
        require_count("k", self.k, least=3)
        if self.ambient_dim not in (None, 2, 3):
            raise InputError(f"ambient_dim must be 2 or 3, not {self.ambient_dim!r}")
        if self.clearance is not None:
            require_positive("clearance", self.clearance)
            if self.clearance > math.atan(math.sqrt(2)):
                raise InputError(f"clearance must be at most 0.955, not {self.clearance!r}")
        _ = self.space

    def __repr__(self) -> str:
        return f"Kendall(k={self.k}{', ambient_dim=3' if self._axes == 'xyz' else ''})"

    @staticmethod
    def infer_options(n_coords: int) -> dict[str, Any]:
        if n_coords % 6 == 3:
            return {"k": max(n_coords // 3, 3), "ambient_dim": 3}
        return {} if _is_ambiguous(n_coords) else {"k": max(n_coords // 2, 3)}

    @property
    def space(self) -> Any:
        return geomstats_space("pre_shape.PreShapeSpace", int(self.k), len(self._axes))

    @property
    def _axes(self) -> str:
        return "xyz"[: self.ambient_dim or 2]

    @property
    def _has_singular_shapes(self) -> bool:
        """Triangles in space are a hemisphere, whose rim of collinear ones is harmless."""
        return self.ambient_dim == 3 and self.k > 3

    @property
    def n_coords(self) -> int:
        return len(self._axes) * self.k

    @property
    def coordinate_names(self) -> tuple[str, ...]:
        return tuple(f"{axis}{i + 1}" for i in range(self.k) for axis in self._axes)

    @cached_property
    def working_manifold(self) -> Any:
        if self._has_singular_shapes:
            return ShapesInSpace(self.k - 1, self.clearance or USUAL_CLEARANCE)
        return Hemisphere() if self.ambient_dim == 3 else ComplexLines(self.k - 1)

    def to_working(self, points: Floats) -> Floats:
        landmarks = points.reshape(*points.shape[:-1], self.k, len(self._axes))
        contrasts = helmert(landmarks.mT)
        contrasts /= norm(as_rows(contrasts))[..., None, None]
        return _hopf(contrasts) if contrasts.shape[-2:] == (3, 2) else as_rows(contrasts)

    def sample(self, n: int, rng: np.random.Generator) -> Floats:
        points = self.check_points(rng.standard_normal((n, self.n_coords)))
        if self.ambient_dim != 3:
            return points
        left, spreads, right = np.linalg.svd(points.reshape(n, self.k, 3), full_matrices=False)
        if self.k == 3:  # planar triangles are uniform, however they are turned
            return self.check_points(as_rows(rng.standard_normal((n, 3, 2)) @ right[:, :2]))
        thin = clearance(self.to_working(points)) < self.injectivity_radius
        widening = thin[:, None] * math.tan(self.injectivity_radius) / math.sqrt(2)
        spreads += widening * (spreads[:, :1] - spreads)
        return self.check_points(as_rows(left * spreads[:, None] @ right))

    def check_points(self, points: Floats) -> Floats:
        landmarks = finite(points).reshape(-1, self.k, len(self._axes))
        extent = np.ptp(landmarks, axis=1).max(axis=1)
        require(
            extent > 1e-12 * np.abs(landmarks).max(axis=(1, 2)),
            lambda row: "all of these landmarks coincide, so they have no shape; drop the row",
        )
        points = as_rows(self.space.projection(landmarks / extent[:, None, None]))
        if self._has_singular_shapes:
            require(
                clearance(self.to_working(points)) > COLLINEAR,
                lambda row: (
                    "these landmarks lie on a line, where shapes are singular; drop the row"
                ),
            )
        return points

    def from_matrices(self, matrices: Floats) -> Floats:
        if matrices.ndim == 2:
            return matrices
        if matrices.shape[1:] != (self.k, len(self._axes)):
            raise InputError(
                f"kendall takes a row of {', '.join(self._axes)} for each of {self.k} landmarks, "
                f"not a matrix of shape {matrices.shape[1:]}"
            )
        return as_rows(matrices)

    def for_sample(self, points: Floats, names: Sequence[str]) -> Kendall:
        width, named = len(names), _named_axes(names)
        if points.ndim == 3 and points.shape[2] not in (2, 3):
            raise InputError(
                "kendall takes a row of 2 or 3 coordinates for each landmark, not matrices of "
                f"shape {points.shape[1:]}. Transpose each, as with t.transpose(0, 2, 1)"
            )
        shown = points.shape[2] if points.ndim == 3 else len(set(named)) or None
        implied = {2 * self.k: 2, 3 * self.k: 3}.get(width)
        ambient_dim = self.ambient_dim or shown or implied or 2
        infers_count = _is_ambiguous(width) and self.k == Kendall.k
        if infers_count and not (self.ambient_dim or shown):
            raise InputError(
                f"kendall cannot tell whether {width} columns are {width // 2} landmarks in the "
                f"plane or {width // 3} in space. Give ambient_dim=2 or ambient_dim=3, name the "
                "columns like x1, y1, z1, or pass an array of shape (n, landmarks, 2 or 3)"
            )
        if named and named != named[:ambient_dim] * (width // ambient_dim):
            order = "x1, y1, x2, y2, …" if ambient_dim == 2 else "x1, y1, z1, x2, …"
            raise InputError(
                f"kendall takes landmarks in {ambient_dim} dimensions in the order {order}, but "
                f"the columns are {', '.join(names)}. Put them in that order"
            )
        if ambient_dim == 2:
            return replace(self, k=width // 2) if infers_count else self
        if not infers_count and self.k not in (width // 2, width / 3):
            return self
        shapes = Kendall(width // 3, 3, self.clearance) if width >= 9 else Kendall(3, 3)
        if shapes.clearance or shapes.n_coords != width or not shapes._has_singular_shapes:
            return shapes
        rows = points.reshape(len(points), shapes.k, 3)
        gaps = clearance(shapes.to_working(as_rows(rows[np.ptp(rows, axis=1).any(axis=1)])))
        return replace(shapes, clearance=float(gaps[gaps > COLLINEAR].min(initial=math.pi / 4)))


def _is_ambiguous(column_count: int) -> bool:
    """Whether the columns could hold three or more landmarks both in the plane and in space."""
    return column_count % 6 == 0 and column_count > 6


def _named_axes(names: Sequence[str]) -> str:
    """The axis that each of the columns is named after, such as nose_x, or "" if they are not."""
    found = [re.findall(_AXIS_IN_NAME, name) for name in names]
    axes = "".join(own[-1] for own in found if own).lower()
    return axes if len(axes) == len(names) and len(set(axes)) > 1 else ""


@dataclass(frozen=True)
class Hemisphere(Sphere):
    """Triangles in space, where a mirror image is a rotation: half of the planar ones."""

    radius: float = 0.5

    volume = property(lambda self: math.pi / 2)


def _hopf(contrasts: Floats) -> Floats:
    """The point of the hemisphere for two contrasts in space of joint length one."""
    u, v = contrasts[..., 0], contrasts[..., 1]
    return np.stack([dot(u, u) - dot(v, v), 2 * dot(u, v), 2 * norm(np.cross(u, v))], axis=-1)


@dataclass(frozen=True)
class ComplexLines:
    """Complex projective space: unit vectors with `m` entries up to a phase, real parts first."""

    m: int

    injectivity_radius = diameter = math.pi / 2

    @property
    def dim(self) -> int:
        return 2 * self.m - 2

    @property
    def n_coords(self) -> int:
        return 2 * self.m

    @property
    def ricci_lower_bound(self) -> float:
        return self.dim + 2.0

    @property
    def volume(self) -> float:
        return math.exp((self.m - 1) * math.log(math.pi) - math.lgamma(self.m))

    def distance(self, a: Floats, b: Floats) -> Floats:
        z, w = _to_complex(a), _to_complex(b)
        inner = dot(z.conj(), w)
        return np.arctan2(norm(np.abs(w - inner[..., None] * z)), np.abs(inner))

    def volume_density(self, t: Floats, s: Floats) -> Floats:
        # The angle inherits the rounding of its cosine, but so does its sine: they cancel.
        cosine = np.minimum(np.abs(dot(_to_complex(t).conj(), _to_complex(s))), 1 - 2**-53)
        sinc = np.sqrt((1 - cosine) * (1 + cosine)) / np.arccos(cosine)
        return sinc ** (self.dim - 1) * cosine

    def normal_coordinates(self, base: Floats, points: Floats) -> Floats:
        inner, across = _split(base, points)
        tangent = _to_real(across * _unturn(inner)[..., None])
        sine = norm(tangent)
        tangent *= (np.arctan2(sine, np.abs(inner)) / np.maximum(sine, TINY))[..., None]
        return tangent

    def embed(self, points: Floats) -> Floats:
        return embed_lines(_to_complex(points))

    def embedding_for(self, points: Floats) -> Callable[[Floats], Floats]:
        if self.m <= FEW_ENTRIES:
            return self.embed
        z = _to_complex(points)
        mean_shape = np.linalg.eigh(z.T @ z.conj()).eigenvectors[:, -1]
        return partial(_embed_around, _to_real(mean_shape))


def _embed_around(centre: Floats, points: Floats) -> Floats:
    """Wrap each geodesic from `centre` onto a circle: dim + 1 coordinates, isometric near it."""
    inner, across = _split(centre, points)
    height = np.abs(inner)[..., None] ** 2
    return np.concatenate([_to_real(across * inner.conj()[..., None]), height], axis=-1)


def _split(base: Floats, points: Floats) -> tuple[Complexes, Complexes]:
    """The components of `points` along `base`, and across it."""
    # A mirror takes the base to the last axis; the other axes are then the frame.
    z, w = _to_complex(base), _to_complex(points)
    inner, last = dot(z.conj(), w), z[..., -1]
    mirrored = (inner + _unturn(last) * w[..., -1]) / (1 + np.abs(last))
    return inner, w[..., :-1] - mirrored[..., None] * z[..., :-1]


def _unturn(z: Complexes) -> Complexes:
    """The phase that makes `z` real and positive; one at zero."""
    z = z + TINY
    return z.conj() * (1 / np.abs(z))


def _to_complex(points: Floats) -> Complexes:
    half = points.shape[-1] // 2
    z = points[..., :half].astype(complex)
    z.imag = points[..., half:]
    return z


def _to_real(z: Complexes) -> Floats:
    return np.concatenate([z.real, z.imag], axis=-1)
