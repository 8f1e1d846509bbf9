"""List the images of a directory that are copies of one picture. No image is changed.

examples:
  fastransac duplicates photos/
  fastransac duplicates photos/ --plot groups.png
  fastransac duplicates /media/read-only/ --index photos.index --json
"""

import argparse
import os
from pathlib import Path

from ..._arguments import as_seed, as_threads
from ..._directories import walk_image_files
from ..._duplicates.search import MIN_INDEXED_FEATURES, group_files, measure_file
from ..._retrieval import Index
from ..figures import check_figure_path, save_figure
from ..image_index import quote_unprintable
from ..result import CommandResult
from .index import SkippedFiles, add_location_arguments, update_index


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_location_arguments(parser)
    parser.add_argument("--plot", type=Path, metavar="FIGURE", help="draw the first groups")
    parser.set_defaults(prune=False, method=None, max_features=None, max_side=None, vocabulary=None)


def run(arguments: argparse.Namespace) -> CommandResult:
    seed, threads = as_seed(arguments.seed), as_threads(arguments.threads)
    skipped = SkippedFiles()
    image_paths = list(walk_image_files(arguments.directory, skipped.report))
    check_figure_path(arguments.plot, *image_paths)
    update = update_index(arguments, image_paths, skipped)
    paths_by_name = {
        name: path for name, path in update.paths.items() if os.fspath(path) not in skipped
    }
    paths, index = list(paths_by_name.values()), update.index
    indexed = (index, list(paths_by_name)) if index and _is_suitable(index) else None
    groups = [
        [paths[position] for position in group]
        for group in group_files(paths, skipped.report, seed, threads, arguments.progress, indexed)
    ]

    lines, records = [], []
    for group in groups:
        sizes = [measure_file(path) for path in group]
        lines += [
            f"{'copy' if rank else 'largest':7}  {pixel_count / 1e6:6.2f} MP  "
            f"{byte_count / 1e3:7,.0f} kB  {quote_unprintable(path)}"
            for rank, (path, (pixel_count, byte_count)) in enumerate(zip(group, sizes, strict=True))
        ]
        lines.append("")
        pixel_counts, byte_counts = zip(*sizes, strict=True)
        records.append(
            {"largest": group[0], "paths": group, "pixels": pixel_counts, "bytes": byte_counts}
        )
    image_count = sum(os.fspath(path) not in skipped for path in paths)
    lines.append(
        f"{len(groups)} group{'s' * (len(groups) != 1)} of copies among {image_count} images"
        + f"; {len(skipped)} unreadable" * bool(skipped)
    )
    if arguments.plot and groups:
        from ...plot.contact_sheet import draw_groups

        lines.append(save_figure(arguments.plot, lambda ax: draw_groups(groups, ax)))
    data = {
        "found": bool(groups),
        "groups": records,
        "index": update.index_path if index else None,
        "photos": image_count,
        "added": update.added_count,
        "unreadable": skipped,
    }
    return CommandResult(bool(groups), "\n".join(lines), data)


def _is_suitable(index: Index) -> bool:
    """Whether its postings serve the search for copies, which mirrors SIFT descriptors."""
    settings = index.metadata.get("extract", {})
    return settings.get("method") == "sift" and settings["max_features"] >= MIN_INDEXED_FEATURES
