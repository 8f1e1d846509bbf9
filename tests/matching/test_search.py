import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import fastransac as fr

KINDS = ["l2", "doubles", "cosine", "bytes", "hamming"]


def make_descriptor_sets(kind, rows, columns, dimension, seed=0):
    """Two sets with some true matches, their metric and all their distances."""
    rng = np.random.default_rng(seed)
    pool = rng.uniform(0, 235, (rows + columns, dimension))
    b = pool[rng.permutation(len(pool))[:columns]] + rng.uniform(0, 20, (columns, dimension))
    dtype = {"doubles": "f8", "bytes": "u1", "hamming": "u1"}.get(kind, "f4")
    a, b = pool[:rows].astype(dtype), b.astype(dtype)
    metric = kind if kind in ("cosine", "hamming") else "l2"
    if kind == "hamming":
        return a, b, metric, cdist(np.unpackbits(a, 1), np.unpackbits(b, 1), "cityblock")
    return a, b, metric, cdist(a, b, "cosine" if kind == "cosine" else "euclidean")


def match_reference(distances, ratio=0.9, mutual=True, max_distance=None):
    pairs = []
    for i, row in enumerate(distances):
        j, (first, second) = row.argmin(), np.sort([*row, np.inf])[:2]
        if (
            first < (np.inf if ratio is None else ratio * second)
            and (not mutual or distances[:, j].argmin() == i)
            and (max_distance is None or first <= max_distance)
        ):
            pairs.append([i, j])
    return pairs


shapes = st.tuples(st.integers(1, 150), st.integers(1, 400), st.integers(2, 140))


@pytest.mark.parametrize("kind", KINDS)
@given(shape=shapes, k=st.integers(1, 40))
def test_nearest_equals_cdist_reference(kind, shape, k):
    a, b, metric, distances = make_descriptor_sets(kind, *shape)
    indices, actual = fr.nearest(a, b, k, metric)
    expected = distances.argsort(1, kind="stable")[:, :k]
    assert np.array_equal(indices, expected)
    np.testing.assert_allclose(actual, np.take_along_axis(distances, expected, 1), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@given(
    shape=shapes,
    ratio=st.sampled_from([None, 0.7, 0.95]),
    mutual=st.booleans(),
    has_max_distance=st.booleans(),
    mask_density=st.sampled_from([None, 0.02, 0.6]),
)
def test_match_with_combined_filters_equals_reference(
    kind, shape, ratio, mutual, has_max_distance, mask_density
):
    a, b, metric, distances = make_descriptor_sets(kind, *shape)
    limit = np.median(distances.min(1)) * (1 + 1e-9) if has_max_distance else None
    mask = mask_density and np.random.default_rng(1).random(distances.shape) < mask_density
    options = {"ratio": ratio, "mutual": mutual, "max_distance": limit}
    expected = match_reference(
        np.where(mask, distances, np.inf) if mask_density else distances, **options
    )
    assert fr.match(a, b, metric=metric, mask=mask, **options).pairs.tolist() == expected


@pytest.mark.parametrize("kind", KINDS)
def test_match_is_independent_of_threads_and_batching(kind):
    a, b, metric, distances = make_descriptor_sets(kind, 900, 1100, 64)
    single = fr.match(a, b, metric=metric, threads=1)
    batch = fr.match_batch([b, b[:0], a], [(2, 0), (1, 2), (0, 1)] * 4, metric=metric)
    assert single.pairs.tolist() == match_reference(distances)
    assert [len(matches) for matches in batch] == [len(single), 0, 0] * 4
    for other in (batch[0], fr.match(a, b, metric=metric, threads=2)):
        assert np.array_equal(other.pairs, single.pairs)
        assert np.array_equal(other.scores, single.scores)


def test_match_score_is_one_minus_distance_ratio():
    matches = fr.match([[0.0]], [[4.0], [1.0]])
    assert (matches.distances.tolist(), matches.scores.tolist()) == ([1], [0.75])


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_nearest_breaks_ties_by_lower_index(dtype):
    identical = np.ones((700, 32), dtype)
    assert (fr.nearest(identical, identical, 3, "l2")[0] == [0, 1, 2]).all()
    assert fr.match(identical, identical, ratio=None, metric="l2").pairs.tolist() == [[0, 0]]
    assert len(fr.match(identical, identical, metric="l2")) == 0


@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [("f4", 1e6, 1), ("f8", 1e13, 1), ("f4", 0, 1e-30), ("f8", 0, 1e90)],
)
def test_nearest_is_exact_at_extreme_offset_and_scale(dtype, offset, scale):
    a, b = (np.random.default_rng(0).normal(size=(2, 300, 32)) * scale + offset).astype(dtype)
    b[::2] -= 2 * offset
    assert np.array_equal(fr.nearest(a, b)[0], cdist(a, b).argsort(1, kind="stable")[:, :2])


def test_match_excludes_non_finite_descriptors():
    a, b, _, distances = make_descriptor_sets("l2", 100, 120, 32)
    a[::7, 3], b[::5, 0], b[1] = np.nan, np.inf, np.nan
    distances[::7], distances[:, ::5], distances[:, 1] = np.inf, np.inf, np.inf
    assert fr.match(a, b).pairs.tolist() == match_reference(distances)
    indices, actual = fr.nearest(a, b)
    assert (indices[::7] == -1).all()
    assert np.isinf(actual[::7]).all()
    assert len(fr.match(np.zeros((1, 32)), b, metric="cosine")) == 0


