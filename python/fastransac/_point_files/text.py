"""Reads numeric tables from delimited text, including spreadsheet exports."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._arguments import Floats
from .table import Table

_DELIMITERS = "\t;|,"
_MISSING_VALUES = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-"))
_SUMMARY_LABELS = frozenset(("total", "totals", "grand total", "sum", "average", "mean"))
_UNIT = re.compile(r"\s*([(\[].*[)\]]|[µumck]?m|px|pixels?|in|ft|-|)\s*")
_MALFORMED_NUMBER = re.compile(r"[-+(]?\d.*|#.*")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_MESH_SIGNATURE = re.compile(r"(?:\s|#.*\n)*+(ply|(?:ST)?C?N?4?n?OFF)(?:[ \d]|\n)")
_DECIMAL_COMMA_ROW = re.compile(r"\s*(-?\d+,\d+\s+)+-?\d+,\d+\s*")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class _TextCells:
    path: Path
    rows: Sequence[Sequence[str]]
    line_numbers: Sequence[int]
    delimiter: str

    def parse_columns(self, columns: Sequence[int]) -> Floats:
        """`(N, len(columns))`, NaN where a value is missing."""
        cells = [row[column] for row in self.rows for column in columns]
        try:
            values = np.array(cells, np.float64)
        except ValueError:
            values = np.fromiter(self._parse_formatted_cells(cells, len(columns)), np.float64)
        return values.reshape(-1, len(columns))

    def _parse_formatted_cells(self, cells: list[str], column_count: int) -> Iterator[float]:
        cells_with_comma = [cell.strip() for cell in cells if "," in cell]
        # The comma of 1,234 is unambiguously decimal only in a semicolon-delimited file.
        decimal_comma = not any("." in cell for cell in cells) and (
            self.delimiter == ";" or not all(map(_THOUSANDS.fullmatch, cells_with_comma))
        )
        for index, cell in enumerate(cells):
            value = _parse_number(cell.replace(",", ".") if decimal_comma else cell)
            if value is None and cell.strip().lower() not in _MISSING_VALUES:
                raise ValueError(
                    f"{self.path}, line {self.line_numbers[index // column_count]}: "
                    f"{cell[:40]!r} is not a plain number; use one decimal mark, and no units or "
                    "thousands separators"
                )
            yield np.nan if value is None else value


def read_text(path: Path) -> Table:
    # Only the numbers matter, and those are ASCII in every encoding but UTF-16.
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError(f"{path}: not UTF-8 text; save it as CSV UTF-8, or as .npy")
    lines = text.replace("\N{MINUS SIGN}", "-").split("\n")
    if signature := _MESH_SIGNATURE.match(text):
        raise ValueError(
            f"{path}: starts with {signature[1]!r}, so it is not a table; "
            "save it as a PLY file whose name ends in .ply"
        )
    delimiter = _detect_delimiter(lines)
    header, first_data_line = _find_header(path, _iter_rows(path, lines, delimiter))
    # Fast path: NumPy parses a purely numeric body many times faster.
    with suppress(ValueError):
        separator = None if delimiter == " " else delimiter
        array = np.loadtxt(
            lines[first_data_line - 1 :], delimiter=separator, comments=None, ndmin=2
        )
        names = _get_column_names(header, array.shape[1], delimiter)
        return Table.from_columns(path, list(array.T), names)
    rows, line_numbers = [], []
    for line_number, row in _iter_rows(path, lines, delimiter):
        if line_number == first_data_line or (
            line_number > first_data_line and not _is_comment_or_summary(row) and row != header
        ):
            rows.append(row)
            line_numbers.append(line_number)
    column_count = len(rows[0])
    for line_number, row in zip(line_numbers, rows, strict=True):
        if len(row) < column_count or any(map(str.strip, row[column_count:])):
            raise ValueError(
                f"{path}, line {line_number}: {len(row)} columns, "
                f"but line {first_data_line} has {column_count}"
            )
    while column_count > 1 and not any(row[column_count - 1].strip() for row in rows):
        column_count -= 1
    names = _get_column_names(header, column_count, delimiter)
    cells = _TextCells(path, rows, line_numbers, delimiter)
    return Table(path, column_count, names, cells.parse_columns)


def _find_header(path: Path, rows: Iterator[tuple[int, list[str]]]) -> tuple[list[str], int]:
    """The last non-numeric row before the data, and the line number of the first data row."""
    header: list[str] = []
    for line_number, row in rows:
        if header and all(map(_UNIT.fullmatch, row)):
            continue
        if row == ["", *map(str, range(len(row) - 1))]:
            # Pandas numbers the columns that have no names.
            row = ["index", *(f"column {name}" for name in row[1:])]
        if _is_data(row) or _is_malformed_data(row, header):
            return header, line_number
        header = row
    raise ValueError(f"{path}: found no row of two or more numbers")


def _get_column_names(header: list[str], column_count: int, delimiter: str) -> list[str] | None:
    """The column names, or None if `header` is a title row."""
    names = [name.strip().lstrip("# ") for name in header]
    if delimiter == " " and header[:1] == ["#"]:
        del names[0]
    return names[:column_count] if len(names) >= column_count and any(names[1:]) else None


def _detect_delimiter(lines: list[str]) -> str:
    """The delimiter that splits most of a sample of the lines into numbers."""
    sample = [line[:1000] for line in lines[:: max(1, len(lines) // 50)]]

    if 2 * sum(";" in line for line in sample) > len(sample):
        return ";"

    def iter_is_data(delimiter: str) -> Iterator[bool]:
        return (_is_data(line.replace('"', "").split(delimiter)) for line in sample)

    # "1,5 2,5" has decimal commas: at its commas it splits into a cell of two numbers.
    is_space_delimited = any(map(_DECIMAL_COMMA_ROW.fullmatch, sample))
    delimiters, text = (
        _DELIMITERS.replace(",", "" if is_space_delimited else ",") + " ",
        "".join(sample),
    )
    candidates = [each for each in delimiters if each in text and any(iter_is_data(each))]
    if len(candidates) > 1:
        return max(candidates, key=lambda delimiter: sum(iter_is_data(delimiter)))
    return candidates[0] if candidates else delimiters[0]


def _iter_rows(path: Path, lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their line numbers."""
    source = map(str.strip, lines) if delimiter == " " else lines
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        yield from ((reader.line_num, row) for row in reader if "".join(row).strip())
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None


def _is_data(row: list[str]) -> bool:
    return _count_numbers(row) >= 2 and not _is_comment(row)


def _is_malformed_data(row: list[str], names: list[str]) -> bool:
    """Whether a row with fewer than two numbers is a malformed data row, not a header."""
    if len(row) < 2 or _is_comment(row):
        return False
    if names and all(names[1:]) and len(row) == len(names) and _count_numbers(row):
        return True
    missing_values = _MISSING_VALUES if _count_numbers(row) else ()
    return all(
        _MALFORMED_NUMBER.fullmatch(cell) or cell.strip().lower() in missing_values for cell in row
    )


def _is_comment_or_summary(row: list[str]) -> bool:
    """A comment, or a spreadsheet's row of totals."""
    return _is_comment(row) or row[0].strip(" :").lower() in _SUMMARY_LABELS


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(row[0])


def _count_numbers(row: list[str]) -> int:
    return sum(_parse_number(cell.replace(",", ".")) is not None for cell in row)


def _parse_number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return None
