"""Search among images that share an overlay or an object, and the strength of verification."""

from functools import cache

import numpy as np
import pytest
from PIL import Image

import fastransac as fr
from benches import archives
from fastransac._core import retrieval as core
from fastransac._retrieval.encoding import encode_image

from .scenes import KINDS, build_index, make_view, train_vocabulary
from .test_files import SAVED

EDITS = archives.FIXED_EDITS | {f"varied {k}": edit for k, edit in archives.VARIED_EDITS.items()}
make_photo = cache(archives.make_synthetic_photo)


def extract(image):
    return fr.extract(image, max_features=1000, threads=1)


@pytest.fixture(scope="module")
def sift_vocabulary():
    return fr.Vocabulary.train([extract(make_photo(seed)) for seed in range(100, 130)])


def index_images(vocabulary, images):
    index = fr.Index(vocabulary)
    index.add_batch(images, extract=extract)
    return index


def get_verified_names(hits):
    return {hit.name for hit in hits if hit.fit}


@pytest.mark.parametrize(
    "edit",
    ["screenshot", "caption", "watermark", "varied screenshot", "varied logo", "varied tiled"],
)
@pytest.mark.parametrize("sibling_count", [1, 6])
def test_search_with_shared_overlay_ranks_and_verifies_only_same_photo(
    sift_vocabulary, edit, sibling_count
):
    if edit == "varied tiled":
        sibling_count += 3
    rng = np.random.default_rng(0)
    images = {seed: EDITS[edit](make_photo(seed), rng) for seed in range(1, 1 + sibling_count)}
    index = index_images(sift_vocabulary, images | {"photo": make_photo(0).reduce(2)})
    query = extract(EDITS[edit](make_photo(0), rng))
    assert index.search(query)[0].name == "photo"
    assert get_verified_names(index.search(query, verify=20)) == {"photo"}


def test_search_with_same_photo_and_overlay_verifies_it(sift_vocabulary):
    images = {seed: EDITS["screenshot"](make_photo(seed), None) for seed in range(5)}
    hits = index_images(sift_vocabulary, images).search(extract(images[2]), verify=5)
    assert get_verified_names(hits) == {2}


@pytest.mark.parametrize("placement", ["rotated", "shifted", "centered"])
def test_search_with_product_in_many_photos_verifies_all(sift_vocabulary, placement):
    rng, product, images = np.random.default_rng(0), make_photo(50, (240, 240)).convert("RGBA"), {}
    for seed in range(9):
        pasted = product.rotate(rng.uniform(-25, 25) * (placement == "rotated"), 3, expand=True)
        offset = (200, 120) if placement == "centered" else rng.integers(0, (320, 160)).tolist()
        images[seed] = make_photo(seed).copy()
        images[seed].paste(pasted, tuple(offset), pasted)
    index = index_images(sift_vocabulary, images | {"other": make_photo(20)})
    for query in (product, images[0]):
        assert get_verified_names(index.search(extract(query), verify=10)) == set(range(9))


@pytest.mark.parametrize(
    ("side", "offset", "moved_count"),
    [(200, (30, 40), 0), (200, (30, 40), 2), (140, (420, 60), 0), (110, (520, 360), 1)],
)
def test_search_with_product_at_query_position_verifies_all(
    sift_vocabulary, side, offset, moved_count
):
    product, images = make_photo(50, (side, side)).convert("RGBA"), {}
    for seed in range(2 + moved_count):
        pasted = product.rotate(15 * (seed - 1), 3, expand=True) if seed > 1 else product
        images[seed] = make_photo(seed).copy()
        images[seed].paste(pasted, (100 * seed, 150) if seed > 1 else offset, pasted)
    query = extract(images.pop(0))
    index = index_images(sift_vocabulary, images | {"other": make_photo(20)})
    assert get_verified_names(index.search(query, verify=10)) == set(images)


