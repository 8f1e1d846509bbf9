"""The call into the core's estimation, and its result as a `Fit`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._arguments import Floats, as_matrix
from .._core import estimators as core
from .._progress import progress_bar
from .camera import Camera
from .options import Settings
from .result import Fit


@dataclass(frozen=True)
class ModelDescription:
    """What results and messages say about a model."""

    kind: str
    argument_names: tuple[str, ...]
    sample_size: int
    shape: tuple[int, ...]
    # Completes "The points do not determine a model: they ...".
    degeneracy: str
    # Completes "The points do not determine the focal length: ...".
    focal_degeneracy: str = "they are all at about one depth, as on a plane that faces the camera"


class Problem(NamedTuple):
    """An estimator's checked positional arguments."""

    description: ModelDescription
    spec: core.ModelSpec
    point_sets: tuple[Floats, ...]
    # None for a view whose camera is estimated.
    cameras: tuple[Camera | None, ...] = ()
    # (width, height), if the focal length is estimated.
    image_size: tuple[float, float] | None = None


class InitialModel(NamedTuple):
    """The core reads these by attribute."""

    matrix: Floats
    pose: Floats | None = None
    focal_length: float | None = None
    radial_distortion: float | None = None


def as_initial_model(
    description: ModelDescription, initial: Any, cameras: tuple[Camera | None, ...] = ()
) -> InitialModel | None:
    """The option `initial`, which is None, a model or a `Fit`."""
    shapes, pose = [description.shape], None
    intrinsics: tuple[float | None, float | None] = None, None
    if isinstance(initial, Fit):
        if initial and initial.poses and description.kind == "essential":
            pose = np.column_stack(initial.poses[0])
        if initial.has_metric_scale is False:  # A homogeneous matrix whose inverse scale is zero.
            pose = np.vstack([initial.model, np.zeros(4)])
        if initial.cameras and None in cameras:
            intrinsics = _get_intrinsics(initial.cameras[0 if cameras[0] is None else -1])
        is_fundamental = initial and description.kind == "fundamental"
        if is_fundamental and initial.F is None:
            raise ValueError(f"initial must be an epipolar Fit, not one of kind {initial.kind!r}")
        initial = initial.F if is_fundamental else initial.model
    if initial is None:
        return None
    if description.kind == "essential":
        shapes.append((3, 4))
    return InitialModel(np.atleast_2d(as_matrix("initial", initial, *shapes)), pose, *intrinsics)


def _get_intrinsics(camera: Camera) -> tuple[float, float | None]:
    """The focal length and `k1`: the parameters of a camera that are ever estimated."""
    distortion = camera.distortion if camera.model == "pinhole" else None
    return camera.K[0, 0], None if distortion is None else distortion[0]


def check_options(
    problem: Problem, options: Mapping[str, Any]
) -> tuple[tuple[Floats, ...], Settings, InitialModel | None]:
    """The core's arguments after the model: point sets, settings and initial model."""
    description, settings = problem.description, Settings(options)
    point_sets = settings.gather_point_sets(description.argument_names, problem.point_sets)
    if settings.initial is None:
        return point_sets, settings, None
    return point_sets, settings, as_initial_model(description, settings.initial, problem.cameras)


def estimate_model(
    problem: Problem,
    options: Mapping[str, Any],
    covariance: bool = False,
    selects_model: bool = False,
) -> Fit:
    point_sets, settings, initial = check_options(problem, options)
    estimate = run_with_progress(
        problem.description,
        settings,
        settings.max_iterations,
        lambda: core.estimate_model(
            problem.spec, point_sets, settings, initial, covariance, selects_model
        ),
    )
    return make_problem_fit(problem, settings, estimate)


def run_with_progress[T](
    description: ModelDescription, settings: Settings, total: int | None, call: Callable[[], T]
) -> T:
    """Calls the core, with a progress bar of its samples if the caller asked for one."""
    if not settings.progress:
        return call()
    with progress_bar(True, total, description.kind, " samples") as settings.report:
        return call()


