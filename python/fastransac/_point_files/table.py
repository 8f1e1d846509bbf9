"""The columns of a point file, and their selection by name or position."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats

_ROW_LABEL_NAMES = ("", "id", "index")
_XYZ = ["x", "y", "z"]
_AXES_BY_SURVEY_NAME = {
    **dict.fromkeys(("east", "easting"), "x"),
    **dict.fromkeys(("north", "northing"), "y"),
    **dict.fromkeys(("altitude", "elevation", "height", "up"), "z"),
}
# x y z, followed by an intensity, a color, a normal, or several of these.
_CLOUD_COLUMN_COUNTS = range(4, 11)


@dataclass(frozen=True)
class Table:
    """Columns are parsed on demand, so that an unused one may contain any text.

    Attributes:
        names: The header, or None.
        parse_columns: From column indices to `(N, len(indices))`, NaN where a value is missing.
    """

    path: Path
    column_count: int
    names: list[str] | None
    parse_columns: Callable[[Sequence[int]], Floats]

    @classmethod
    def from_columns(
        cls, path: Path, columns: Sequence[ArrayLike], names: list[str] | None = None
    ) -> Table:
        def stack_columns(indices: Sequence[int]) -> Floats:
            # Widening a signaling NaN sets the invalid flag.
            with np.errstate(invalid="ignore"):
                return np.stack([np.asarray(columns[i], np.float64) for i in indices], axis=1)

        return cls(path, len(columns), names, stack_columns)

    def find_column(self, name: str) -> int:
        """The index of a column, from its name or its number counted from 1."""
        name = name.strip()
        for names, expected in ((self.names or [], name), (self._normalize_names(), name.lower())):
            if names.count(expected) == 1:
                return names.index(expected)
        if name.isdecimal() and 1 <= int(name) <= self.column_count:
            return int(name) - 1
        known_names = f"{self.names}, or " if self.names else ""
        raise ValueError(
            f"{self.path}: no single column {name!r}; it has {known_names}1 to {self.column_count}"
        )

    def choose_columns(self, layouts: list[list[str]], excluded: int | None = None) -> list[int]:
        """The columns that are named as in the first such layout, or else the data columns.

        The caller checks that their count is that of a layout.
        """
        names = self._normalize_names()
        if named_columns := _find_layout(names, layouts):
            return named_columns
        first_column = 1 if names and names[0] in _ROW_LABEL_NAMES else 0
        columns = [index for index in range(first_column, self.column_count) if index != excluded]
        # Survey names reorder the data columns, and select among them only if there are too many.
        names = [_AXES_BY_SURVEY_NAME.get(name, name) for name in names]
        same_width = [layout for layout in layouts if len(layout) == len(columns)]
        if named_columns := _find_layout(names, same_width or layouts):
            return named_columns
        has_named_xy = layouts[0][:2] == ["x", "y"] and names.count("x") == names.count("y") == 1
        if has_named_xy and columns[:2] != [names.index("x"), names.index("y")]:
            raise ValueError(
                f"{self.path}: the header {self.names} has no z, and does not start with x and y; "
                "name the three columns to use"
            )
        # For a model that is also 2-D, four or five columns could be x y and their attributes.
        min_count = 4 if layouts == [_XYZ] else 6
        if _XYZ in layouts and not names and len(columns) >= min_count:
            return columns[:3] if self._starts_with_xyz(columns) else columns
        return columns

    def _starts_with_xyz(self, columns: list[int]) -> bool:
        """Whether unnamed columns are a cloud with attributes, and not led by an ID or a time."""
        if len(columns) not in _CLOUD_COLUMN_COUNTS:
            return False
        if len(columns) % 3 == 0 and np.isin(self.parse_columns(columns[3:6]), range(256)).all():
            return True  # x y z r g b
        first = self.parse_columns(columns[:1])[:, 0]
        is_integer = bool((first == np.rint(first)).all())
        is_id = is_integer and len(np.unique(first)) == len(first)
        is_time = len(columns) % 3 != 0 and bool((first[1:] > first[:-1]).all())
        return not (is_id or is_time)

    def _normalize_names(self) -> list[str]:
        """The names in lower case, without a unit: "X_1 (mm)" is x1."""
        bare = (name.lower().partition("(")[0].partition("[")[0] for name in self.names or ())
        return ["".join(filter(str.isalnum, name)) for name in bare]


def _find_layout(names: list[str], layouts: list[list[str]]) -> list[int] | None:
    """The columns of the first layout whose names each occur once."""
    for layout in layouts:
        if all(names.count(name) == 1 for name in layout):
            return [names.index(name) for name in layout]
    return None
