import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastransac as fr


@pytest.mark.parametrize("metric", ["l2", "cosine", "hamming"])
@pytest.mark.parametrize("seed", range(3))
def test_kmeans_recovers_synthetic_clusters(metric, seed):
    rng = np.random.default_rng(seed)
    true_centers, truth = rng.normal(size=(30, 64)), rng.integers(0, 30, 3000)
    rows = true_centers[truth] + rng.normal(0, 0.05, (3000, 64))
    centers, labels = fr.kmeans(rows > 0 if metric == "hamming" else rows, 30, metric, seed=seed)
    assert len(set(zip(truth, labels, strict=True))) == len(centers) == 30
    members = rows[labels == 0]
    if metric == "hamming":
        assert np.array_equal(centers[0], np.packbits((members > 0).mean(0) > 0.5))
    elif metric == "l2":
        np.testing.assert_allclose(centers[0], members.mean(0))
    else:
        mean = (members / np.linalg.norm(members, axis=1, keepdims=True)).mean(0)
        np.testing.assert_allclose(centers[0], mean / np.linalg.norm(mean))


@given(
    count=st.integers(1, 400),
    k=st.integers(1, 120),
    values=st.integers(1, 9),
    iterations=st.sampled_from([0, 1, 25]),
    metric=st.sampled_from(["l2", "hamming"]),
)
def test_kmeans_assigns_nearest_center_and_leaves_no_empty_cluster(
    count, k, values, iterations, metric
):
    rows = np.random.default_rng(0).integers(0, values, (count, 2), "u1")
    centers, labels = fr.kmeans(rows, k, metric, iterations=iterations)
    assert len(centers) == min(k, len(np.unique(rows, axis=0)))
    assert set(labels) == set(range(len(centers)))
    assert np.array_equal(
        labels, fr.nearest(rows.astype(centers.dtype), centers, 1, metric)[0][:, 0]
    )


def test_kmeans_with_many_duplicates_finds_all_distinct_rows():
    rows = np.zeros((300_000, 1), "f4")
    rows[1:41, 0] = np.arange(1, 41)
    assert sorted(fr.kmeans(rows, 50)[0].ravel()) == list(range(41))


@pytest.mark.parametrize("metric", ["l2", "cosine", "hamming"])
def test_kmeans_with_subsampling_computes_final_centers_from_all_rows(metric):
    rng = np.random.default_rng(0)
    true_centers, truth = rng.normal(size=(5, 32)), rng.integers(0, 5, 20_000)
    rows = true_centers[truth] + rng.normal(0, 0.05, (20_000, 32))
    centers, labels = fr.kmeans(rows > 0 if metric == "hamming" else rows, 5, metric)
    assert len(set(zip(truth, labels, strict=True))) == 5
    if metric == "l2":
        np.testing.assert_allclose(centers[0], rows[labels == 0].mean(0))


@pytest.mark.parametrize(("dtype", "metric"), [("f4", "l2"), ("f8", "l2"), ("f8", "cosine")])
def test_kmeans_is_independent_of_thread_count(dtype, metric):
    rows = np.random.default_rng(0).random((6000, 128), dtype)
    one, two = (fr.kmeans(rows, 100, metric, iterations=4, threads=threads) for threads in (1, 2))
    assert all(map(np.array_equal, one, two, strict=True))


def test_kmeans_labels_non_finite_rows_minus_one():
    centers, labels = fr.kmeans([[1.0], [np.nan], [3.0], [np.inf]], 1)
    assert (centers.tolist(), labels.tolist()) == ([[2]], [0, -1, 0, -1])
    assert fr.kmeans(np.empty((0, 4)), 3)[0].shape == (0, 4)


@pytest.mark.parametrize(("count", "dimension"), [(40, 2), (40, 17_000), (500, 32), (16_000, 16)])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_kmeans_of_float32_with_non_finite_row_equals_kmeans_without_it(count, dimension, value):
    rows = np.random.default_rng(0).random((count, dimension), "f4")
    expected_centers, expected_labels = fr.kmeans(rows, 5, iterations=3)
    for index in (0, 1, 2, count):
        centers, labels = fr.kmeans(np.insert(rows, index, value, axis=0), 5, iterations=3)
        assert np.array_equal(centers, expected_centers)
        assert np.array_equal(labels, np.insert(expected_labels, index, -1))


def make_difficult_rows(kind, dimension):
    rng = np.random.default_rng(dimension)
    rows = rng.normal(size=(1500, dimension))
    match kind:
        case "ties":
            return (rows > 2).astype("f4")
        case "outliers":
            rows[::97] *= np.geomspace(3, 1e20, 16)[:, None]
        case "nested":
            rows = 1e-7 * rows + rng.integers(0, 3, (1500, 1))
        case "offset":
            rows += 1e9
    return rows


@pytest.mark.parametrize("kind", ["normal", "ties", "outliers", "nested", "offset"])
@pytest.mark.parametrize(("dimension", "k"), [(16, 2), (37, 19), (128, 50), (130, 128)])
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_kmeans_with_distance_bounds_assigns_exactly_nearest_center(kind, dimension, k, metric):
    rows = make_difficult_rows(kind, dimension)
    rows = rows[rows.any(1)]
    for iterations in (0, 2, 12):
        centers, labels = fr.kmeans(rows, k, metric, iterations=iterations)
        indices, distances = fr.nearest(rows, centers, k, metric)
        # Normalizing the returned centers rounds them again.
        if metric == "cosine":
            is_label = indices == labels[:, None]
            np.testing.assert_allclose(distances[is_label], distances[:, 0], 1e-6, 1e-14)
        else:
            assert np.array_equal(labels, indices[:, 0])


@pytest.mark.parametrize("kind", ["normal", "outliers", "nested", "offset"])
def test_kmeans_at_convergence_returns_means_of_clusters(kind):
    rows = make_difficult_rows(kind, 32)
    centers, labels = fr.kmeans(rows, 20, iterations=1000)
    expected = [rows[labels == label].mean(0) for label in range(20)]
    np.testing.assert_allclose(centers, expected, rtol=1e-11, atol=1e-13)


def test_kmeans_accepts_float32_rows_whose_squares_overflow_or_underflow():
    rows = np.array([[1e30, 0], [0, 1e-30], [0, 0]], "f4")
    assert sorted(fr.kmeans(rows, 2, "cosine")[1]) == [-1, 0, 1]
