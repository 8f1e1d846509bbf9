import pickle

import numpy as np
import pytest

from fastransac.appearance import Eigenspace, Manifolds
from fastransac.appearance._pose_spline import PoseSpline


def make_low_rank_samples(count, shape, rank, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(count, rank)) * 0.8 ** np.arange(rank)
    samples = 5 + np.tensordot(weights, rng.normal(size=(rank, *shape)), 1)
    return samples + rng.normal(0, noise, samples.shape)


@pytest.mark.parametrize(("count", "shape"), [(30, (9, 8)), (200, (4, 3, 2))])
def test_eigenspace_fit_matches_svd(count, shape):
    samples = make_low_rank_samples(count, shape, 10, 0.05)
    space = Eigenspace.fit(samples, 6)
    _, values, vectors = np.linalg.svd((samples - samples.mean(axis=0)).reshape(count, -1))
    assert np.allclose(np.abs(space.modes.reshape(6, -1) @ vectors[:6].T), np.eye(6), atol=1e-8)
    assert np.allclose(space.deviations, values[:6] / np.sqrt(count - 1))
    assert np.allclose(space.explained, values[:6] ** 2 / (values**2).sum())
    assert np.allclose(space.project(samples), space.coefficients)


@pytest.mark.parametrize(("count", "shape"), [(20, (6, 5)), (1550, (40, 40))])
def test_eigenspace_fit_recovers_subspace_and_its_rank(count, shape):
    samples = make_low_rank_samples(count + 1, shape, 4)
    space = Eigenspace.fit(samples[1:])
    assert space.modes.shape == (4, *shape)
    assert np.allclose(space.reconstruct(space.project(samples[0])), samples[0])
    assert np.allclose(space.morph(samples[0], samples[1], 3)[1], samples[:2].mean(axis=0))


def test_complete_recovers_missing_channel():
    pairs = make_low_rank_samples(61, (2, 10, 10), 8, 0.01)
    space = Eigenspace.fit(pairs[1:], 8)
    partial = pairs[0].copy()
    partial[1] = np.nan
    completed = space.complete(partial)
    assert np.array_equal(completed[0], pairs[0, 0])
    assert np.abs(completed[1] - pairs[0, 1]).max() < 0.05
    assert np.array_equal(space.complete(pairs[0], [[[True]], [[False]]]), completed)
    assert np.allclose(space.complete(partial * np.nan), space.mean)


def test_identify_discounts_within_class_variation():
    rng = np.random.default_rng(0)
    people, light = rng.normal(size=(8, 50)), rng.normal(size=50)
    labels = np.repeat(np.arange(8), 3)
    space = Eigenspace.fit(people[labels] + rng.normal(0, 2, (24, 1)) * light, labels=labels)
    assert [space.identify(face + 3 * light).label for face in people] == list(range(8))
    impostor = space.identify(rng.normal(size=50), max_distance=3)
    assert not impostor
    assert impostor.label is None


def test_eigenspace_of_identical_samples_has_no_modes():
    space = pickle.loads(pickle.dumps(Eigenspace.fit(np.full((3, 4, 4), 0.1))))
    assert space.project(np.ones((4, 4))).shape == (0,)
    assert np.allclose(space.complete(np.full((4, 4), np.nan)), 0.1)
    assert space.identify(np.ones((4, 4))).residual == pytest.approx(3.6)


def test_eigenspace_rejects_invalid_arguments():
    space = Eigenspace.fit(make_low_rank_samples(5, (4, 6), 3))
    with pytest.raises(ValueError, match=r"shape \(4, 6\), not \(6, 4\)"):
        space.project(np.ones((6, 4)))
    with pytest.raises(ValueError, match="finite"):
        Eigenspace.fit([[1.0, np.nan], [0, 1]])
    with pytest.raises(ValueError, match="images must be finite, and under"):
        Eigenspace.fit(np.eye(3) * 1e308)
    with pytest.raises(ValueError, match="2 entries for 3 images"):
        Eigenspace.fit(np.eye(3), labels=["a", "b"])


def render_sphere(seed, azimuth, elevation=0.0, side=48, center=(0, 0), radius=20):
    """A sphere with a smooth texture that `seed` determines."""
    y, x = (np.mgrid[:side, :side] - (side - 1) / 2 - np.reshape(center, (2, 1, 1))) / radius
    z = np.sqrt((1 - x * x - y * y).clip(0))
    a, e = np.radians([azimuth, elevation])
    y, z = y * np.cos(e) - z * np.sin(e), y * np.sin(e) + z * np.cos(e)
    points = np.stack([x * np.cos(a) + z * np.sin(a), y, z * np.cos(a) - x * np.sin(a)], axis=-1)
    waves = np.random.default_rng(seed).normal(0, 2, (4, 6))
    pattern = 0.6 + 0.4 * np.tanh(np.sin(points @ waves[:3] + waves[3]).sum(axis=-1) / 2)
    return pattern * (np.linalg.norm(points, axis=-1) < 1 + 1e-9)


