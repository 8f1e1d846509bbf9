from collections.abc import Sequence
from typing import ClassVar, Literal

from .._arguments import Floats, Indices, Mask

class Camera:
    def __init__(
        self,
        focal: Sequence[float],
        center: Sequence[float],
        skew: float,
        coefficients: Sequence[float],
        model: str,
    ) -> None: ...
    @staticmethod
    def for_rays(rays: Floats) -> Camera: ...
    def project(self, points: Floats, threads: int | None) -> Floats: ...
    def unproject(self, pixels: Floats, threads: int | None) -> Floats: ...
    def undistort(self, pixels: Floats, threads: int | None) -> Floats: ...

class ModelSpec:
    @staticmethod
    def line() -> ModelSpec: ...
    @staticmethod
    def plane(normal_cone: tuple[Sequence[float], float] | None) -> ModelSpec: ...
    @staticmethod
    def sphere(min_radius: float, max_radius: float) -> ModelSpec: ...
    @staticmethod
    def cylinder(min_radius: float, max_radius: float) -> ModelSpec: ...
    @staticmethod
    def ellipse(min_radius: float, max_radius: float) -> ModelSpec: ...
    @staticmethod
    def rigid() -> ModelSpec: ...
    @staticmethod
    def similarity() -> ModelSpec: ...
    @staticmethod
    def affine() -> ModelSpec: ...
    @staticmethod
    def homography(allow_mirror: bool | None) -> ModelSpec: ...
    @staticmethod
    def ray_homography(camera1: Camera, camera2: Camera) -> ModelSpec: ...
    @staticmethod
    def fundamental(uses_eight_points: bool) -> ModelSpec: ...
    @staticmethod
    def rotation(camera1: Camera, camera2: Camera) -> ModelSpec: ...
    @staticmethod
    def essential(camera1: Camera, camera2: Camera) -> ModelSpec: ...
    @staticmethod
    def self_calibration(
        camera1: Camera | None,
        camera2: Camera | None,
        image_size: tuple[float, float],
        is_rotation: bool,
    ) -> ModelSpec: ...
    @staticmethod
    def absolute_pose(camera: Camera) -> ModelSpec: ...
    @staticmethod
    def focal_pose(image_size: tuple[float, float]) -> ModelSpec: ...

class Rig:
    def __init__(self, cameras: Sequence[Camera], cameras_from_rig: Floats) -> None: ...
    def make_absolute_pose_spec(self) -> ModelSpec: ...
    def make_relative_pose_spec(self, second: Rig) -> ModelSpec: ...

class Solver:
    FOUR_POINT_HOMOGRAPHY: ClassVar[Solver]
    SEVEN_POINT_FUNDAMENTAL: ClassVar[Solver]
    FIVE_POINT_ESSENTIAL: ClassVar[Solver]
    P3P: ClassVar[Solver]
    P5PF: ClassVar[Solver]
    HOMOGRAPHY: ClassVar[Solver]
    GEOMETRIC_HOMOGRAPHY: ClassVar[Solver]
    FUNDAMENTAL: ClassVar[Solver]
    ESSENTIAL: ClassVar[Solver]
    AFFINE: ClassVar[Solver]
    SIMILARITY: ClassVar[Solver]
    RIGID: ClassVar[Solver]
    LINE: ClassVar[Solver]
    PLANE: ClassVar[Solver]
    SPHERE: ClassVar[Solver]

class Estimate:
    status: Literal["ok", "too_few", "degenerate", "no_consensus"]
    model: Floats | None
    poses: list[tuple[Floats, Floats]]
    focal_length: float | None
    radial_distortion: float | None
    residuals: Floats
    threshold: float
    inlier_count: int
    usable_count: int
    iterations: int
    confidence: float
    log10_false_alarms: float
    is_focal_length_undetermined: bool
    is_scale_undetermined: bool
    has_metric_scale: bool | None
    covariance: Floats | None
    configuration: Literal["general", "planar", "rotation"] | None
    parallax_degrees: float | None

class Registration:
    estimate: Estimate
    pairs: Indices
    distinct_counts: list[int]
    required_iterations: float | None

def make_upright_spec(base: ModelSpec, directions: list[list[float]]) -> ModelSpec: ...
def transform_points(matrix: Floats, points: Floats) -> Floats: ...
def recover_pose(
    essential: list[list[float]], rays1: Floats, rays2: Floats, max_depth: float
) -> tuple[tuple[Floats, Floats], Mask]: ...
def estimate_model(
    spec: ModelSpec,
    point_sets: Sequence[Floats],
    settings: object,
    initial: object,
    covariance: bool,
    selects_model: bool,
) -> Estimate: ...
def estimate_models(
    problems: Sequence[tuple[ModelSpec, Sequence[Floats], object, object]],
    first_index: int,
    threads: int | None,
) -> list[Estimate]: ...
def estimate_instances(
    spec: ModelSpec, point_sets: Sequence[Floats], settings: object, max_instances: int
) -> list[Estimate]: ...
def register_point_sets(
    spec: ModelSpec,
    point_sets: Sequence[Floats],
    settings: object,
    initial: object,
    covariance: bool,
) -> Registration: ...

class Generator:
    def __init__(self, seed: int) -> None: ...
    @staticmethod
    def select_dense_sample(positions: Floats, count: int) -> list[int] | None: ...
    def sample_background(self, points: Floats, is_used: Mask) -> tuple[Floats, bool]: ...
    def draw_indices(self, bound: int, count: int) -> Indices: ...

def measure_columns(points: Floats) -> tuple[Floats, list[int]]: ...
def fit_custom(
    adapter: object, calibration: object, initial: object, settings: object
) -> tuple[Estimate, object]: ...
def solve(solver: Solver, first: Floats, second: Floats | None = None) -> list[Floats]: ...
def triangulate(
    x1: Floats, x2: Floats, projections: list[list[list[float]]], threads: int | None
) -> Floats: ...
def triangulate_with_cameras(
    x1: Floats,
    x2: Floats,
    cameras: tuple[Camera, Camera],
    rotation: list[list[float]],
    translation: list[float],
    threads: int | None,
) -> Floats: ...
def make_point_spec(cameras: Sequence[Camera], poses: Floats) -> ModelSpec: ...
def compute_required_samples(success_probability: float, confidence: float) -> float: ...
def threads_available(threads: int | None) -> int: ...
