"""Validates output paths, and saves a command's figure."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._extras import import_optional


def check_figure_path(path: Path | None, *inputs: Path) -> None:
    """Raises before any computation if no figure can be saved at `path`."""
    if path is None:
        return
    formats = import_optional("matplotlib.backend_bases").FigureCanvasBase.get_supported_filetypes()
    if path.suffix[1:].lower() not in formats:
        raise ValueError(f"{path}: the name must end in a matplotlib format, such as .png or .pdf")
    if not path.parent.is_dir():
        raise ValueError(f"{path}: there is no directory {path.parent}")
    check_output_path(path, *inputs)


def check_output_path(path: Path | None, *inputs: Path) -> None:
    if path is not None and path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"{path}: saving there would replace an input")


def save_figure(path: Path, *panels: Callable[[Any], object]) -> str:
    """Calls each of `panels` with its axis, stacked vertically. Returns a status line."""
    # Unlike pyplot, `Figure` needs no display.
    figure = import_optional("matplotlib.figure").Figure(
        (12, 8 if len(panels) == 1 else 4.4 * len(panels))
    )
    figure.subplots_adjust(hspace=0.05)
    for panel, ax in zip(panels, figure.subplots(len(panels), squeeze=False).flat, strict=True):
        panel(ax)
    figure.savefig(path, dpi=130, bbox_inches="tight")
    return f"saved {path}"
