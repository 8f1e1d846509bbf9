"""Which known objects an image shows, and where."""

from dataclasses import asdict

import numpy as np

from .._arguments import as_choice, as_flag, as_integer, as_positive, as_seed, as_threads
from .._core import recognition as core
from .._features.extraction import resolve_descriptor
from .._images import ImageLike
from .._matching import Features, nearest
from .._pixels import add_channel_axis
from .._progress import progress_bar
from .._storage import (
    FileSnapshot,
    FileState,
    PathLike,
    SaveHistory,
    make_conflict_error,
    open_writer,
    read_file,
)
from .aggregation import Instance, ViewDetection, aggregate_detections
from .cutout_search import CutoutSearch
from .detection import VERIFIERS, Detection, verify_instance
from .gallery import Gallery, ViewKey
from .lookalikes import is_lookalike
from .view_preparation import prepare_view
from .views import (
    Extractor,
    Scene,
    extract_scene_features,
    pack_keypoints,
    read_scene,
)

MIN_SCORE = 10.0
MAX_SIDE = 1600
# Each further iteration requires that the previous one detected a new instance.
_MAX_ITERATIONS = 50
_KIND = "recognizer"


class Recognizer:
    """Learns objects from a few images each, and finds them in new images.

    `len` and `in` count and test objects. Several threads may `find` at once, but not while another
    adds or removes.

    Args:
        method, descriptor: the local features, as for `extract`.
        seed: for the vocabulary and the geometric verification.

    >>> from skimage import data
    >>> recognizer = Recognizer()
    >>> recognizer.add("astronaut", data.astronaut()[::2, ::2])
    >>> scene = data.coffee()
    >>> recognizer.find(scene)
    []
    >>> scene[100:228, 300:428] = data.astronaut()[::4, ::4]
    >>> [(found.name, np.round(found.box, -1).tolist()) for found in recognizer.find(scene)]
    [('astronaut', [300.0, 100.0, 430.0, 230.0])]
    """

    def __init__(self, method: str = "sift", *, descriptor: str | None = None, seed: int = 0):
        self._extractor = Extractor(method, resolve_descriptor(method, descriptor))
        self._gallery = Gallery(as_seed(seed))
        self._history = SaveHistory()
        self._has_unsaved_removal = False

    @property
    def names(self) -> list[str]:
        """The objects, in the order of adding."""
        return list(self._gallery.views)

    def add(
        self,
        name: str,
        image: ImageLike,
        mask: ImageLike | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        """Adds one view of an object. A 3-D object needs a view every 30° to 45°.

        `mask` is non-zero on the object. Without it the object is what is not transparent, or else
        the foreground on a uniform background, or else the whole image. A flat or thin object,
        such as a logo or an icon, is learned by its edges, and found on any background that it
        contrasts with.

        Raises:
            ValueError: the view has too few features to be matched, and no outline.
        """
        if not isinstance(name, str):
            raise TypeError(f"name must be a string, not {type(name).__name__}")
        view = prepare_view(image, mask, self._extractor, as_threads(threads))
        self._gallery.add(str(name), view)

    def remove(self, name: str) -> None:
        """Removes an object with all its views; a KeyError if there is none of that name.

        The next `save` erases its name, pixels and descriptors from the file.
        """
        self._has_unsaved_removal |= name in self
        self._gallery.remove(name)

    def find(
        self,
        image: ImageLike,
        *,
        min_score: float = MIN_SCORE,
        verify: str = "auto",
        max_side: int = MAX_SIDE,
        threads: int | None = None,
        progress: bool = False,
    ) -> list[Detection]:
        """Every instance of every known object in `image`, best first; empty if there is none.

        Args:
            image: a path, a Pillow image or an array. Color helps, if the views have it too.
            min_score: the minimum `Detection.score`. Raise it to trade recall for precision.
            verify: "homography" for planar objects, "epipolar" for rigid ones, "topological" for
                any; "auto" takes the first of these that explains the matches.
            max_side: a larger image is downscaled to this many pixels. Objects need 50 after that.
            threads: the maximum number of threads. The result does not depend on it.
            progress: whether to show a progress bar, with one step for all textured objects and
                one for each cut-out.
        """
        min_score, verify = (
            as_positive("min_score", min_score),
            as_choice("verify", verify, VERIFIERS),
        )
        max_side, threads = as_integer("max_side", max_side, 16), as_threads(threads)
        progress, scene = as_flag("progress", progress), read_scene(image, max_side)
        if not self._gallery.views or min(scene.pixels.shape[:2]) < 16:
            return []
        cutout_views = self._gallery.get_cutout_views()
        with progress_bar(progress, 1 + len(cutout_views), "searching", "step") as report_progress:
            instances = self._search_instances(scene, min_score, threads)
            cutout_search = CutoutSearch(scene, min_score, threads)
            for completed, (key, view) in enumerate(cutout_views.items(), 1):
                if report_progress:
                    report_progress(completed)
                cutout_search.search_view(key, view)
            if report_progress:
                report_progress(1 + len(cutout_views))
        cutout_instances = cutout_search.select_instances()
        detections = []
        for instance in instances + cutout_instances:
            views = self._gallery.views[instance.sides[0].name]
            view, is_textured = views[instance.sides[0].view], instance in instances
            if is_textured and cutout_search.overrules(instance, view):
                continue
            detection = verify_instance(instance, view, scene, verify, self._gallery.seed)
            # A known object in front explains a deviation from the view.
            is_compared = is_textured and not any(map(instance.encloses, instances))
            if detection is not None and not (
                is_compared and is_lookalike(detection, views, scene)
            ):
                detections.append(detection)
        return sorted(detections, key=lambda detection: -detection.score)

    def _search_instances(
        self, scene: Scene, min_score: float, threads: int | None
    ) -> list[Instance]:
        """Searches repeatedly, each time without the features of the instances detected so far.

        Further instances can then be nearest neighbors, and further objects reach the shortlist.
        """
        if not self._gallery.list_textured_keys():
            return []
        features = extract_scene_features(scene, self._extractor, threads)
        view_detections: list[ViewDetection] = []
        instances: list[Instance] = []
        is_unexplained = np.ones(len(features), bool)
        searched_keys: set[ViewKey] = set()
        for _ in range(_MAX_ITERATIONS):
            if not is_unexplained.any():
                break
            shortlisted = self._gallery.shortlist_views(features[is_unexplained], threads)
            detected_keys = [(side.name, side.view) for each in instances for side in each.sides]
            keys = sorted(
                {*detected_keys, *(key for key in shortlisted if key not in searched_keys)}
            )
            if not keys:
                break
            searched_keys.update(keys)
            view_detections += self._detect_views(
                scene, features[is_unexplained], keys, min_score / 3, threads
            )
            previous_count, instances = (
                len(instances),
                aggregate_detections(view_detections, min_score),
            )
            if len(instances) <= previous_count:
                break
            for instance in instances:
                is_unexplained[is_unexplained] = ~instance.covers_points(
                    features.points[is_unexplained]
                )
        return instances

    def _detect_views(
        self,
        scene: Scene,
        features: Features,
        keys: list[ViewKey],
        min_score: float,
        threads: int | None,
    ) -> list[ViewDetection]:
        views = [self._gallery.views[name][view_index].features for name, view_index in keys]
        descriptors = np.concatenate([view.descriptors for view in views])
        nearest_indices = nearest(descriptors, features, 1, features.metric, threads=threads)[0][
            :, 0
        ]
        rows = np.hstack(
            [
                np.concatenate([*map(pack_keypoints, views)]),
                pack_keypoints(features)[nearest_indices],
            ]
        )
        matches = np.split(rows, np.cumsum([len(view) for view in views[:-1]], dtype=int))
        matched = list(zip(map(self._gallery.get_template, keys), matches, strict=True))
        results = core.detect_views(add_channel_axis(scene.pixels), matched, min_score, threads)
        return [ViewDetection(*(keys[each[0]] + each[1:])) for each in results]

    def save(self, path: PathLike, *, overwrite: bool | None = None) -> None:
        """Writes the recognizer. A crash or a full disk leaves the old file intact.

        Additions are appended to the file that it was opened from or saved to; a removal rewrites
        it. If another writer has saved to `path` since this recognizer was created or opened, a
        ValueError leaves both as they were.

        Args:
            overwrite: which unrelated file to replace. None: an empty file, or a recognizer that
                was saved before this one was created; True: any. With False, `path` must not exist.

        Raises:
            FileExistsError: `overwrite` does not allow replacing the file.
        """
        with open_writer(path, _KIND, overwrite) as writer:
            state = self._history.classify_file(writer)
            if state in (FileState.DIVERGED, FileState.SUPERSEDED):
                raise make_conflict_error(writer.path, "recognizers cannot be merged")
            self._gallery.discard_removed_descriptors()
            metadata, arrays = self._gallery.get_state()
            writer.commit(
                {**metadata, "extractor": asdict(self._extractor)},
                arrays.items(),
                is_descendant=state is not FileState.REPLACEABLE,
                is_superset=state is FileState.UNCHANGED and not self._has_unsaved_removal,
                on_commit=self._record_snapshot,
            )

    def _record_snapshot(self, snapshot: FileSnapshot) -> None:
        self._history.record(snapshot)
        self._has_unsaved_removal = False

    @classmethod
    def open(cls, path: PathLike) -> Recognizer:
        """Reads a file that `save` wrote. It finds exactly what the saved recognizer did."""
        return read_file(path, _KIND, cls._from_snapshot)

    @classmethod
    def _from_snapshot(cls, snapshot: FileSnapshot) -> Recognizer:
        recognizer = cls(**snapshot.metadata["extractor"])
        arrays = {name: array.load() for name, array in snapshot.arrays.items()}
        recognizer._gallery = Gallery.from_state(snapshot.metadata, arrays)
        recognizer._record_snapshot(snapshot)
        return recognizer

    def __len__(self) -> int:
        return len(self._gallery.views)

    def __contains__(self, name: object) -> bool:
        return name in self._gallery.views

    def __repr__(self) -> str:
        views = sum(map(len, self._gallery.views.values()))
        return f"Recognizer({len(self)} objects, {views} views, {self._extractor.method!r})"
