"""Manifolds and eigenfaces beside scikit-learn's PCA with the nearest training image."""

import numpy as np
from sklearn.decomposition import PCA

from fastransac.appearance import Eigenspace, Manifolds

from ..harness import measure_median_seconds, print_table

COMPONENTS = 20


def fit_pca_nearest_neighbor(training):
    """A function from an image to the index of its nearest training image."""
    pca = PCA(COMPONENTS, random_state=0)
    projected = pca.fit_transform(training.reshape(len(training), -1).astype(float))
    return lambda image: (
        np.square(projected - pca.transform(image.reshape(1, -1))).sum(axis=1).argmin()
    )


def make_synthetic_turntable():
    from skimage import transform

    y, x = np.mgrid[-32:32, -32:32] + 0.5
    patterns = np.random.default_rng(0).uniform(0.2, 1, (8, 6, 6))
    plates = [transform.resize(each, (64, 64)) * (np.hypot(x, y) < 28) for each in patterns]
    labels, degrees = np.mgrid[:8, :360:5].reshape(2, -1)
    images = [transform.rotate(plates[a], b) for a, b in zip(labels, degrees, strict=True)]
    return {"images": np.array(images), "labels": labels, "degrees": degrees}


def make_synthetic_faces():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    weights = np.hstack([rng.normal(size=(40, 12))[labels], rng.normal(0, 1.5, (400, 6))])
    return {"images": np.tensordot(weights, rng.normal(size=(18, 50, 40)), 1), "labels": labels}


def benchmark_turntable(images, labels, degrees):
    is_training = degrees % 20 == 0
    training, test_images = images[is_training], images[~is_training]
    truth = np.column_stack([labels, degrees])

    def fit_fastransac(**options):
        manifolds = Manifolds.fit(training, labels[is_training], degrees[is_training])

        def predict(image):
            result = manifolds.recognize(image, **options)
            return (result.label, result.degrees) if result else (-1, 0)

        return predict

    def fit_sklearn():
        nearest, training_truth = fit_pca_nearest_neighbor(training), truth[is_training]
        return lambda image: training_truth[nearest(image)]

    rows = []
    for name, train in (
        ("Manifolds", fit_fastransac),
        ("Manifolds, no rejection", lambda: fit_fastransac(max_distance=np.inf)),
        ("PCA, nearest view", fit_sklearn),
    ):
        predict = train()
        offsets = np.array([predict(image) for image in test_images]) - truth[~is_training]
        is_correct = offsets[:, 0] == 0
        error = float(np.median(np.abs((offsets[is_correct, 1] + 180) % 360 - 180)))
        times = (
            measure_median_seconds(train),
            measure_median_seconds(lambda predict=predict: predict(test_images[0])),
        )
        rows.append((name, f"{is_correct.mean():.1%}", error, *(1000 * each for each in times)))
    print_table("Turntable", ("", "accuracy", "median error, °", "fit, ms", "query, ms"), rows)


def benchmark_rejection(images, labels, degrees, quick):
    """Five folds, each of which leaves a fifth of the objects out of training."""
    folds, rows = np.unique(labels, return_inverse=True)[1] % 5, []
    for step, first in ((20, 0), (20, 10), (30, 0))[: 1 if quick else None]:
        is_training, rejected, accepted = degrees % step == first, 0, 0
        for fold in range(5):
            selected = is_training & (folds != fold)
            manifolds = Manifolds.fit(images[selected], labels[selected], degrees[selected])
            known, unknown = (images[~is_training & (folds == f)] for f in ((fold + 1) % 5, fold))
            rejected += sum(not manifolds.recognize(image) for image in known)
            accepted += sum(bool(manifolds.recognize(image)) for image in unknown)
        rows.append((step, first, np.count_nonzero(~is_training), rejected, accepted))
    header = ("step, °", "first view, °", "test views", "known, rejected", "unknown, accepted")
    print_table("Rejection", header, rows)


def benchmark_faces(images, labels):
    is_training = np.arange(len(labels)) % 10 < 5
    training, test_images = images[is_training], images[~is_training]

    def fit_fastransac():
        space = Eigenspace.fit(training, COMPONENTS, labels=labels[is_training])
        return lambda image: space.identify(image).index

    rows = []
    for name, train in (
        ("Eigenspace", fit_fastransac),
        ("PCA, nearest", lambda: fit_pca_nearest_neighbor(training)),
    ):
        nearest = train()
        is_correct = (
            labels[is_training][[nearest(image) for image in test_images]] == labels[~is_training]
        )
        times = (
            measure_median_seconds(train),
            measure_median_seconds(lambda nearest=nearest: nearest(test_images[0])),
        )
        rows.append((name, f"{is_correct.mean():.1%}", *(1000 * each for each in times)))
    print_table("Faces", ("", "accuracy", "fit, ms", "query, ms"), rows)


def run(settings):
    data = settings.data
    turntable = np.load(data / "turntable.npz") if data else make_synthetic_turntable()
    if settings.is_selected("turntable"):
        benchmark_turntable(**turntable)
    if settings.is_selected("rejection"):
        benchmark_rejection(**turntable, quick=settings.quick)
    if settings.is_selected("faces"):
        benchmark_faces(**(np.load(data / "faces.npz") if data else make_synthetic_faces()))
