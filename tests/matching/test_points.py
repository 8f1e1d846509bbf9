"""`nearest` and `match` in few dimensions, where they search a k-d tree."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import fastransac as fr

from .test_search import match_reference


@pytest.mark.parametrize("dimension", range(1, 9))
@pytest.mark.parametrize("grid_size", [1, 3, 1000])
@pytest.mark.parametrize("k", [1, 5, 300])
def test_nearest_on_grid_points_breaks_ties_by_lower_index(dimension, grid_size, k):
    query, base = np.random.default_rng(0).integers(0, grid_size, (2, 400, dimension))
    distances = cdist(query, base)
    indices, actual = fr.nearest(query, base, k)
    assert np.array_equal(indices, distances.argsort(1, kind="stable")[:, :k])
    assert np.array_equal(actual, np.sort(distances)[:, :k])
    expected = match_reference(distances, ratio=None)
    assert fr.match(query, base, ratio=None).pairs.tolist() == expected


@pytest.mark.parametrize("threads", [1, 2])
def test_nearest_in_large_cloud_equals_scipy(threads):
    base = np.random.default_rng(0).standard_cauchy((40_000, 3))
    query = base[::20] + 0.1
    distances, indices = KDTree(base).query(query, 4)
    actual = fr.nearest(query, base, 4, threads=threads)
    assert np.array_equal(actual[0], indices)
    np.testing.assert_allclose(actual[1], distances, rtol=1e-14)


@pytest.mark.parametrize("dimension", [3, 4, 7])
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_nearest_of_many_queries_equals_single_queries_bitwise(dimension, metric):
    query, base = np.random.default_rng(0).normal(size=(2, 100, dimension))
    singles = [fr.nearest([row], base, 3, metric)[1][0] for row in query]
    assert np.array_equal(fr.nearest(query, base, 3, metric)[1], singles)


@pytest.mark.parametrize("finite_count", [0, 1, 60])
def test_nearest_excludes_non_finite_points(finite_count):
    query, base = np.random.default_rng(0).random((2, 100, 3))
    query[0, 1], base[finite_count::2, 2], base[finite_count + 1 :: 2, 0] = np.nan, np.inf, np.nan
    indices, distances = fr.nearest(query, base, 2)
    assert indices[0].tolist() == [-1, -1]
    assert indices.max() < finite_count
    assert (np.isfinite(distances[1:]).sum(1) == min(finite_count, 2)).all()
