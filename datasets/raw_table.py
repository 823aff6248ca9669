"""What all readers share: options, result types, column names and size limits."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string.templatelib import Template
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
import pyarrow as pa

from ..utils.text import suggest_name
from .errors import InputError, Message

# After decompression. A .npy file is memory-mapped, so it has no limit.
MAX_FILE_BYTES = 4 << 30
MAX_COLUMNS = 100_000
_SIZE_HINT = "save the numbers as .npy, which has no limit"


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for what the readers detect. None means that it is detected from the file.

    Parameters
    ----------
    header : bool, default=None
        Whether the first row holds the column names.
    skip_rows : int, default=0
        The number of lines to skip at the top.
    separator : str, default=None
        The character between the cells of a text file.
    decimal : {".", ","}, default=None
        The decimal mark.
    encoding : str, default="utf-8"
        The encoding of a text file.
    sheet : str, default=None
        A workbook's sheet, or an array in a .npz file.
    """

    header: bool | None = None
    skip_rows: int = 0
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


@dataclass(frozen=True)
class RawTable:
    """A file's columns before number parsing and role inference.

    Attributes
    ----------
    table : pa.Table
    get_location : callable
        Maps a row index to its location in the file, such as "line 7".
    notes : sequence of Message
    has_header : bool
    separator : str or None
    declared_roles : mapping of str to str
        The role of each column that the file's metadata rules out as a feature.
    typed_number_masks : mapping of str to pa.Array
        For a text column, the cells that the file stores as numbers.
    stored_table : pa.Table or None
        The columns before vectors were expanded, if the format has vectors.
    element_names : mapping of str to list of str
        The columns of `table` that replace each vector column.
    """

    table: pa.Table
    get_location: Callable[[int], str] = lambda row_index: f"row {row_index + 1}"
    notes: Sequence[Message] = ()
    has_header: bool = True
    separator: str | None = None
    declared_roles: Mapping[str, str] = field(default_factory=dict)
    typed_number_masks: Mapping[str, pa.Array] = field(default_factory=dict)
    stored_table: pa.Table | None = None
    element_names: Mapping[str, list[str]] = field(default_factory=dict)

    def make_cell_error(self, row_index: int, column: str, problem: Template | str) -> InputError:
        return InputError(t"{self.get_location(row_index)}, column {column!r}: {problem}")


class RawMatrix(NamedTuple):
    """An array of shape (n_rows, n_columns), and the file's other arrays of shape (n_rows,)."""

    points: np.ndarray
    extra_columns: dict[str, np.ndarray]
    notes: Sequence[Message]


def to_native_byte_order(array: np.ndarray) -> np.ndarray:
    """Convert `array` if necessary: Arrow and Numba accept only the native byte order."""
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def make_column_names(header: Iterable[str]) -> list[str]:
    """Return unique names: an empty one becomes ``column_N``, and a duplicate gets ``_N``."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip() or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def resolve_names(queries: Iterable[str], names: Sequence[str], kind: str = "column") -> list[str]:
    """Match each query exactly, else ignoring case and Unicode form, else as a 1-based position."""
    names_by_key: dict[str, list[str]] = {}
    for name in names:
        names_by_key.setdefault(_normalize_name(name), []).append(name)
    resolved_names = []
    for query in map(str, queries):
        matches = names_by_key.get(_normalize_name(query), [])
        if query in matches:
            resolved_names.append(query)
        elif len(matches) == 1:
            resolved_names.append(matches[0])
        elif query.isdecimal() and 1 <= int(query) <= len(names):
            resolved_names.append(names[int(query) - 1])
        else:
            hint = suggest_name(query, matches or names)
            raise InputError(f"no {kind} is named {query!r}: {hint}")
    return resolved_names


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def check_size(n_bytes: int, max_bytes: int = MAX_FILE_BYTES) -> None:
    if n_bytes > max_bytes:
        raise InputError(
            f"the uncompressed size exceeds the limit of {max_bytes >> 30} GB for this format; "
            f"{_SIZE_HINT}"
        )


def check_unzipped_size(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    with ZipFile(path) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), max_bytes)


def check_column_count(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{n_columns:,} columns exceed the limit of {MAX_COLUMNS:,} for this format; "
            f"{_SIZE_HINT}"
        )