def test_match_accepts_empty_and_single_row_sets():
    identity = np.eye(4)
    assert (
        len(fr.match([], identity))
        == len(fr.match(identity, identity[:0]))
        == len(fr.match([], []))
        == 0
    )
    assert fr.nearest(identity, [])[0].shape == (4, 0)
    assert fr.nearest([], identity)[0].shape == (0, 2)
    assert fr.nearest(identity, identity[:1])[0].shape == (4, 1)
    assert fr.match(identity, identity[2:3]).pairs.tolist() == [[2, 0]]
    assert fr.match_batch([], []) == []


@pytest.mark.parametrize("queries", [1, 70])
def test_match_finds_exact_copies_in_300k_rows(queries):
    base = np.random.default_rng(0).integers(0, 256, (300_000, 32), "u1")
    selected = np.linspace(299_999, 0, queries).astype(int)
    assert np.array_equal(fr.match(base[selected], base, metric="hamming").pairs[:, 1], selected)


def test_nearest_with_70k_dimensions_does_not_overflow():
    a = np.zeros((12, 70_000), "u1")
    assert (fr.nearest(a, a + 255, 1, "l2")[1] == np.sqrt(70_000 * 255**2)).all()


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        *(lambda x, t=t: x.astype(t) for t in (">f4", "f2", "i4")),
    ],
)
def test_match_is_independent_of_dtype_and_memory_layout(convert):
    a, b, _, distances = make_descriptor_sets("bytes", 40, 50, 16)
    assert fr.match(convert(a.astype(float)), b.astype("f4")).pairs.tolist() == match_reference(
        distances
    )


def test_match_uses_metric_of_features_for_plain_array():
    a, b, _, distances = make_descriptor_sets("hamming", 40, 50, 32)
    features = fr.Features(np.zeros((40, 2)), a, metric="hamming")
    assert fr.match(features, b).pairs.tolist() == match_reference(distances)
    with pytest.raises(ValueError, match=r"256 bits \(hamming\), but b has 32 floats \(l2\)"):
        fr.match(features, b.astype("f4"))


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        (np.eye(5), {}, "a has 4 floats .* b has 5 floats"),
        (np.eye(4, dtype="u1"), {}, "bits or bytes"),
        (np.eye(4, dtype="u1"), {"metric": "l2"}, "a has 4 floats .* b has 4 bytes"),
        (np.ones(4), {}, "b must have shape"),
        (np.eye(4), {"ratio": 1.5}, "ratio"),
        (np.eye(4), {"metric": "l1"}, "metric"),
        (np.eye(4), {"mask": np.ones((4, 3))}, "mask must have shape"),
    ],
)
def test_match_with_invalid_arguments_raises_with_cause(b, options, message):
    with pytest.raises(ValueError, match=message):
        fr.match(np.eye(4), b, **options)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("threads", [1, 2])
def test_nearest_with_consecutive_duplicates_returns_lowest_indices(kind, threads):
    a, b, metric, distances = make_descriptor_sets(kind, 300, 400, 64)
    rows, columns = np.arange(300).clip(70, 200), np.arange(400).clip(5, 250)
    a, b, distances = a[rows], b[columns], distances[rows][:, columns]
    for k in (1, 2, 9):
        expected = distances.argsort(1, kind="stable")[:, :k]
        assert np.array_equal(fr.nearest(a, b, k, metric, threads=threads)[0], expected)
    actual = fr.match(a, b, ratio=None, metric=metric, threads=threads)
    assert actual.pairs.tolist() == match_reference(distances, None)
    mask = np.random.default_rng(0).random(distances.shape) < 0.5
    actual = fr.match(a, b, ratio=None, metric=metric, mask=mask, threads=threads)
    assert actual.pairs.tolist() == match_reference(np.where(mask, distances, np.inf), None)


@pytest.mark.parametrize("spread", ["one axis", "lengths", "tails"])
def test_match_is_exact_on_anisotropic_and_heavy_tailed_floats(spread):
    rng = np.random.default_rng(0)
    rows = rng.standard_t(2 if spread == "tails" else 50, (2, 400, 64))
    rows[..., 0] *= 300 if spread == "one axis" else 1
    rows *= rng.lognormal(0, 1, (2, 400, 1)) if spread == "lengths" else 1
    a, b = rows.astype("f4")
    assert fr.match(a, b, ratio=None).pairs.tolist() == match_reference(cdist(a, b), None)


def test_nearest_is_exact_when_rounding_error_exceeds_probabilistic_margin():
    rng = np.random.default_rng(0)
    a, b = rng.random((100_000, 32), "f4"), rng.random((150, 32), "f4")
    distances = cdist(a, b)
    assert np.array_equal(fr.nearest(a, b, 1)[0][:, 0], distances.argmin(1))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("is_masked", [False, True])
def test_match_equals_reference_when_ties_force_exact_search(dtype, is_masked, threads):
    rng = np.random.default_rng(0)
    # Most distances are tied, and the untied rows in both sets have distinct nearest neighbors.
    one_hot = 200.5 * np.eye(32)
    a, b = one_hot[rng.integers(0, 16, 1500)], one_hot[rng.integers(16, 32, 1500)]
    a[::50] = b[7::50] = rng.uniform(0, 255, (30, 32))
    a, b = a.astype(dtype), b.astype(dtype)
    mask = rng.random((len(a), len(b))) < 0.9 if is_masked else None
    distances = np.where(True if mask is None else mask, cdist(a, b), np.inf)
    matches = fr.match(a, b, ratio=None, metric="l2", mask=mask, threads=threads)
    assert matches.pairs.tolist() == match_reference(distances, ratio=None)
    indices, _ = fr.nearest(a, b, 3, "l2", threads=threads)
    assert np.array_equal(indices, np.argsort(cdist(a, b), kind="stable")[:, :3])
