"""Principal component analysis of images: eigenfaces (Turk and Pentland 1991)."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arguments import Floats, Indices, as_integer, as_number, as_real_array, as_seed
from .._subspace_iteration import compute_sketch_size, sketch_rows
from ._labels import encode_labels

# Up to this many samples or pixels, the exact decomposition is as fast as the randomized one.
_MAX_EXACT_SIZE = 600
# Sums of squares of larger values could overflow.
_MAX_VALUE = 1e100
_MAX_STEPS = 10_000
# A block of 1 MB stays in the cache between two passes. Each block reads all the modes, so it has
# at least as many rows as they typically do.
_BLOCK_VALUES, _MIN_BLOCK_ROWS = 1 << 17, 32


@dataclass(frozen=True)
class Identity:
    """The training sample nearest to an image. False, with `label` None, if it is too far.

    `index` is that sample's index in the training set. `distance` is to that sample within the
    eigenspace and `residual` is from the image to the eigenspace, both in the samples' unit.
    """

    label: Hashable | None
    index: int | None
    distance: float
    residual: float

    def __bool__(self) -> bool:
        return self.index is not None


@dataclass(frozen=True, eq=False, repr=False)
class Eigenspace:
    """The principal components (modes) of a set of images, or of any arrays of one shape.

    Make one with `Eigenspace.fit`. Values keep their unit: give every later sample on the scale of
    the training set.

    Attributes:
        mean: the mean sample.
        modes: `(K, *shape)`, orthonormal, by decreasing variance.
        deviations: `(K,)`, the standard deviation of the training set along each mode.
        explained: `(K,)`, the fraction of the variance along each mode.
        coefficients: `(N, K)`, the training samples' coordinates.
        labels: one label per training sample.

    >>> import numpy as np
    >>> ramp = np.linspace(0, 1, 16).reshape(4, 4)
    >>> images = [a * ramp + b * ramp.T for a, b in [(1, 0), (0, 1), (2, 2), (3, 1)]]
    >>> space = Eigenspace.fit(images, labels=["a", "b", "c", "d"])
    >>> space
    Eigenspace(2 modes of shape (4, 4), 100.0% of the variance of 4 samples)
    >>> np.allclose(space.reconstruct(space.project(images[2])), images[2])
    True
    >>> space.identify(images[2] + 0.01).label
    'c'
    """

    mean: Floats
    modes: Floats
    deviations: Floats
    explained: Floats
    coefficients: Floats
    labels: list[Hashable]
    _residual_variance: float  # Per pixel.
    _identity_metric: Floats

    @classmethod
    def fit(
        cls,
        images: ArrayLike,
        components: int = 20,
        *,
        labels: Iterable[Hashable] | None = None,
        seed: int = 0,
        progress: bool = False,
    ) -> Eigenspace:
        """Computes the leading modes of `images`, `(N, *shape)` of any real dtype.

        There are fewer than `components` if the samples span fewer dimensions. `labels` name the
        samples for `identify`; by default they are numbered. Above 600 samples and pixels the
        modes come from randomized subspace iteration (Halko et al. 2011), which `seed` fixes and
        `progress` shows.
        """
        samples = as_real_array("images", images)
        components, seed = as_integer("components", components, 1), as_seed(seed)
        if samples.ndim < 2 or not samples.size:
            raise ValueError(f"images must have shape (N, ...) and not be empty: {samples.shape}")
        count, shape = len(samples), samples.shape[1:]
        names, class_indices = encode_labels(range(count) if labels is None else labels, count)
        rows = samples.astype(np.float64, order="C").reshape(count, -1)
        _check_values("images", samples)
        mean = rows.mean(axis=0)
        rows -= mean
        total_scatter = float(np.vdot(rows, rows))
        # Centering identical samples leaves rounding error, which must not become a mode.
        rounding_error = 1e-28 * count * float(mean @ mean)
        min_eigenvalue = 1e-13 * total_scatter + rounding_error
        modes, eigenvalues = _compute_principal_components(
            rows, total_scatter, components, min_eigenvalue, seed, progress
        )
        coefficients = rows @ modes.T
        degrees_of_freedom = max(count - 1, 1)
        return cls(
            mean.reshape(shape),
            modes.reshape(len(modes), *shape),
            np.sqrt(eigenvalues / degrees_of_freedom),
            eigenvalues / (total_scatter or 1.0),
            coefficients,
            [names[class_index] for class_index in class_indices],
            max(total_scatter - eigenvalues.sum(), 1e-12 * total_scatter)
            / (degrees_of_freedom * mean.size),
            _compute_within_class_whitening(coefficients, class_indices),
        )

    def project(self, images: ArrayLike) -> Floats:
        """The coordinates `(K,)` of one sample, or `(..., K)` of a stack of them."""
        samples = self._as_samples("images", images)
        rows, mean = samples.reshape(-1, self.mean.size), self.mean.ravel()
        coefficients = np.empty((len(rows), len(self.modes)))
        for block in _split_rows(*rows.shape):
            np.matmul(rows[block] - mean, self._basis.T, out=coefficients[block])
        return coefficients.reshape(*samples.shape[: -self.mean.ndim], len(self.modes))

    def reconstruct(self, coefficients: ArrayLike) -> Floats:
        """The sample at coordinates `(K,)`, or a stack of them for `(..., K)`."""
        weights = as_real_array("coefficients", coefficients)
        if weights.shape[-1:] != (len(self.modes),):
            raise ValueError(
                f"coefficients must have shape (..., {len(self.modes)}), not {weights.shape}"
            )
        _check_values("coefficients", weights)
        shape = weights.shape[:-1]
        weights = weights.reshape(math.prod(shape), len(self.modes))
        rows = np.empty((len(weights), self.mean.size))
        for block in _split_rows(*rows.shape):
            np.matmul(weights[block], self._basis, out=rows[block])
            rows[block] += self.mean.ravel()
        return rows.reshape(shape + self.mean.shape)

    def morph(self, first: ArrayLike, second: ArrayLike, steps: int = 7) -> Floats:
        """`(steps, *shape)`: samples on the line from `first` to `second` in the eigenspace."""
        start = self._center_single_sample("first", first) @ self._basis.T
        end = self._center_single_sample("second", second) @ self._basis.T
        return self.reconstruct(np.linspace(start, end, as_integer("steps", steps, 2, _MAX_STEPS)))

    def identify(self, image: ArrayLike, *, max_distance: float = math.inf) -> Identity:
        """The nearest training sample and its label.

        The metric is whitened by the within-class scatter, which discounts lighting and expression.
        The result is false if `hypot(distance, residual)` exceeds `max_distance`.
        """
        max_distance = as_number("max_distance", max_distance, 0)
        centered = self._center_single_sample("image", image)
        coordinates = self._basis @ centered
        offsets = self.coefficients - coordinates
        index = int(np.square(offsets @ self._identity_metric).sum(axis=1).argmin())
        distance = float(np.linalg.norm(offsets[index]))
        residual = math.sqrt(max(float(centered @ centered - coordinates @ coordinates), 0.0))
        if math.hypot(distance, residual) > max_distance:
            return Identity(None, None, distance, residual)
        return Identity(self.labels[index], index, distance, residual)

    def complete(self, sample: ArrayLike, known: ArrayLike | None = None) -> Floats:
        """Fills in unknown entries by the MAP estimate under probabilistic PCA.

        Entries are unknown where they are NaN or masked, or where `known`, a mask that broadcasts
        to the sample's shape, is false. Known entries come back unchanged. To get a face's depth
        from its image, fit on `(2, H, W)` stacks of image and depth, and leave the depth NaN.
        """
        values = as_real_array("sample", sample).astype(np.float64)
        if values.shape != self.mean.shape:
            raise ValueError(f"sample must have shape {self.mean.shape}, not {values.shape}")
        is_known = np.isfinite(values)
        _check_values("sample", values[is_known])
        if known is not None:
            mask = as_real_array("known", known) != 0
            try:
                is_known &= mask
            except ValueError:
                raise ValueError(
                    f"known has shape {mask.shape}, which does not broadcast to {values.shape}"
                ) from None
        known_basis = self._basis[:, is_known.ravel()]
        prior = np.diag(self._residual_variance / self.deviations**2)
        coordinates = np.linalg.solve(
            known_basis @ known_basis.T + prior, known_basis @ (values - self.mean)[is_known]
        )
        return np.where(is_known, values, self.reconstruct(coordinates))

    def __repr__(self) -> str:
        return (
            f"Eigenspace({len(self.modes)} modes of shape {self.mean.shape}, "
            f"{self.explained.sum():.1%} of the variance of {len(self.labels)} samples)"
        )

    @property
    def _basis(self) -> Floats:
        return self.modes.reshape(len(self.modes), self.mean.size)

    def _as_samples(self, name: str, images: ArrayLike) -> NDArray[Any]:
        samples, shape = as_real_array(name, images), self.mean.shape
        if samples.shape[-len(shape) :] != shape:
            raise ValueError(
                f"{name} must have the training samples' shape {shape}, not {samples.shape}"
            )
        _check_values(name, samples, "; `complete` fills in unknown entries")
        return samples

    def _center_single_sample(self, name: str, image: ArrayLike) -> Floats:
        sample = self._as_samples(name, image)
        if sample.ndim > self.mean.ndim:
            raise ValueError(f"{name} must be one sample of shape {self.mean.shape}, not a stack")
        return (sample - self.mean).ravel()


def _split_rows(row_count: int, column_count: int) -> Iterator[slice]:
    step = max(_MIN_BLOCK_ROWS, _BLOCK_VALUES // column_count)
    return (slice(start, start + step) for start in range(0, row_count, step))


def _check_values(name: str, values: NDArray[Any], hint: str = "") -> None:
    if values.dtype.kind != "f" or not values.size:
        return
    if not -_MAX_VALUE < float(values.min()) <= float(values.max()) < _MAX_VALUE:
        raise ValueError(f"{name} must be finite, and under {_MAX_VALUE:g}{hint}")


def _compute_principal_components(
    rows: Floats,
    total_scatter: float,
    component_count: int,
    min_eigenvalue: float,
    seed: int,
    progress: bool,
) -> tuple[Floats, Floats]:
    """The leading right singular vectors, and their eigenvalues above `min_eigenvalue`."""
    if min(rows.shape) > max(_MAX_EXACT_SIZE, 4 * compute_sketch_size(component_count)):
        rows = sketch_rows(rows, total_scatter, component_count, seed, progress)
    is_wide = len(rows) < rows.shape[1]
    eigenvalues, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = np.flatnonzero(eigenvalues > min_eigenvalue)[::-1][:component_count]
    eigenvalues, modes = eigenvalues[kept], vectors[:, kept].T
    if is_wide:
        modes = modes @ rows / np.sqrt(eigenvalues)[:, None]
    # LAPACK builds differ in the signs that they return.
    peaks = np.take_along_axis(modes, np.abs(modes).argmax(axis=1)[:, None], axis=1)
    return np.ascontiguousarray(modes * np.sign(peaks)), eigenvalues


def _compute_within_class_whitening(coefficients: Floats, class_indices: Indices) -> Floats:
    """Within-class covariance normalization, with 20% shrinkage toward the identity."""
    sizes = np.bincount(class_indices)
    sums = np.zeros((len(sizes), coefficients.shape[1]))
    np.add.at(sums, class_indices, coefficients)
    offsets = coefficients - (sums / sizes[:, None])[class_indices]
    if not offsets.any():
        return np.eye(coefficients.shape[1])
    scatter, axes = np.linalg.eigh(offsets.T @ offsets)
    return axes / np.sqrt(scatter / scatter.mean() + 0.25)
