"""Brain surfaces, masks, vertex numbers and cells other than triangles."""

import gzip

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pandas as pd
import pytest
from nibabel import freesurfer, gifti
from shapes import globe

import manifold_plm as mp

UNIT_VERTICES, FACES = globe(200)
HEMISPHERES = [UNIT_VERTICES * [1, 2, 1.5] + [side, 0, 0] for side in (-1.1, 1.1)]
VERTICES = np.vstack(HEMISPHERES)
# A concave hexagon of area 3, listed from a corner at which a fan would leave it.
L_SHAPE = np.array([(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0)], float)


def make_mesh(**options):
    return mp.get_manifold("mesh", **options)


def write_surface(path, vertices):
    if ".gii" not in path.name:
        freesurfer.write_geometry(path, vertices, FACES)
        return str(path)
    arrays = [(vertices.astype("f4"), "pointset"), (FACES.astype("i4"), "triangle")]
    content = gifti.GiftiImage(darrays=[gifti.GiftiDataArray(*pair) for pair in arrays]).to_bytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return str(path)


@pytest.fixture
def paths(tmp_path):
    names = ["lh.pial", "rh.pial"]
    return [write_surface(tmp_path / n, v) for n, v in zip(names, HEMISPHERES, strict=True)]


@pytest.mark.parametrize("name", ["rh.white", "pial_right.gii.gz", "sub.R.pial.surf.gii"])
def test_brain_formats_give_the_same_surface_as_arrays(name, tmp_path):
    mesh = make_mesh(path=write_surface(tmp_path / name, HEMISPHERES[1]))
    assert mesh.volume == pytest.approx(make_mesh(vertices=HEMISPHERES[1], faces=FACES).volume)
    np.testing.assert_allclose(mesh.from_matrices(np.c_[0:200.0]), HEMISPHERES[1], atol=1e-6)
    assert set(mesh.hemispheres) == {1}


def test_vertex_numbers_continue_across_files_in_fits_and_plots(paths):
    rng = np.random.default_rng(0)
    y = np.sign(np.abs(VERTICES[:, 0]) - 1.1) + 0.1 * rng.normal(size=400)  # 1 on the lateral sides
    data = pd.DataFrame({"y": y, "vertex": np.arange(400)})
    result = mp.fit_formula(f"y ~ mesh(vertex, path={paths})", data)
    mesh = result.sample.manifold
    np.testing.assert_allclose(result.sample.t, VERTICES, atol=1e-6)
    by_series, by_position = (mp.fit(y, None, t, mesh) for t in (data.vertex, VERTICES))
    for t in data.vertex[:3], data[["vertex"]][:3], np.arange(3), VERTICES[:3]:
        np.testing.assert_allclose(by_series.g(t), result.fittedvalues[:3], atol=1e-6)
    np.testing.assert_allclose(by_position.g(VERTICES[5]), by_position.g([5]), atol=1e-4)

    ax = result.plot(cmap="bwr", data=False, contours=[-9, 0, 9])
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3]
    centres = [ax.transData.transform(text.get_position() - np.r_[0, 1.5]) for text in ax.texts]
    colours = ["rgb"[pixels[int(row), int(column)].argmax()] for column, row in centres]
    expected = {"left lateral": "r", "left medial": "b", "right lateral": "r", "right medial": "b"}
    assert dict(zip([text.get_text() for text in ax.texts], colours, strict=True)) == expected
    plt.close("all")


def test_mask_removes_faces_and_keeps_vertex_numbers(paths, tmp_path):
    is_kept = UNIT_VERTICES[:, 2] < 0.5
    lines = [f"{number} 0 0 0 0" for number in np.flatnonzero(is_kept)]
    (tmp_path / "lh.label").write_text("\n".join(["#!ascii label", str(len(lines)), *lines]))
    array = gifti.GiftiDataArray(is_kept.astype("f4"))
    gifti.GiftiImage(darrays=[array]).to_filename(tmp_path / "rh.shape.gii")
    half = make_mesh(vertices=HEMISPHERES[0], faces=FACES[is_kept[FACES].all(axis=1)])
    for mask in np.tile(is_kept, 2), [tmp_path / "lh.label", tmp_path / "rh.shape.gii"]:
        mesh = make_mesh(**make_mesh(path=paths, mask=mask).stored_options)
        assert mesh.volume == pytest.approx(2 * half.volume)
        np.testing.assert_allclose(mesh.from_matrices(np.c_[[399.0]]), VERTICES[399:], atol=1e-6)
        with pytest.raises(mp.PointError, match="row 1: vertex 200 is masked out"):
            mesh.from_matrices(np.c_[[199.0, 200.0]])


def test_invalid_brain_input_is_rejected(paths, tmp_path):
    with pytest.raises(mp.InputError, match="coincide in space"):
        make_mesh(path=[paths[0], paths[0]])
    with pytest.raises(mp.InputError, match="for each of the 400 vertices"):
        make_mesh(path=paths, mask=np.ones(200, bool))
    with pytest.raises(mp.InputError, match="mask from a file needs path="):
        make_mesh(vertices=HEMISPHERES[0], faces=FACES, mask=paths[0])
    with pytest.raises(mp.InputError, match="mask keeps no face"):
        make_mesh(path=paths, mask=np.zeros(400, bool))
    with pytest.raises(mp.PointError, match="400 is not a vertex number; they run from 0 to 399"):
        make_mesh(path=paths).from_matrices(np.c_[[400.0]])
    array = gifti.GiftiDataArray(np.ones(200, "f4"))
    gifti.GiftiImage(darrays=[array]).to_filename(tmp_path / "thickness.gii")
    with pytest.raises(mp.InputError, match="does not hold one surface"):
        make_mesh(path=tmp_path / "thickness.gii")


@pytest.mark.parametrize("suffix", ["vtk", "vtu", "ply", "obj"])
def test_polygon_cells_are_triangulated(suffix, tmp_path):
    points = np.vstack([L_SHAPE, [(3, 0, 0)]])
    cells = [("triangle", np.array([[0, 5, 6]], "i4")), ("polygon", np.arange(6, dtype="i4")[None])]
    meshio.write_points_cells(path := tmp_path / f"floor.{suffix}", points, cells)
    mesh = make_mesh(path=path)
    assert mesh.volume == pytest.approx(3.5)
    np.testing.assert_allclose(mesh.from_matrices(np.c_[0:7.0]), points)


def test_unused_cells_are_reported(tmp_path):
    points, path = np.vstack([L_SHAPE, [(0, 0, 1)]]), tmp_path / "solid.vtu"
    solid = [("tetra", [[3, 4, 5, 6]]), ("line", [[0, 6]])]
    meshio.write_points_cells(path, points, [("triangle", [[3, 4, 5]]), *solid])
    with pytest.warns(mp.ManifoldPLMWarning, match="ignored: 1 tetra, 1 line"):
        assert make_mesh(path=path).volume == pytest.approx(2)
    meshio.write_points_cells(path, points, solid)
    with pytest.raises(mp.InputError, match="no surface cells, only 1 tetra"):
        make_mesh(path=path)
