"""The library's own errors and warnings."""


class ManifoldPLMError(Exception):
    """Base of every error that the library raises on purpose."""


class InputError(ManifoldPLMError, ValueError):
    """The data or a setting cannot be used. The message names the cause and the remedy."""


class PointError(InputError):
    """A row of coordinates is not a point of the manifold.

    Parameters
    ----------
    problem : str
        What is wrong and what to do. Front ends add the user's row label and column name.
    row : int
        Position of the first bad row.
    coordinate : int, optional
        Position of the bad coordinate, when a single one is at fault.
    """

    def __init__(self, problem: str, row: int, coordinate: int | None = None) -> None:
        super().__init__(problem, row, coordinate)
        self.problem, self.row, self.coordinate = problem, row, coordinate

    def __str__(self) -> str:
        column = "" if self.coordinate is None else f", coordinate {self.coordinate}"
        return f"row {self.row}{column}: {self.problem}"


class RowsNeededError(InputError, AttributeError):
    """A loaded model was asked for something that takes the rows of the fit."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} needs the rows of the fit, and a saved model holds none. "
            "Call it on the result of the fit, or fit again."
        )


class ModelFileError(InputError):
    """A file is not a model that this version can open."""


class PluginError(ManifoldPLMError, ImportError):
    """A registered manifold cannot be loaded."""


class ManifoldPLMWarning(UserWarning):
    """Base of every warning that the library gives."""


class ConvergenceWarning(ManifoldPLMWarning):
    """An iteration reached its limit before it settled."""


class ExtrapolationWarning(ManifoldPLMWarning):
    """Some points lie far from all of the data."""
