"""Finds and reads masks as COLMAP's `mask_path` and `camera_mask_path` options do."""

import os
from pathlib import Path

import numpy as np

from .._arguments import Mask
from .metadata import read_bitmap

type OptionalPath = str | os.PathLike[str] | None


class Masks:
    """A directory with one mask per image, and a mask for all images. Each is optional."""

    def __init__(self, directory: OptionalPath, camera_mask_path: OptionalPath) -> None:
        self._directory = None if directory is None else Path(directory)
        # `Path("")` would be the working directory.
        if directory is not None and not os.path.isdir(directory):
            raise NotADirectoryError(f"masks: there is no directory {os.fspath(directory)!r}")
        self._camera_masks: dict[Path, Mask] = {}
        if camera_mask_path is not None:
            path = Path(camera_mask_path)
            if not path.is_file():
                raise FileNotFoundError(f"camera_mask: there is no file {path}")
            try:
                self._camera_masks[path] = _read_mask_file(path)
            except ValueError as error:
                raise ValueError(f"camera_mask: {error}") from None

    def is_mask_file(self, image_directory: Path, name: str) -> bool:
        """Whether the file `name` in `image_directory` is a mask and not an image."""
        relative_path = Path(name)
        ancestors = (relative_path, *relative_path.parents[:-1])
        mask_paths = [*self._camera_masks, *filter(None, [self._directory])]
        return any(
            path.samefile(image_directory / ancestor)
            for path in mask_paths
            for ancestor in ancestors
        )

    def read_mask(self, name: str, shape: tuple[int, ...]) -> Mask | None:
        """True where the image `name`, of shape `(H, W)`, may have keypoints."""
        masks = dict(self._camera_masks)
        if self._directory is not None:
            candidates = (
                self._directory / f"{name}.png",
                (self._directory / name).with_suffix(".png"),
            )
            path = next(filter(Path.is_file, candidates), None)
            if path is None:
                raise FileNotFoundError(f"there is no mask {candidates[0]}")
            masks[path] = _read_mask_file(path)
        for path, mask in masks.items():
            if mask.shape != shape:
                raise ValueError(
                    f"the mask {path} has shape {mask.shape}, but the image has {shape}"
                )
        return np.logical_and.reduce(list(masks.values())) if masks else None


def _read_mask_file(path: Path) -> Mask:
    return read_bitmap(path).to_array() != 0