@pytest.mark.parametrize("font_size", [16, 26, 36])
def test_search_among_text_pages_verifies_only_same_page(font_size):
    pages = [archives.make_text_page(seed, font_size, (600, 500)) for seed in range(8)]
    features = fr.extract_batch(pages, max_features=2000)
    index = fr.Index(fr.Vocabulary.train(features))
    index.add_batch(enumerate(features))
    results = index.search_batch(features, verify=10, exclude=range(8))
    assert not any(map(get_verified_names, results))
    query = fr.extract(pages[3].rotate(8, 3, fillcolor=255).crop((50, 50, 550, 350)))
    assert get_verified_names(index.search(query, verify=10)) == {3}


@pytest.mark.parametrize("copy_count", [1, 15])
def test_search_with_small_crop_verifies_its_photo_and_copies(sift_vocabulary, copy_count):
    for seed in range(4):
        index, features = fr.Index(sift_vocabulary), extract(make_photo(seed))
        index.add_batch(dict.fromkeys(range(copy_count), features))
        hits = index.search(extract(make_photo(seed).crop((240, 160, 400, 320))), verify=5)
        assert len(get_verified_names(hits)) == min(copy_count, 5)


def test_search_with_only_shared_corners_does_not_verify():
    """The fit is significant, but its inliers form six clusters."""
    rng = np.random.default_rng(0)
    corners = np.repeat(
        [[50, 50], [450, 60], [440, 400], [60, 420], [250, 30], [20, 200]], 4, axis=0
    )
    shared_points, shared_rows = corners + rng.uniform(0, 5, (24, 2)), rng.normal(size=(24, 64))
    stored, query = (
        fr.Features(
            np.vstack([shared_points @ matrix, rng.uniform(0, 500, (400, 2))]),
            np.vstack([shared_rows, rng.normal(size=(400, 64))]),
        )
        for matrix in (np.eye(2), [[0.9, 0.1], [-0.1, 0.9]])
    )
    index = fr.Index(fr.Vocabulary.train(rng.normal(size=(5000, 64))))
    index.add("stored", stored)
    assert fr.fit_homography(query.points[:24], stored.points[:24])
    assert index.search(query, verify=1)[0].fit.status == "degenerate"


def test_search_with_one_shared_word_does_not_verify(sift_vocabulary):
    first, second = (
        archives.draw_text(Image.new("RGB", (900, 900), "white"), position, "Regards", 30, "black")
        for position in ((150, 300), (600, 520))
    )
    hit = index_images(sift_vocabulary, {0: first}).search(extract(second), verify=1)[0]
    assert (hit.fit.status, hit.coverage, hit.fit.inliers.any()) == ("degenerate", None, False)


def test_search_with_overlays_after_removal_and_save_equals_fresh_index(sift_vocabulary, tmp_path):
    features = {seed: extract(EDITS["caption"](make_photo(seed), None)) for seed in range(8)}
    index, fresh = fr.Index(sift_vocabulary), fr.Index(sift_vocabulary)
    for seed in (7, 3, 6, 1, 5, 0, 2, 4):
        index.add(seed, features[seed])
        index.save(tmp_path / "index")
    index = fr.Index.open(tmp_path / "index")
    index.remove(5)
    fresh.add_batch({seed: entry for seed, entry in features.items() if seed != 5})
    actual, expected = (
        [(hit, hit.coverage) for hit in source.search(features[1], verify=8)]
        for source in (index, fresh)
    )
    assert actual == expected


def test_hit_coverage_of_crop_equals_its_area_fractions(sift_vocabulary):
    index = index_images(sift_vocabulary, {seed: make_photo(seed) for seed in range(3)})
    query = extract(make_photo(1).crop((0, 0, 320, 480)))
    first, second = index.search(query, k=2, verify=2)
    assert first.coverage == pytest.approx((0.9, 0.45), abs=0.07)
    assert second.coverage is index.search(query)[0].coverage is None
    assert [first.similarity, second.similarity] == [hit.score for hit in index.search(query, k=2)]


def test_hit_coverage_without_image_size_is_relative_to_keypoint_bounds(vocabulary):
    query = make_view("floats", 1, noise=1)
    hit = build_index(vocabulary, range(3)).search(query[query.points[:, 0] < 505], verify=1)[0]
    assert hit.coverage == pytest.approx((0.85, 0.42), abs=0.1)


