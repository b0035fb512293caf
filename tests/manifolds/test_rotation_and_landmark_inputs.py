"""Rotations and poses in every format, and landmark columns of unknown dimension."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import manifold_plm as mp

RNG = np.random.default_rng(0)
ROTATIONS, POSITIONS = Rotation.random(120, RNG), RNG.normal(size=(120, 3))
Y = ROTATIONS.as_matrix()[:, 2, 2] + 0.1 * RNG.normal(size=120)
LANDMARKS = RNG.normal(size=(4, 3)) + 0.1 * RNG.normal(size=(120, 4, 3))


@pytest.mark.parametrize("scalar_first", [True, False])
def test_rotation_formats_give_the_same_fit_and_predictions(scalar_first):
    manifold = mp.get_manifold("rotations", scalar_first=scalar_first)
    quaternions, matrices = ROTATIONS.as_quat(scalar_first=scalar_first), ROTATIONS.as_matrix()
    reference = mp.fit(Y, None, quaternions, manifold)
    expected = reference.g(quaternions)
    for t in matrices, matrices.reshape(-1, 9), ROTATIONS.as_rotvec():
        np.testing.assert_allclose(reference.g(t), expected, atol=1e-8)
        np.testing.assert_allclose(mp.fit(Y, None, t, manifold).g(t), expected, atol=1e-4)
    # Both arguments have shape (3, 3).
    np.testing.assert_allclose(reference.g(matrices[0]), expected[:1], atol=1e-8)
    np.testing.assert_allclose(reference.g(ROTATIONS.as_rotvec()[:3]), expected[:3], atol=1e-8)


def test_pose_with_rotation_vector_survives_formula_and_saving(tmp_path):
    columns = ["x", "y", "z", "rx", "ry", "rz"]
    data = pd.DataFrame(np.hstack([POSITIONS, ROTATIONS.as_rotvec()]), columns=columns)
    result = mp.fit_formula("out ~ poses(x, y, z, rx, ry, rz)", data.assign(out=Y))
    expected = np.hstack([POSITIONS, ROTATIONS.as_quat(canonical=True, scalar_first=True)])
    np.testing.assert_allclose(result.sample.t, expected, atol=1e-12)
    result.save(tmp_path / "model.plm")
    predictions = mp.load(tmp_path / "model.plm").predict(data)
    np.testing.assert_allclose(predictions, result.fittedvalues, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "columns", "scale", "message"),
    [
        ("rotations", "roll pitch yaw", 1, "Euler angles"),
        ("rotations", "qx qy qz", 1, "part of a quaternion"),
        ("rotations", "a b c", 57.3, "in radians"),
        ("poses", "x y z roll pitch yaw", 1, "Euler angles"),
        ("poses", "rx ry rz x y z", 1, "position first"),
    ],
)
def test_columns_that_are_not_rotation_vectors_are_rejected(name, columns, scale, message):
    values = np.hstack([scale * ROTATIONS.as_rotvec(), POSITIONS])[:, : len(columns.split())]
    with pytest.raises(mp.InputError, match=message):
        mp.fit(Y, None, pd.DataFrame(values, columns=columns.split()), name)


def test_reflection_matrix_is_rejected():
    with pytest.raises(mp.PointError, match="reflection"):
        mp.fit(Y, None, -ROTATIONS.as_matrix(), "rotations")


def test_ambiguous_landmark_columns_are_rejected():
    with pytest.raises(mp.InputError, match="6 landmarks in the plane or 4 in space.*ambient_dim"):
        mp.fit(Y, None, LANDMARKS.reshape(-1, 12), "kendall")


@pytest.mark.parametrize(
    ("axes", "options", "expected_dim"),
    [
        ("a", ", ambient_dim=2", 8),
        ("a", ", ambient_dim=3", 5),
        ("a", ", k=6", 8),
        ("a", ", k=4", 5),
        ("xy", "", 8),
        ("xyz", "", 5),
    ],
)
def test_names_or_options_decide_the_landmark_dimension(axes, options, expected_dim):
    names = [f"{axis}{index}" for index in range(12 // len(axes)) for axis in axes]
    data = pd.DataFrame(LANDMARKS.reshape(-1, 12), columns=names).assign(out=Y)
    result = mp.fit_formula(f"out ~ kendall({', '.join(names)}{options})", data)
    assert result.sample.manifold.dim == expected_dim
