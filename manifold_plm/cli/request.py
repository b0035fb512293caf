"""What a command asks of the reader of a file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from manifold_plm.formula.frames import Kind


@dataclass(frozen=True)
class Dialect:
    """What a file cannot say about itself. A code for missing values is CODE or COLUMN=CODE."""

    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str | None = None
    na: Sequence[str] = ()
    time_format: str | None = None


@dataclass(frozen=True)
class Request:
    """The columns to read. Their names also identify the header."""

    dialect: Dialect
    names: Sequence[str]
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # of the others, the values decide
    labels: Collection[str] = ()  # declared as factors
    terms: Collection[str] = ()  # linear terms, which are factors if they hold text
    copied: Sequence[str] = ()  # returned unchanged, for the output
    chunk_cells: int = 1 << 60  # the approximate size of a chunk
    skipped: dict[str, int] = field(default_factory=dict)  # the reader counts omitted rows here

    @property
    def all_names(self) -> list[str]:
        return [*self.names, *self.copied]
