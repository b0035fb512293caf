"""The one progress bar."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized

lazy from tqdm import tqdm

QUIET_SECONDS = 2.0


def progress[Item](
    items: Iterable[Item], total: int | None = None, label: str = ""
) -> Iterator[Item]:
    """Yield `items`, with a bar once the work has taken two seconds and only on a terminal."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    remaining = iter(items)
    if sys.stderr is None or not sys.stderr.isatty():
        yield from remaining
        return
    start = time.monotonic()
    for done, item in enumerate(remaining, 1):
        yield item
        if time.monotonic() - start >= QUIET_SECONDS and done != total:
            yield from tqdm(remaining, desc=label, total=total, initial=done, leave=False)
