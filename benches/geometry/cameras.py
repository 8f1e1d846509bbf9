"""A camera of each COLMAP model, directions that it sees, and tracks of a point."""

import numpy as np
from scipy.spatial.transform import Rotation

_RADIAL_TANGENTIAL = [-0.15, 0.04, 1e-3, -2e-3]
_FISHEYE = [0.03, -0.01, 2e-3, -1e-4]
# The model's parameters, and the largest angle from its axis that it images, in degrees.
COLMAP_CAMERAS = {
    "SIMPLE_PINHOLE": ([500, 640, 480], 50),
    "PINHOLE": ([500, 520, 640, 480], 50),
    "SIMPLE_RADIAL": ([500, 640, 480, -0.08], 50),
    "RADIAL": ([500, 640, 480, -0.15, 0.04], 50),
    "OPENCV": ([500, 520, 640, 480, *_RADIAL_TANGENTIAL], 50),
    "FULL_OPENCV": ([500, 520, 640, 480, *_RADIAL_TANGENTIAL, 0.01, 0.1, 0.02, 0.005], 50),
    "SIMPLE_FISHEYE": ([300, 640, 480], 110),
    "FISHEYE": ([300, 310, 640, 480], 110),
    "SIMPLE_RADIAL_FISHEYE": ([300, 640, 480, -0.02], 110),
    "RADIAL_FISHEYE": ([300, 640, 480, -0.02, 0.003], 110),
    "OPENCV_FISHEYE": ([300, 310, 640, 480, *_FISHEYE], 110),
    "THIN_PRISM_FISHEYE": (
        [300, 310, 640, 480, 0.03, -0.01, 1e-3, -2e-3, 2e-3, -1e-4, 3e-3, -1e-3],
        110,
    ),
    "RAD_TAN_THIN_PRISM_FISHEYE": (
        [300, 310, 640, 480, *_FISHEYE, 2e-5, -1e-6, 1e-3, -2e-3, 3e-3, -1e-4, -1e-3, 2e-4],
        110,
    ),
    "SIMPLE_DIVISION": ([300, 640, 480, -0.3], 110),
    "DIVISION": ([300, 310, 640, 480, -0.3], 110),
    "FOV": ([300, 310, 640, 480, 0.9], 110),
    "EUCM": ([300, 310, 640, 480, 0.6, 1.1], 110),
    "EQUIRECTANGULAR": ([2000, 1000], 180),
}


def generate_rays(rng, count, max_degrees):
    """Unit rays, uniform within `max_degrees` of the z axis."""
    z = rng.uniform(np.cos(np.radians(max_degrees)), 1, count)
    azimuth, radius = rng.uniform(0, 2 * np.pi, count), np.sqrt(1 - z * z)
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z])


def make_pycolmap_camera(model_name, params=None):
    import pycolmap

    params = COLMAP_CAMERAS[model_name][0] if params is None else params
    width, height = map(int, params) if model_name == "EQUIRECTANGULAR" else (1280, 960)
    return pycolmap.Camera(model=model_name, width=width, height=height, params=params)


def generate_track(rng, view_count, baseline=1.0):
    """(N, 3, 4) poses of cameras that face a point 8 units away, and that point."""
    centers = rng.normal(0, baseline, (view_count, 3)) * [1, 1, 0.5]
    R = Rotation.from_rotvec(rng.normal(0, 0.1, (view_count, 3))).as_matrix()
    poses = np.concatenate([R, -R @ centers[:, :, None]], axis=2)
    return poses, rng.uniform([-2, -2, 6], [2, 2, 10])


def transform_to_views(poses, point):
    """The (N, 3) coordinates of `point` in each camera's frame."""
    return poses[:, :, :3] @ point + poses[:, :, 3]
