"""Track corners through a directory of frames, in natural sort order.

examples:
  fastransac track frames/ --plot tracks.png
  fastransac track frames/ --max-points 300 --output tracks.csv
"""

import argparse
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from ..._directories import list_image_files
from ..._images import as_gray
from ..._progress import progress_bar
from ..._tracking import Tracker, Tracks
from ..figures import check_figure_path, check_output_path, save_figure
from ..result import CommandResult

_TRAIL_FRAMES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIRECTORY")
    parser.add_argument("--max-points", type=int, default=1000, help="(default: 1000)")
    parser.add_argument(
        "--output", type=Path, metavar="CSV", help="write frame (from 0), id, x, y and error"
    )
    parser.add_argument("--plot", type=Path, metavar="FIGURE", help="draw recent trajectories")


def run(arguments: argparse.Namespace) -> CommandResult:
    tracker = Tracker(max_points=arguments.max_points, threads=arguments.threads)
    files = list_image_files(arguments.directory)
    check_figure_path(arguments.plot, *files)
    check_output_path(arguments.output, *files)
    if len(files) < 2:
        raise ValueError(f"{arguments.directory}: needs two or more images, but has {len(files)}")
    recent_tracks: deque[Tracks] = deque(maxlen=_TRAIL_FRAMES)
    frames, track_count, max_track_length = [], 0, 0
    with open(arguments.output, "w") if arguments.output else nullcontext() as output:
        if output:
            output.write("frame,id,x,y,error\n")
        for index, tracks in enumerate(_track_frames(tracker, files, arguments.progress)):
            recent_tracks.append(tracks)
            tracked_count = int(np.count_nonzero(tracks.ages))
            frames.append(
                {"file": files[index].name, "points": len(tracks), "followed": tracked_count}
            )
            track_count += len(tracks) - tracked_count
            max_track_length = max(max_track_length, int(tracks.ages.max(initial=-1)) + 1)
            if output:
                rows = zip(
                    tracks.ids.tolist(),
                    *tracks.points.T.tolist(),
                    tracks.errors.tolist(),
                    strict=True,
                )
                output.writelines(
                    f"{index},{track_id},{x:.3f},{y:.3f},{error:.3f}\n"
                    for track_id, x, y, error in rows
                )
    lines = [
        f"{len(files)} frames, {track_count} tracks, the longest over {max_track_length} frames"
    ]
    if arguments.output:
        lines.append(f"saved {arguments.output}")
    if arguments.plot:
        from ... import plot

        lines.append(
            save_figure(arguments.plot, lambda ax: plot.tracks(files[-1], recent_tracks, ax=ax))
        )
    data = {"frames": frames, "tracks": track_count, "longest": max_track_length}
    return CommandResult(max_track_length > 1, "\n".join(lines), data)


def _track_frames(tracker: Tracker, files: list[Path], progress: bool) -> Iterator[Tracks]:
    with progress_bar(progress, len(files), "tracking", "frame") as report_progress:
        for index, file in enumerate(files):
            frame = as_gray("frame", file)
            try:
                tracks = tracker.update(frame)
            except ValueError as error:
                raise ValueError(f"{file}: {error}") from None
            yield tracks
            if report_progress:
                report_progress(index + 1)
