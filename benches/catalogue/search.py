"""Matching, vocabularies and indexes."""

import copy
from functools import cache
from pathlib import Path

import numpy as np

import fastransac as fr

from .case import Call, Sizes, case, cv2, faiss
from .inputs import DESCRIPTORS, POINT_COUNTS, make_descriptors, make_features, make_rng

IMAGES = Sizes("images", 4, 200)
FEATURES_PER_IMAGE = 200


def make_queries(count):
    """At most 500 queries, so that the work is linear in the size of the base set."""
    return make_descriptors(min(count, 500), 1)


@case("Features", DESCRIPTORS)
def _(count):
    instance = make_features(count)
    fields = ("points", "descriptors", "frames", "responses")
    return Call(fr.Features, {name: getattr(instance, name) for name in fields})


@case("Matches", POINT_COUNTS)
def _(count):
    values = make_rng().random(count)
    optional = {"distances": values, "scores": values, "confident": values > 0.5}
    return Call(fr.Matches, {"pairs": np.arange(2 * count).reshape(-1, 2)}, None, optional)


@case("nearest", DESCRIPTORS, "faiss")
def _(count):
    query, base = make_queries(count), make_descriptors(count)
    return Call(fr.nearest, {"query": query, "base": base}, lambda: faiss.knn(query, base, 2))


@case("match", DESCRIPTORS, "OpenCV")
def _(count):
    a, b = make_queries(count), make_descriptors(count)
    optional = {"mask": np.ones((len(a), len(b)), bool)}
    return Call(fr.match, {"a": a, "b": b}, lambda: cv2.BFMatcher().knnMatch(a, b, 2), optional)


@case("match_batch", Sizes("pairs", 2, 20), "faiss")
def _(count):
    sets = [make_descriptors(FEATURES_PER_IMAGE, seed) for seed in range(count + 1)]
    pairs = np.arange(count)[:, None] + [0, 1]
    return Call(
        fr.match_batch,
        {"descriptors": sets, "pairs": pairs},
        lambda: [faiss.knn(sets[a], sets[b], 2) for a, b in pairs],
    )


@case("match_guided", DESCRIPTORS)
def _(count):
    a, b = make_features(count)[:500], make_features(count, shift=5)
    fit = fr.fit_homography(a.points, b.points[:500], threshold=2)
    return Call(fr.match_guided, {"a": a, "b": b, "fit": fit})


@case("match_scores", DESCRIPTORS)
def _(count):
    return Call(fr.match_scores, {"matrix": make_queries(count) @ make_descriptors(count).T})


@case("kmeans", DESCRIPTORS, "faiss")
def _(count):
    values, k = make_descriptors(count), min(count // 10, 50)
    limits = {"min_points_per_centroid": 1, "max_points_per_centroid": count}
    return Call(
        fr.kmeans,
        {"descriptors": values, "k": k},
        lambda: faiss.Kmeans(128, k, niter=25, **limits).train(values),
    )


@cache
def make_vocabulary(count=4000):
    return fr.Vocabulary.train(make_descriptors(count))


@case("Vocabulary.train", DESCRIPTORS)
def _(count):
    return Call(fr.Vocabulary.train, {"descriptors": make_descriptors(count)})


@case("Vocabulary.quantize", DESCRIPTORS)
def _(count):
    return Call(make_vocabulary().quantize, {"descriptors": make_descriptors(count)})


@case("Vocabulary.from_orb_slam", Sizes("words", 8, 10_000))
def _(words):
    centre = " ".join(map(str, range(32)))
    parents = [0] * (words // 8) + [1 + word // 8 for word in range(words)]
    lines = [f"{parent} {int(parent > 0)} {centre} 1\n" for parent in parents]
    Path("words.txt").write_text("".join([f"{max(8, words // 8)} 2 0 0\n", *lines]))
    return Call(fr.Vocabulary.from_orb_slam, {"path": "words.txt"})


@cache
def make_index(images, first=0):
    instance = fr.Index(make_vocabulary())
    for index in range(first, first + images):
        instance.add(index, make_features(FEATURES_PER_IMAGE, index))
    return instance


def make_save_call(instance):
    """To a new file each time, since a second save would write only the changes."""

    def make_unsaved_copy():
        Path("saved").unlink(missing_ok=True)
        return copy.deepcopy(instance)

    return Call("save", {"path": "saved"}, setup=make_unsaved_copy)


def make_open_call(instance):
    make_save_call(instance).bind()()
    return Call(type(instance).open, {"path": "saved"})


case("Vocabulary.save", DESCRIPTORS)(lambda count: make_save_call(make_vocabulary(count)))
case("Vocabulary.open", DESCRIPTORS)(lambda count: make_open_call(make_vocabulary(count)))
case("Index", Sizes("call", 1))(lambda _: Call(fr.Index, {"vocabulary": make_vocabulary()}))
case("Index.save", IMAGES)(lambda images: make_save_call(make_index(images)))
case("Index.open", IMAGES)(lambda images: make_open_call(make_index(images)))


@case("Index.merge", IMAGES, method="merge")
@case("Index.remove", IMAGES, method="remove")
@case("Index.add", IMAGES, method="add")
def _(images, method):
    arguments = {
        "add": {"name": "new", "features": make_features(FEATURES_PER_IMAGE)},
        "remove": {"name": 1},
        "merge": {"other": make_index(4, first=images)},
    }
    return Call(method, arguments[method], setup=lambda: copy.deepcopy(make_index(images)))


@case("Index.add_batch", Sizes("images", 2, 20))
def _(count):
    items = [(index, make_features(FEATURES_PER_IMAGE, index)) for index in range(count)]
    return Call("add_batch", {"images": items}, setup=lambda: fr.Index(make_vocabulary()))


@case("Index.search", IMAGES)
def _(images):
    return Call(
        make_index(images).search,
        {"features": make_features(FEATURES_PER_IMAGE, 1, shift=5), "verify": 2},
    )


@case("Index.search_batch", IMAGES)
def _(images):
    batch = [make_descriptors(FEATURES_PER_IMAGE, seed) for seed in range(4)]
    return Call(make_index(images).search_batch, {"queries": batch})