def test_save_of_release_0_1_index_adds_extents_and_keeps_hits(tmp_path):
    with np.load(SAVED / "floats.npz") as arrays:
        query = fr.Features(arrays["points"], arrays["descriptors"])
    index = fr.Index.open(SAVED / "floats.index")
    assert not any("extents" in segment.arrays for segment in index._segments)
    expected = [(hit, hit.coverage) for hit in index.search(query, verify=3)]
    index.save(tmp_path / "index")
    migrated = fr.Index.open(tmp_path / "index")
    assert all("extents" in segment.arrays for segment in migrated._segments)
    assert [(hit, hit.coverage) for hit in migrated.search(query, verify=3)] == expected
    assert min(expected[0][1]) > 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_reconstruct_is_nearer_to_descriptor_than_word_center(kind):
    vocabulary, features = train_vocabulary(kind), make_view(kind, 40)
    words, signatures, *_ = encode_image(vocabulary, None, features, 1)
    rows = vocabulary._convert_to_bytes(vocabulary._validate_descriptors("", features)).astype(
        float
    )

    def compute_error(residual_norm):
        return (
            np.square(vocabulary._reconstruct(words, signatures, residual_norm) - rows)
            .sum(1)
            .mean()
        )

    assert compute_error(compute_error(0) ** 0.5) < 0.85 * compute_error(0)


@pytest.mark.parametrize("seed", range(5))
def test_find_similarities_selects_eight_nearby_inliers_among_hundred(seed):
    rng = np.random.default_rng(seed)
    x1, x2 = rng.uniform(0, 600, (2, 100, 2)) @ [1, 1j]
    x1[:8] = 300 + 300j + np.linspace(40, 110, 8) * np.exp(2.4j * np.arange(8))
    x2[:8] = 250 + 350j + (x1[:8] - x1[:8].mean()) * rng.uniform(0.6, 1.6) * np.exp(1j * seed)
    scores = rng.uniform(0, 0.2, 100) + 0.1 * (np.arange(100) < 8)
    table = np.column_stack([np.arange(100), x2.real, x2.imag, scores])
    points = np.column_stack([x1.real, x1.imag]).astype(np.float32)
    (support, inliers), (chance_support, _) = core.find_similarities(points, [table, table[8:]])
    assert set(range(8)) <= set(inliers)
    assert support > 1.5 * chance_support


def test_search_with_verify_finds_guided_matches_when_words_differ():
    """Of the true matches, only four vote for the image."""
    rng = np.random.default_rng(0)
    vocabulary = fr.Vocabulary.train(rng.normal(size=(20_000, 64)), depth=4)
    points, rows = rng.uniform(0, 500, (150, 2)), rng.normal(size=(150, 64))
    index = fr.Index(vocabulary)
    index.add("scene", fr.Features(points, rows))
    query = fr.Features(points[:, ::-1] * [-1, 1], rows + rng.normal(0, 0.9, rows.shape))
    shares_word = vocabulary.quantize(query) == vocabulary.quantize(rows)
    has_vote = [bool(index.search(row[None])) for row in query.descriptors]
    voting = np.flatnonzero(shares_word & has_vote)
    nearest = voting[np.linalg.norm(points[voting] - 250, axis=1).argsort()[:4]]
    query = query[np.union1d(np.flatnonzero(np.logical_not(has_vote)), nearest)]
    assert index.search(query, verify=1)[0].fit.inliers.sum() > 20


@pytest.mark.parametrize("seed", range(6))
def test_search_with_nearly_frontal_view_of_cover_masks_no_feature(sift_vocabulary, seed):
    """Only a part of such a view is an upright replica."""
    cover = archives.draw_outlined_text(make_photo(seed), (30, 10), "THE LONG WAY HOME", 56)
    coefficients = 1.1, 0.01 * seed, -30, 0, 1.1, -25, 0, 1e-4 + 4e-5 * seed
    query = extract(cover.transform((640, 480), Image.Transform.PERSPECTIVE, coefficients, 3))
    others = {other: make_photo(other) for other in range(10, 14)}
    index = index_images(sift_vocabulary, others | {"cover": cover})
    # Overlays are not detected without keypoints.
    unmasked = fr.Features(query.points * np.nan, query.descriptors, responses=query.responses)
    assert index.search(query) == index.search(unmasked)
