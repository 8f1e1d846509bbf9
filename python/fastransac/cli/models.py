"""Options, cameras and output formatting shared by the commands that fit a model."""

import argparse
from typing import Any

import numpy as np

from .. import _estimators
from .._estimators import Fit
from .._estimators.camera import Camera, CameraLike
from .result import CommandResult


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold", type=float, help="largest residual of an inlier (default: from the data)"
    )
    parser.add_argument(
        "--camera",
        type=_parse_camera,
        metavar="FX,FY,CX,CY",
        help="intrinsics in pixels, or F,CX,CY, or COLMAP's MODEL,PARAMS..., or rays",
    )
    parser.add_argument(
        "--camera2",
        type=_parse_camera,
        metavar="FX,FY,CX,CY",
        help="of the second view, if they differ",
    )


def _parse_camera(text: str) -> CameraLike:
    name, *params = text.replace(",", " ").split() or [""]
    if name == text == "rays":
        return "rays"
    if name[:1].isalpha():
        try:
            return Camera.from_colmap(name, [float(value) for value in params])
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
    try:
        *focal, cx, cy = map(float, text.split(","))
        fx, fy = focal * 2 if len(focal) == 1 else focal
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not FX,FY,CX,CY or F,CX,CY") from None
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def get_cameras(arguments: argparse.Namespace) -> list[CameraLike | None]:
    """The camera arguments of the chosen model's estimator."""
    model, camera1, camera2 = arguments.model, arguments.camera, arguments.camera2
    camera_count = {
        "essential": 2,
        "two_view": 2,
        "rotation": 2,
        "absolute_pose": 1,
        "point": 1,
    }.get(model, 0)
    if getattr(arguments, "image_size", None):
        cameras = [camera1, camera2][:camera_count]
        if model in ("two_view", "point") or all(camera is not None for camera in cameras):
            raise ValueError(
                "--image-size needs a view of absolute_pose, essential or rotation with no camera"
            )
    elif camera1 is None and (model in ("essential", "rotation", "point") or camera2 is not None):
        raise ValueError(
            f"{'--camera2' if camera2 is not None else model} needs --camera FX,FY,CX,CY"
        )
    for index, (option, camera) in enumerate([("--camera", camera1), ("--camera2", camera2)]):
        if camera is not None and index >= camera_count:
            raise ValueError(f"{model} does not use {option}")
    if camera2 is None and not getattr(arguments, "image_size", None):
        camera2 = camera1
    return [camera1, camera2][:camera_count]


def fit_model(arguments: argparse.Namespace, *data: Any, **options: Any) -> Fit:
    fit: Fit = getattr(_estimators, f"fit_{arguments.model}")(
        *data,
        threshold="auto" if arguments.threshold is None else arguments.threshold,
        seed=arguments.seed,
        threads=arguments.threads,
        **options,
    )
    return fit


def format_fit(name: str, fit: Fit, lines: list[str], data: dict[str, Any]) -> CommandResult:
    """Appends the description of `fit` to the command's `lines` and `data`."""
    data = {"estimator": name, "status": fit.status, "model": fit.model, **data}
    if not fit:
        text = "\n".join([*lines, f"no model ({fit.status}): {fit.reason}"])
        return CommandResult(False, text, {**data, "reason": fit.reason})
    details: dict[str, Any] = {} if fit.kind == name else {"kind": fit.kind}
    for suffix, (R, t) in zip(("", "_alternative"), fit.poses, strict=False):
        details |= {f"R{suffix}": R, f"t{suffix}": t}
    if fit.camera is not None:
        details["K"] = fit.camera.K
        if fit.camera.distortion is not None:
            details["distortion"] = fit.camera.distortion
    elif (
        name == "essential"
        and fit.cameras
        and not np.array_equal(fit.cameras[0].K, fit.cameras[1].K)
    ):
        details |= {"K1": fit.cameras[0].K, "K2": fit.cameras[1].K}
    if fit.reason:
        details["reason"] = fit.reason
    if fit.has_metric_scale is not None:
        details["scale"] = "metric" if fit.has_metric_scale else "undetermined"
    inlier_count = int(fit.inliers.sum())
    lines = [
        *lines,
        f"{name}: {inlier_count} inliers of {len(fit.inliers)}, threshold {fit.threshold:.3g}",
    ]
    for key, value in {**details, "model": fit.model}.items():
        lines.append(
            f"{key}: {value}" if isinstance(value, str) else f"{key}:\n{_format_matrix(value)}"
        )
    data |= details | {
        "inlier_count": inlier_count,
        "inliers": fit.inliers,
        "threshold": fit.threshold,
        "iterations": fit.iterations,
        "confidence": fit.confidence,
        "log10_false_alarms": fit.log10_false_alarms,
    }
    return CommandResult(True, "\n".join(lines), data)


def _format_matrix(values: Any) -> str:
    # Ten significant digits resolve millimetres in map coordinates.
    return "\n".join("".join(f"{v:>18.10g}" for v in row) for row in np.atleast_2d(values) + 0.0)
