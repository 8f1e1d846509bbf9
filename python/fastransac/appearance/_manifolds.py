"""Parametric eigenspaces (Murase and Nayar 1995): object identity and pose."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_integer, as_number, as_real_array
from .._images import ImageLike
from .._progress import progress_bar
from ._eigenspace import Eigenspace
from ._labels import encode_labels
from ._normalize import extract_normalized_patch
from ._pose_spline import PoseSpline

# Degrees between the tabulated poses of a curve and of a surface.
_TABLE_STEP = {1: 2.0, 2: 5.0}
# The spline's cost grows with the cube of an object's views.
_MAX_POSES = 2000
# The distance by which noise and resampling alone displace a patch.
_MIN_REJECTION_DISTANCE = 0.06
# Where appearance changes abruptly, as on a box seen along a face, a view is farther off the spline
# than its neighbors' spacing suggests. Leaving out a view doubles the spacing, and about doubles
# that error; the limit is this fraction of the largest such error, plus a margin. All three values
# were chosen on COIL-20, by the rejection table of `benches/suites/appearance.py`.
_LEAVE_ONE_OUT_FRACTION, _LEAVE_ONE_OUT_MARGIN = 0.55, 0.04
# A match that needs that limit must be this much nearer than the second object (cf. Lowe 2004).
_MAX_DISTANCE_RATIO = 0.8


@dataclass(frozen=True)
class Recognition:
    """An object and its pose. False, with `label` and `degrees` None, for an unknown image.

    `degrees` is an azimuth from 0 to 360, or `(azimuth, elevation)`. `distance` is between patches
    of unit norm, so from 0 to about 1.4; it is infinite for a blank image. `reason` says why an
    image was rejected, and is None otherwise.
    """

    label: Hashable | None
    degrees: float | tuple[float, float] | None
    distance: float
    reason: str | None = None

    def __bool__(self) -> bool:
        return self.degrees is not None


class _Manifold:
    """One object's patches as a function of pose."""

    def __init__(self, poses: Floats, patches: Floats, space: Eigenspace) -> None:
        knots, knot_indices = np.unique(poses, axis=0, return_inverse=True)
        if len(knots) > _MAX_POSES:
            raise ValueError(f"an object may have {_MAX_POSES} poses, not {len(knots)}")
        knot_indices = knot_indices.ravel()
        # Views of one pose, as under several lights, are averaged.
        means = np.zeros((len(knots), *patches.shape[1:]))
        np.add.at(means, knot_indices, patches)
        means /= np.bincount(knot_indices)[:, None, None]
        self.spline = PoseSpline(knots)
        self.views = means.reshape(len(knots), -1)
        self.gram = self.views @ self.views.T
        self.step = _TABLE_STEP[poses.shape[1]]
        self.poses = self.spline.make_grid(self.step)
        self.table = self.spline.compute_weights(self.poses) @ space.project(means)

        # A correct view is up to about half the distance between neighboring views off the spline.
        squared_norms = np.diag(self.gram)
        squared = (
            squared_norms[:, None]
            + squared_norms
            - 2 * self.gram
            + np.diag(np.full(len(knots), 9.0))
        )
        max_neighbor_distance = (
            np.sqrt(squared.min(axis=1).clip(0).max()) if len(knots) > 1 else 0.0
        )
        max_deviation = np.linalg.norm(patches - means[knot_indices], axis=(1, 2)).max()
        errors = self.spline.compute_leave_one_out_weights()
        max_error = np.sqrt(((errors @ self.gram) * errors).sum(axis=1).max(initial=0))
        limits = (
            0.5 * max_neighbor_distance + _MIN_REJECTION_DISTANCE,
            # The end of an open arc is extrapolated, with an error that has no bound.
            min(
                _LEAVE_ONE_OUT_FRACTION * max_error + _LEAVE_ONE_OUT_MARGIN,
                1.2 * max_neighbor_distance + _MIN_REJECTION_DISTANCE,
            ),
        )
        self.rejection_distance, self.extended_rejection_distance = np.hypot(
            limits, 1.5 * max_deviation
        ).tolist()

    def compute_max_distance(self, second_distance: float) -> float:
        """The default limit, for an image at `second_distance` from the second nearest object."""
        extended = min(self.extended_rejection_distance, _MAX_DISTANCE_RATIO * second_distance)
        return max(self.rejection_distance, extended)

    def find_nearest_pose(self, patch: Floats, pose: Floats) -> tuple[float, Floats]:
        """The distance and pose of the point nearest to `patch`, searched for around `pose`."""
        products = self.views @ patch
        ticks = np.linspace(-1, 1, 17 if len(pose) == 1 else 9)
        offsets = np.stack(np.meshgrid(*[ticks] * len(pose)), axis=-1).reshape(-1, len(pose))
        for span in 2 * self.step * (ticks[1] - ticks[0]) ** np.arange(1 + len(pose)):
            poses = self.spline.clip_poses(pose + span * offsets)
            weights = self.spline.compute_weights(poses)
            squared = 1 + ((weights @ self.gram - 2 * products) * weights).sum(axis=1)
            pose = poses[squared.argmin()]
        return float(np.sqrt(max(squared.min(), 0))), pose


