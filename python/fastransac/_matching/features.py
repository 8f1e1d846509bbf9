"""The keypoints and descriptors of one image."""

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import Floats, as_integer, as_points, as_real_array
from .descriptors import Descriptors, as_descriptors, describe_kind
from .rows import Selection, as_array_with_shape, as_row_index


class Features:
    """The keypoints and descriptors of one image, from `extract` or from any other extractor.

    Attributes:
        points: `(N, 2)` float64 pixels, `(x, y)`.
        descriptors: `(N, D)` float32, float64 or uint8. Bools are packed into bytes.
        frames: `(N, 2, 2)` float64 maps from the unit patch to the image, or None.
        responses: `(N,)` float64 detector responses, or None.
        metric: "l2" (the default for floats), "cosine" or "hamming". Required for uint8.
        image_size: `(width, height)` in pixels, or None.

    Indexing by a mask, indices or a slice gives the `Features` of those rows.

    >>> features = Features([[3, 4], [5, 6]], np.eye(2, dtype="f4"), responses=[0.1, 0.9])
    >>> features[features.responses > 0.5]
    Features(1 point, 2 floats (l2))
    """

    points: Floats
    descriptors: Descriptors
    frames: Floats | None
    responses: Floats | None
    metric: str
    image_size: tuple[int, int] | None

    def __init__(
        self,
        points: ArrayLike,
        descriptors: ArrayLike,
        frames: ArrayLike | None = None,
        responses: ArrayLike | None = None,
        metric: str | None = None,
        *,
        image_size: tuple[int, int] | None = None,
    ) -> None:
        self.points = as_points("points", points)
        self.descriptors, self.metric = as_descriptors("descriptors", descriptors, metric)
        count = len(self.points)
        if len(self.descriptors) != count:
            raise ValueError(f"there are {count} points but {len(self.descriptors)} descriptors")
        self.frames = self.responses = self.image_size = None
        if frames is not None:
            self.frames = as_array_with_shape("frames", frames, (count, 2, 2), np.float64)
        if responses is not None:
            self.responses = as_array_with_shape("responses", responses, (count,), np.float64)
        if image_size is not None:
            if as_real_array("image_size", image_size).shape != (2,):
                raise ValueError(f"image_size must be (width, height), not {image_size!r}")
            width, height = image_size
            self.image_size = as_integer("image_size", width), as_integer("image_size", height)

    @property
    def nbytes(self) -> int:
        """The size of its arrays."""
        arrays = self.points, self.descriptors, self.frames, self.responses
        return sum(array.nbytes for array in arrays if array is not None)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, selection: Selection) -> Features:
        rows = as_row_index(selection)
        return Features(
            self.points[rows],
            self.descriptors[rows],
            None if self.frames is None else self.frames[rows],
            None if self.responses is None else self.responses[rows],
            self.metric,
            image_size=self.image_size,
        )

    # Otherwise NumPy would treat `Features` as an infinitely nested sequence.
    def __array__(self, *_: object, **__: object) -> Floats:
        raise TypeError("Features is not an array; pass its .points or its .descriptors")

    def __repr__(self) -> str:
        parts = [
            f"{len(self)} point{'s' * (len(self) != 1)}",
            describe_kind(self.descriptors, self.metric),
        ]
        if self.image_size is not None:
            parts.append("{}x{} image".format(*self.image_size))
        return f"Features({', '.join(parts)})"
