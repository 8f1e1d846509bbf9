"""Find known objects in images.

OBJECTS is a directory with one subdirectory of images per object, or a file written by --save. An
image directly in that directory is an object with one view. NAME.mask.png is the optional object
mask of NAME.jpg. A logo or an icon, best given as a PNG with transparency, is found on any
background that it contrasts with.

examples:
  fastransac find objects/ shelf.jpg --plot found.png
  fastransac find objects/ --save objects.recognizer
  fastransac find objects.recognizer photos/ --json
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from ..._directories import list_entries, list_image_files
from ..._features.extraction import DESCRIPTORS, METHODS
from ..._progress import progress_bar
from ..._recognition import Detection, Recognizer
from ..._recognition.detection import VERIFIERS
from ..._recognition.recognizer import MAX_SIDE, MIN_SCORE
from ..figures import check_figure_path, save_figure
from ..result import CommandResult

_MAX_PLOTTED_IMAGES = 12

# The object name, the image path and the optional mask path.
type _TrainingView = tuple[str, Path, Path | None]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("objects", type=Path, metavar="OBJECTS")
    parser.add_argument(
        "images", type=Path, nargs="*", metavar="IMAGE", help="or directories of them"
    )
    parser.add_argument("--method", choices=METHODS, help="for a directory (default: sift)")
    parser.add_argument("--descriptor", choices=DESCRIPTORS, help="(default: set by --method)")
    parser.add_argument("--min-score", type=float, default=MIN_SCORE, help="(default: %(default)g)")
    parser.add_argument("--verify", choices=VERIFIERS, default="auto", help="(default: auto)")
    parser.add_argument(
        "--max-side",
        type=int,
        default=MAX_SIDE,
        help="downscale larger images (default: %(default)d)",
    )
    parser.add_argument("--save", type=Path, metavar="FILE", help="save the trained recognizer")
    parser.add_argument("--plot", type=Path, metavar="FIGURE", help="draw the outlines")


def run(arguments: argparse.Namespace) -> CommandResult:
    images = [file for path in arguments.images for file in _list_images(path)]
    if not images and (arguments.plot or not arguments.save):
        raise ValueError("give an image to search, or just --save to keep the objects")
    if arguments.plot and len(images) > _MAX_PLOTTED_IMAGES:
        raise ValueError(f"--plot draws up to {_MAX_PLOTTED_IMAGES} images, not {len(images)}")
    views = _list_training_views(arguments.objects) if arguments.objects.is_dir() else []
    check_figure_path(arguments.plot, *images, *(image_path for _, image_path, _ in views))
    if arguments.save and arguments.save.exists() and arguments.save.stat().st_size:
        try:
            Recognizer.open(arguments.save)
        except ValueError as error:
            raise ValueError(f"--save replaces only a saved recognizer: {error}") from None
    if views:
        recognizer = _train_recognizer(views, arguments)
    elif arguments.method or arguments.descriptor:
        raise ValueError("--method and --descriptor are for a directory; a saved file has its own")
    else:
        recognizer = Recognizer.open(arguments.objects)

    lines, image_detections = [], []
    if arguments.save:
        recognizer.save(arguments.save)
        lines.append(f"saved {len(recognizer)} objects to {arguments.save}")
    options = {
        key: getattr(arguments, key) for key in ("min_score", "verify", "max_side", "threads")
    }
    options["progress"] = arguments.progress and len(images) == 1
    with progress_bar(
        arguments.progress and len(images) > 1, len(images), "searching"
    ) as report_progress:
        for image in images:
            image_detections.append(recognizer.find(image, **options))
            lines += [
                f"{image}: {text}" for text in map(_format_detection, image_detections[-1])
            ] or [f"{image}: nothing"]
            if report_progress:
                report_progress(len(image_detections))
    results = list(zip(images, image_detections, strict=True))
    if arguments.plot:
        lines.append(
            save_figure(arguments.plot, *(partial(_draw_detections, *result) for result in results))
        )
    records = [
        _to_json_record(image, detection)
        for image, detections in results
        for detection in detections
    ]
    data = {"objects": recognizer.names, "images": images, "detections": records}
    return CommandResult(bool(records) or not images, "\n".join(lines), data)


def _draw_detections(image: Path, detections: list[Detection], ax: Any) -> None:
    from ... import plot

    plot.detections(image, detections, ax=ax)


def _list_images(path: Path) -> list[Path]:
    files = list_image_files(path) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path}: the directory has no images")
    files[0].stat()  # A missing file fails before training.
    return files


def _list_training_views(directory: Path) -> list[_TrainingView]:
    views = [
        (file.stem, file, mask) for file, mask in _pair_with_masks(list_image_files(directory))
    ]
    for path in list_entries(directory):
        if path.is_dir() and not path.name.startswith((".", "__MACOSX")):
            views += [(path.name, *pair) for pair in _pair_with_masks(_list_images(path))]
    if not views:
        raise ValueError(f"{directory}: no images; add a subdirectory of images per object")
    return views


def _pair_with_masks(files: list[Path]) -> list[tuple[Path, Path | None]]:
    masks = {file.stem[:-5]: file for file in files if file.stem.lower().endswith(".mask")}
    views = [file for file in files if not file.stem.lower().endswith(".mask")]
    return [(image_path, masks.get(image_path.stem)) for image_path in views]


def _train_recognizer(views: list[_TrainingView], arguments: argparse.Namespace) -> Recognizer:
    method = arguments.method or "sift"
    recognizer = Recognizer(method, descriptor=arguments.descriptor, seed=arguments.seed)
    with progress_bar(arguments.progress, len(views), "learning", "view") as report_progress:
        for completed, (name, image_path, mask) in enumerate(views, 1):
            try:
                recognizer.add(name, image_path, mask, threads=arguments.threads)
            except ValueError as error:
                raise ValueError(
                    f"{image_path}: {str(error).removeprefix(f'{image_path}: ')}"
                ) from None
            if report_progress:
                report_progress(completed)
    return recognizer


def _format_detection(detection: Detection) -> str:
    box = " ".join(f"{edge:.0f}" for edge in detection.box)
    return f"{detection.name}  score {detection.score:.0f}  box {box}"


def _to_json_record(image: Path, detection: Detection) -> dict[str, Any]:
    fit = detection.fit
    return {
        "image": image,
        "name": detection.name,
        "view": detection.view,
        "score": detection.score,
        "box": detection.box,
        "outline": detection.outline.round(2),
        "kind": fit.kind,
        "model": None if fit.kind == "topological" else fit.model,
        "inliers": fit.inliers.sum(),
    }
