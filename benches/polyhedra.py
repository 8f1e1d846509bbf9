"""Shaded scenes of polyhedra with known poses. Shares no code with the locator."""

from itertools import permutations

import numpy as np
from PIL import Image, ImageDraw

SIZE = (640, 480)
K = np.array([[700.0, 0, 319.5], [0, 700, 239.5], [0, 0, 1]])
OVERSAMPLING = 3


def make_prism(base, height):
    """The vertices and faces of an upright prism on a counter-clockwise polygon."""
    count = len(base)
    vertices = np.array([[x, y, z] for z in (0, height) for x, y in base], float)
    sides = [[i, (i + 1) % count, (i + 1) % count + count, i + count] for i in range(count)]
    ends = [list(range(count))[::-1], list(range(count, 2 * count))]
    return vertices - vertices.mean(axis=0), sides + ends


def make_pyramid(width, depth, height):
    base = [[0, 0, 0], [width, 0, 0], [width, depth, 0], [0, depth, 0]]
    vertices = np.array([*base, [width / 2, depth / 2, height]], float)
    faces = [[3, 2, 1, 0], [0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
    return vertices - vertices.mean(axis=0), faces


MODELS = {
    "box": make_prism([(0, 0), (1.6, 0), (1.6, 1.1), (0, 1.1)], 0.8),
    "wedge": make_prism([(0, 0), (1.7, 0), (0, 1.2)], 1.0),
    "pyramid": make_pyramid(1.5, 1.5, 1.4),
    "bracket": make_prism([(0, 0), (1.7, 0), (1.7, 0.6), (0.7, 0.6), (0.7, 1.4), (0, 1.4)], 0.8),
    "nut": make_prism([(0.9 * np.cos(a), 0.9 * np.sin(a)) for a in np.arange(6) * np.pi / 3], 0.8),
}


def sample_rotation(rng):
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.choice([-1, 1], 3)
    return rotation * np.linalg.det(rotation)


def project_oversampled(points):
    projected = points @ K.T
    return (projected[:, :2] / projected[:, 2:] + 0.5) * OVERSAMPLING - 0.5


def compute_normal(corners):
    normal = np.cross(corners, np.roll(corners, -1, axis=0)).sum(axis=0)
    return normal / np.linalg.norm(normal)


def rasterize_model(canvas, depth, model, R, t, light, albedo):
    """Z-buffers a model into `canvas`, and returns the oversampled pixels that it covers."""
    from skimage.draw import polygon

    vertices, faces = model
    covered = []
    for face in faces:
        corners = vertices[face] @ R.T + t
        normal = compute_normal(corners)
        if normal @ corners[0] >= 0:
            continue
        y, x = polygon(*project_oversampled(corners).T[::-1], canvas.shape)
        pixels = np.column_stack([(np.column_stack([x, y]) + 0.5) / OVERSAMPLING - 0.5, x * 0 + 1])
        distance = normal @ corners[0] / (pixels @ np.linalg.inv(K).T @ normal)
        is_nearer = distance < depth[y, x]
        depth[y[is_nearer], x[is_nearer]] = distance[is_nearer]
        canvas[y[is_nearer], x[is_nearer]] = albedo * (0.6 + 0.4 * normal @ light)
        covered.append(np.column_stack([x, y]))
    return np.concatenate(covered)


def make_occluder_mask(canvas, covered, fraction, rng, square_occluders):
    """A disk or an axis-aligned square, centered on the contour, that hides `fraction` of
    `covered`.
    """
    offsets = covered - covered.mean(axis=0)
    center = covered[np.argmax(offsets @ rng.normal(size=2))]
    radius = np.quantile(
        np.linalg.norm(covered - center, np.inf if square_occluders else 2, axis=1), fraction
    )
    y, x = np.ogrid[: canvas.shape[0], : canvas.shape[1]]
    squared_x, squared_y = (x - center[0]) ** 2, (y - center[1]) ** 2
    return (
        np.maximum(squared_x, squared_y) if square_occluders else squared_x + squared_y
    ) < radius**2


def count_visible_faces(model, R, t):
    """The number of faces that are at least 10° from edge-on toward the camera."""
    vertices, faces = model
    polygons = [vertices[face] @ R.T + t for face in faces]
    return sum(
        compute_normal(each) @ each[0] < -0.17 * np.linalg.norm(each[0]) for each in polygons
    )


def convert_to_line_drawing(canvas):
    """Dark lines on white, wherever the intensity of `canvas` is discontinuous."""
    steps = [np.abs(np.roll(canvas, 2, axis) - np.roll(canvas, -2, axis)) for axis in (0, 1)]
    return np.where(np.maximum(*steps) > 2e-3, np.float32(0.1), np.float32(0.9))


def render_scene(
    names,
    seed,
    occlusion=0.3,
    noise=0.02,
    line_count=25,
    min_faces=2,
    square_occluders=False,
    models=MODELS,
    background=None,
    line_drawing=False,
):
    """A grayscale image with up to three of `models`, and each one's `(name, R, t)`.

    Rotations are uniform among those that show `min_faces` faces: one face does not identify a
    model. Clutter lines are drawn on top. `background` is a `uint8` grayscale image of any size.
    """
    rng = np.random.default_rng(seed)
    width, height = np.multiply(SIZE, OVERSAMPLING)
    canvas = np.tile(np.linspace(0.12, 0.28, width, dtype=np.float32), (height, 1))
    if background is not None:
        upscaled = Image.fromarray(background).resize(canvas.shape[::-1], Image.Resampling.BILINEAR)
        canvas = np.asarray(upscaled) / np.float32(255)
    depth = np.full(canvas.shape, np.inf, np.float32)
    light = np.array([*rng.uniform(-1, 1, 2), -0.8])
    light /= np.linalg.norm(light)
    ground_truth, regions = [], []
    for name, position in zip(names, [(-2.2, -1.2), (2.2, -1.0), (0, 1.4)], strict=False):
        R, t = sample_rotation(rng), np.array([*position, 8.5]) + rng.uniform(-0.3, 0.3, 3)
        while count_visible_faces(models[name], R, t) < min_faces:
            R = sample_rotation(rng)
        regions.append(
            rasterize_model(canvas, depth, models[name], R, t, light, rng.uniform(0.75, 1))
        )
        ground_truth.append((name, R, t))
    for covered in regions if occlusion else ():
        # An occluder passes behind the other objects, so each is occluded by exactly `occlusion`.
        may_occlude = np.isinf(depth)
        may_occlude[covered[:, 1], covered[:, 0]] = True
        canvas[
            make_occluder_mask(canvas, covered, occlusion, rng, square_occluders) & may_occlude
        ] = rng.uniform(0.1, 0.9)
    if line_drawing:
        canvas = convert_to_line_drawing(canvas)
    pillow_image = Image.fromarray(canvas)
    for _ in range(line_count):
        start = rng.uniform(0, [width, height])
        ends = [*start, *(start + rng.normal(0, 0.2 * width, 2))]
        ImageDraw.Draw(pillow_image).line(ends, rng.uniform(0, 1), int(rng.integers(3, 8)))
    image = np.asarray(pillow_image.reduce(OVERSAMPLING)) + rng.normal(0, noise, SIZE[::-1])
    return (255 * image).clip(0, 255).round().astype(np.uint8), ground_truth


def find_symmetries(vertices):
    """`(S, 3, 3)`: the rotations that map the centered `vertices` onto themselves."""
    images = np.array(list(permutations(vertices, 3)))
    maps = np.linalg.solve(vertices[:3], images).mT
    is_orthogonal = np.isclose(maps @ maps.mT, np.eye(3)).all(axis=(1, 2))
    rotations = maps[is_orthogonal & (np.linalg.det(maps) > 0)]
    distances = np.linalg.norm((vertices @ rotations.mT)[:, :, None] - vertices, axis=3)
    return rotations[distances.min(axis=2).max(axis=1) < 1e-6]


def measure_pose_error(R, t, true_R, true_t, symmetries):
    """The rotation error in degrees up to symmetry; infinite if `t` is off by 5% or more."""
    if np.linalg.norm(t - true_t) >= 0.05 * np.linalg.norm(true_t):
        return np.inf
    trace = np.linalg.trace(true_R.T @ R @ symmetries).max()
    return np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1)))


def compute_pose_errors(detections, ground_truth, models=MODELS):
    """For each true object, the smallest pose error of a detection of its model."""
    errors = []
    for name, R, t in ground_truth:
        symmetries = find_symmetries(models[name][0])
        poses = [(each.R, each.t) for each in detections if each.name == name]
        errors.append(
            min((measure_pose_error(*pose, R, t, symmetries) for pose in poses), default=np.inf)
        )
    return errors
