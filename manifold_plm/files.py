"""Files are written whole or not at all, and text in them stays text."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from manifold_plm.errors import InputError

# What a spreadsheet would compute: all that starts with one of these signs, except a number.
_FORMULA = re.compile(r"(?![-+][\d.,]*(?:[eE][-+]?\d+)?\Z)\s*[=+\-@]")


def as_text(cell: str) -> str:
    """Mark a cell of a CSV file as text, if a spreadsheet would take it for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def require_folder(path: Path) -> None:
    """Refuse, before any work, a file that would be written into no folder."""
    if not path.resolve().parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist.")


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Give a place to write, which takes that of `path` only once the writing has ended well."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