def make_problem_fit(problem: Problem, settings: Settings, estimate: core.Estimate) -> Fit:
    """`make_fit`, with the cameras that were given or estimated."""
    fit = make_fit(problem.description, settings, estimate)
    estimated = None
    if problem.image_size and (focal := estimate.focal_length):
        center_x, center_y = ((side - 1) / 2 for side in problem.image_size)
        K = np.array([[focal, 0, center_x], [0, focal, center_y], [0, 0, 1]])
        k1 = estimate.radial_distortion
        estimated = Camera(K, None if k1 is None else [k1, 0, 0, 0])
    cameras = tuple(camera for given in problem.cameras if (camera := given or estimated))
    fit.cameras = cameras if cameras and len(cameras) == len(problem.cameras) else None
    return fit


def make_fit(description: ModelDescription, settings: Settings, estimate: core.Estimate) -> Fit:
    status, model = estimate.status, estimate.model
    residuals, threshold = estimate.residuals, estimate.threshold
    return Fit(
        description.kind,
        status,
        model[0] if model is not None and len(description.shape) == 1 else model,
        residuals,
        residuals <= threshold,
        threshold,
        estimate.iterations,
        estimate.confidence,
        estimate.log10_false_alarms,
        _explain_result(description, settings, estimate),
        settings.pairs,
        tuple(estimate.poses),
        None,
        estimate.covariance,
        estimate.configuration,
        estimate.parallax_degrees,
        estimate.has_metric_scale,
    )


def _explain_result(
    description: ModelDescription, settings: Settings, estimate: core.Estimate
) -> str | None:
    if estimate.status != "ok":
        return _explain_failure(description, settings, estimate)
    if estimate.is_focal_length_undetermined:
        return "A motion along the optical axis determines the pose, but not the focal length."
    return None


def _explain_failure(
    description: ModelDescription, settings: Settings, estimate: core.Estimate
) -> str:
    inlier_count, usable_count = estimate.inlier_count, estimate.usable_count
    if estimate.is_focal_length_undetermined:
        return f"The points do not determine the focal length: {description.focal_degeneracy}."
    if estimate.is_scale_undetermined:
        return (
            "The points determine neither the length nor the direction of the translation, "
            "as when a stereo rig stays near the line through its cameras."
        )
    if estimate.status == "degenerate":
        return f"The points do not determine a model: they {description.degeneracy}."
    if estimate.status == "too_few":
        return _explain_too_few(description, settings, estimate)
    if settings.keep_initial and isinstance(settings.initial, Fit) and not settings.initial:
        return "initial is a Fit with no model, and keep_initial allows no search."
    if inlier_count == 0:
        reason = "No sample gave a model with any inliers"
    elif inlier_count < settings.min_inliers:
        reason = (
            f"The best model has {inlier_count} inliers, under min_inliers={settings.min_inliers}"
        )
    else:
        reason = (
            f"The best model has {inlier_count} inliers of {usable_count} data points, "
            f"which chance can explain: log10_false_alarms is {estimate.log10_false_alarms:.1f}"
        )
        if 10 * inlier_count > usable_count > 100:
            reason += ", since clustered points count as one"
    if estimate.confidence < settings.confidence and not settings.keep_initial:
        limit = "max_iterations" if settings.time_limit is None else "max_iterations or time_limit"
        reason += f"; the search stopped after {estimate.iterations:,} iterations (see {limit})"
    return f"{reason}."


def _explain_too_few(
    description: ModelDescription, settings: Settings, estimate: core.Estimate
) -> str:
    size, count = description.sample_size, estimate.usable_count
    noun = "points" if len(description.argument_names) == 1 else "correspondences"
    if settings.sample_from is not None and count < min(size, len(estimate.residuals)):
        return (
            f"{description.kind} needs at least {size} finite {noun} in sample_from; got {count}."
        )
    if settings.max_false_alarms == np.inf:
        return f"{description.kind} needs at least {size} finite {noun}; got {count}."
    return (
        f"{description.kind} needs at least {size + 1} finite {noun} "
        f"(sample size {size}, plus 1 for validation); got {count}."
    )