@pytest.fixture(scope="module")
def manifolds():
    views = [(seed, angle) for seed in range(4) for angle in range(-180, 180, 20)]
    return Manifolds.fit([render_sphere(*view) for view in views], *zip(*views, strict=True))


@pytest.mark.parametrize("angle", [7, 133, 171, 355])
def test_recognize_is_invariant_to_scale_translation_and_brightness(manifolds, angle):
    for seed in range(4):
        image = 0.4 * render_sphere(seed, angle, side=150, center=(20, -30), radius=37)
        result = manifolds.recognize(
            image + np.random.default_rng(0).normal(0.03, 0.004, image.shape)
        )
        assert result.label == seed
        assert result.degrees == pytest.approx(angle, abs=1)


def test_recognize_ignores_transparent_pixels(manifolds):
    image, transparent_values = render_sphere(2, 50), np.random.default_rng(0).random((48, 48))
    result = manifolds.recognize(
        np.dstack([np.where(image > 0, image, transparent_values)] * 3 + [image > 0])
    )
    assert result.label == 2
    assert result.degrees == pytest.approx(50, abs=1)


def test_recognize_rejects_unknown_and_blank_images(manifolds):
    manifolds = pickle.loads(pickle.dumps(manifolds))
    for image in (
        render_sphere(9, 0),
        np.zeros((30, 30)),
        np.random.default_rng(0).random((40, 40)),
    ):
        result = manifolds.recognize(image)
        assert (bool(result), result.label, result.degrees) == (False, None, None)
    assert manifolds.recognize(render_sphere(9, 0), max_distance=np.inf)
    assert not manifolds.recognize(render_sphere(0, 0), np.zeros((48, 48)))


def test_recognize_recovers_azimuth_and_elevation():
    views = [(seed, a, e) for seed in range(2) for a in range(0, 360, 20) for e in (0, 15, 30, 45)]
    manifolds = Manifolds.fit(
        [render_sphere(*v) for v in views], [v[0] for v in views], [v[1:] for v in views]
    )
    result = manifolds.recognize(render_sphere(1, 352, 22))
    assert result.label == 1
    assert result.degrees == pytest.approx((352, 22), abs=1)


@pytest.mark.parametrize("angles", [[10], [0, 20], [-40, -20, 0, 0, 360, 25, 40]])
def test_recognize_stays_within_arc_of_few_or_repeated_views(angles):
    manifolds = Manifolds.fit(
        [render_sphere(0, angle) for angle in angles], ["a"] * len(angles), angles
    )
    assert manifolds.recognize(render_sphere(0, 10)).degrees == pytest.approx(10, abs=1.5)
    assert not 40 < manifolds.recognize(render_sphere(0, 180), max_distance=2).degrees < 320


def test_manifolds_fit_rejects_invalid_arguments():
    with pytest.raises(ValueError, match=r"degrees must have shape \(1,\)"):
        Manifolds.fit([render_sphere(0, 0)], ["a"], [0, 1])
    with pytest.raises(ValueError, match=r"images\[0\] shows no object"):
        Manifolds.fit([np.zeros((9, 9))], ["a"], [0])
    with pytest.raises(ValueError, match="images"):
        Manifolds.fit([], [], [])


def test_recognize_gives_reason_only_for_rejected_image(manifolds):
    assert manifolds.recognize(render_sphere(0, 10)).reason is None
    assert "blank" in manifolds.recognize(np.zeros((30, 30))).reason
    result = manifolds.recognize(render_sphere(9, 0), max_distance=0.001)
    assert f"distance {result.distance:.3g}, which exceeds max_distance=0.001" in result.reason


def test_compute_leave_one_out_weights_matches_refitted_splines():
    knots = np.array([[0.0], [25], [70], [130], [200], [260], [310]])
    values = np.random.default_rng(0).normal(size=len(knots))
    expected = [
        values[index]
        - PoseSpline(np.delete(knots, index, 0)).compute_weights(knots[[index]])[0]
        @ np.delete(values, index)
        for index in range(len(knots))
    ]
    assert PoseSpline(knots).compute_leave_one_out_weights() @ values == pytest.approx(expected)
    assert len(PoseSpline(knots[:3]).compute_leave_one_out_weights()) == 0