class Manifolds:
    """Recognizes an object and its pose from its global appearance. Make one with `Manifolds.fit`.

    Each image shows one whole object, on a plain background, as a cut-out or with a mask. Its
    position, size and brightness do not matter.

    Attributes:
        eigenspace: the `Eigenspace` of all normalized views.
        labels: the objects' labels.

    >>> import numpy as np
    >>> y, x = np.mgrid[-20:21, -20:21]
    >>> def dial(degrees):
    ...     a = np.radians(degrees)
    ...     return (np.hypot(x, y) < 16) * (0.6 + (x * np.cos(a) + y * np.sin(a)) / 50)
    >>> angles = range(0, 360, 30)
    >>> manifolds = Manifolds.fit([dial(a) for a in angles], ["dial"] * 12, angles)
    >>> found = manifolds.recognize(dial(100))
    >>> found.label, round(found.degrees)
    ('dial', 100)
    """

    def __init__(
        self, eigenspace: Eigenspace, labels: list[Hashable], manifolds: list[_Manifold]
    ) -> None:
        self.eigenspace, self.labels, self._manifolds = eigenspace, labels, manifolds
        self._table = np.concatenate([each.table for each in manifolds], dtype=np.float32)
        self._half_squared_norms = np.square(self._table).sum(axis=1) / 2
        self._starts = np.cumsum([0] + [len(each.table) for each in manifolds])

    @classmethod
    def fit(
        cls,
        images: Iterable[ImageLike],
        labels: Iterable[Hashable],
        degrees: ArrayLike,
        *,
        masks: Iterable[ImageLike | None] | None = None,
        components: int = 30,
        size: int = 32,
        progress: bool = False,
    ) -> Manifolds:
        """Learns objects from `N` views of any sizes.

        Args:
            images: the views.
            labels: the object in each view.
            degrees: `(N,)` azimuths, or `(N, 2)` azimuths and elevations, at any spacing.
            masks: the object's pixels in each view; then give `recognize` a mask too.
            components: the dimension of the eigenspace.
            size: the side of the normalized patches, in pixels.
            progress: whether to show a progress bar.
        """
        if isinstance(images, str) or not isinstance(images, Iterable):
            raise TypeError(f"images must be a sequence of images, not {type(images).__name__}")
        views = list(images)
        names, class_indices = encode_labels(labels, len(views))
        poses = _as_poses(degrees, len(views))
        size = as_integer("size", size, 4, 256)
        view_masks = [None] * len(views) if masks is None else list(masks)
        if len(view_masks) != len(views):
            raise ValueError(f"masks has {len(view_masks)} entries for {len(views)} images")
        patches = np.empty((len(views), size, size))
        with progress_bar(progress, len(views), "normalizing", "view") as report_progress:
            for index, (view, view_mask) in enumerate(zip(views, view_masks, strict=True)):
                patch = extract_normalized_patch(f"images[{index}]", view, view_mask, size)
                if patch is None:
                    raise ValueError(f"images[{index}] shows no object: it or its mask is blank")
                patches[index] = patch
                if report_progress:
                    report_progress(index + 1)
        space = Eigenspace.fit(patches, components)
        selections = [class_indices == class_index for class_index in range(len(names))]
        return cls(
            space,
            names,
            [_Manifold(poses[selection], patches[selection], space) for selection in selections],
        )

    def recognize(
        self, image: ImageLike, mask: ImageLike | None = None, *, max_distance: float | None = None
    ) -> Recognition:
        """The nearest manifold's label and the pose of its nearest point.

        An image farther than `max_distance` is unknown. By default each object has its own limit,
        from how well its views predict each other; `math.inf` always names an object.
        """
        if max_distance is not None:
            max_distance = as_number("max_distance", max_distance, 0)
        patch = extract_normalized_patch("image", image, mask, len(self.eigenspace.mean))
        if patch is None:
            return Recognition(None, None, np.inf, "the image or its mask is blank")
        coordinates = self.eigenspace.project(patch).astype(np.float32)
        costs = self._half_squared_norms - self._table @ coordinates
        # Shortlists two objects in the eigenspace, then reranks them by full patch distance.
        candidates = []
        for index in np.argsort(np.minimum.reduceat(costs, self._starts[:-1]), kind="stable")[:2]:
            manifold = self._manifolds[index]
            start = manifold.poses[costs[self._starts[index] : self._starts[index + 1]].argmin()]
            candidates.append((*manifold.find_nearest_pose(patch.ravel(), start), index))
        (distance, pose, index), *others = sorted(candidates, key=lambda candidate: candidate[0])
        if max_distance is None:
            second_distance = others[0][0] if others else np.inf
            max_distance = self._manifolds[index].compute_max_distance(second_distance)
        if distance > max_distance:
            reason = (
                f"the nearest object, {self.labels[index]!r}, is at distance {distance:.3g}, which "
                f"exceeds max_distance={max_distance:.3g}"
            )
            return Recognition(None, None, distance, reason)
        degrees = float(pose[0]) if len(pose) == 1 else (float(pose[0]), float(pose[1]))
        return Recognition(self.labels[index], degrees, distance)

    def trace(self, label: Hashable, degrees: ArrayLike) -> Floats:
        """`(M, K)`: the points of an object's manifold at poses `(M,)` or `(M, 2)`.

        `eigenspace.reconstruct` turns them into images of the object.
        """
        manifold = self._get_manifold(label)
        poses = _as_poses(degrees, None)
        if poses.shape[1] != manifold.poses.shape[1]:
            raise ValueError("degrees must have as many columns as in training")
        views = manifold.views.reshape(-1, *self.eigenspace.mean.shape)
        return manifold.spline.compute_weights(poses) @ self.eigenspace.project(views)

    def poses(self, label: Hashable) -> Floats:
        """`(N, 1)` or `(N, 2)`: the distinct poses that an object was trained on."""
        return self._get_manifold(label).spline.knots.copy()

    def _get_manifold(self, label: Hashable) -> _Manifold:
        if label not in self.labels:
            raise ValueError(f"label {label!r} is not among the objects")
        return self._manifolds[self.labels.index(label)]

    def __repr__(self) -> str:
        return (
            f"Manifolds({len(self.labels)} objects, {len(self.eigenspace.labels)} views, "
            f"{len(self.eigenspace.modes)} dimensions)"
        )


def _as_poses(degrees: ArrayLike, count: int | None) -> Floats:
    values = as_real_array("degrees", degrees)
    poses = (values[:, None] if values.ndim == 1 else values).astype(np.float64)
    if poses.shape[1:] not in ((1,), (2,)) or count not in (None, len(poses)):
        rows = "N" if count is None else count
        raise ValueError(f"degrees must have shape ({rows},) or ({rows}, 2), not {values.shape}")
    if not np.isfinite(poses).all():
        raise ValueError("degrees must be finite")
    poses[:, 0] %= 360
    # Angles that differ by rounding alone would make the spline singular.
    poses = poses.round(2)
    poses[:, 0] %= 360
    return poses
