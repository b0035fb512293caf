"""Reading a drawn surface as a viewer would."""

import numpy as np


def painted(ax, x, y):
    """Whether the page has colour at these places. Thin lines and small dots do not count."""
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3]
    places = np.column_stack([each.ravel() for each in np.broadcast_arrays(x, y)])
    around = (
        pixels[j - 1 : j + 2, i - 1 : i + 2] for i, j in ax.transData.transform(places).astype(int)
    )
    return np.array([np.median(each.min(axis=2)) < 240 for each in around])


def contour_points(ax):
    """Points of the contour lines that can be seen, and the level of each."""
    lines = ax.collections[1]
    paths = [path.vertices for path in lines.get_paths()]
    places, levels = np.vstack(paths), np.repeat(lines.levels, [len(each) for each in paths])
    seen = painted(ax, *places.T)
    assert seen.sum() > 100
    return places[seen], levels[seen]
