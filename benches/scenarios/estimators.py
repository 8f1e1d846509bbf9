"""The estimators under test, and the properties that their problems depend on."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class EstimatorSpec:
    model: str  # The estimator is `fastransac.fit_{model}`.
    family: str  # "primitive", "transform", "relative_pose" or "absolute_pose".
    dimension: int  # Of the points that the residual is measured in.
    sample_size: int
    parameter_count: int
    codimension: int  # The number of components of a residual.
    geometries: tuple[str, ...]  # The levels that apply, besides "general".
    is_calibrated: bool = False
    relative_cost: float = 1  # Time per problem, relative to a line. It sets the number of seeds.
    unknown_camera_count: int = 0  # Of two views: those whose focal length is estimated.
    scene: str = ""  # A key of `rig_scenes.SCENE_CLASSES`, if not the family's scene.


_LINEAR = ("long_axes", "far_origin")
_ROUND = ("partial", "far_origin")
_SPATIAL = ("planar", *_LINEAR)
_MIRRORING = ("mirrored", *_LINEAR)
_MOTIONS = ("planar", "short_baseline", "forward", "rotation")

ESTIMATORS = {
    "line_2d": EstimatorSpec("line", "primitive", 2, 2, 2, 1, _LINEAR),
    "line_3d": EstimatorSpec("line", "primitive", 3, 2, 4, 2, _LINEAR),
    "plane": EstimatorSpec("plane", "primitive", 3, 3, 3, 1, _LINEAR),
    "circle": EstimatorSpec("circle", "primitive", 2, 3, 3, 1, _ROUND),
    "sphere": EstimatorSpec("sphere", "primitive", 3, 4, 4, 1, _ROUND),
    "ellipse": EstimatorSpec("ellipse", "primitive", 2, 5, 5, 1, _ROUND, False, 3),
    "cylinder": EstimatorSpec("cylinder", "primitive", 3, 5, 5, 1, _ROUND, False, 4),
    "rigid_2d": EstimatorSpec("rigid", "transform", 2, 2, 3, 2, _LINEAR),
    "rigid_3d": EstimatorSpec("rigid", "transform", 3, 3, 6, 3, _SPATIAL),
    "similarity_2d": EstimatorSpec("similarity", "transform", 2, 2, 4, 2, _LINEAR),
    "similarity_3d": EstimatorSpec("similarity", "transform", 3, 3, 7, 3, _SPATIAL),
    "affine_2d": EstimatorSpec("affine", "transform", 2, 3, 6, 2, _MIRRORING),
    "affine_3d": EstimatorSpec("affine", "transform", 3, 4, 12, 3, _MIRRORING),
    "homography": EstimatorSpec("homography", "transform", 2, 4, 8, 2, _MIRRORING),
    "fundamental": EstimatorSpec("fundamental", "relative_pose", 2, 7, 7, 1, _MOTIONS, False, 3),
    "essential": EstimatorSpec("essential", "relative_pose", 2, 5, 5, 1, _MOTIONS, True, 3),
    # The homography, with 8 parameters, is the largest of the models that `fit_two_view` returns.
    "two_view": EstimatorSpec("two_view", "relative_pose", 2, 5, 8, 1, _MOTIONS, True, 4),
    "two_view_uncalibrated": EstimatorSpec(
        "two_view", "relative_pose", 2, 7, 8, 1, _MOTIONS, False, 4
    ),
    "point": EstimatorSpec("point", "point", 2, 2, 3, 2, ("short_baseline", "far_origin"), True),
    "essential_focal": EstimatorSpec("essential", "self_calibration", 2, 6, 6, 1, (), False, 8, 2),
    "essential_one_focal": EstimatorSpec(
        "essential", "self_calibration", 2, 6, 6, 1, (), False, 8, 1
    ),
    "rotation": EstimatorSpec("rotation", "self_calibration", 2, 2, 3, 2, (), True),
    "rotation_focal": EstimatorSpec("rotation", "self_calibration", 2, 3, 5, 2, (), False, 2, 2),
    "absolute_pose": EstimatorSpec("absolute_pose", "absolute_pose", 2, 3, 6, 2, _SPATIAL, True),
    "absolute_pose_focal": EstimatorSpec(
        "absolute_pose", "absolute_pose", 2, 5, 7, 2, _SPATIAL, False, 3
    ),
}
ESTIMATORS |= {
    "absolute_pose_gravity": replace(ESTIMATORS["absolute_pose"], scene="upright_absolute_pose"),
    "essential_gravity": replace(ESTIMATORS["essential"], scene="upright_relative_pose"),
    "rig_absolute_pose": replace(
        ESTIMATORS["absolute_pose"], model="rig_absolute_pose", scene="rig_absolute_pose"
    ),
    "rig_relative_pose": EstimatorSpec(
        *("rig_relative_pose", "rig", 2, 6, 6, 1, ("planar", "translation", "one_center"), True, 6),
        scene="rig_relative_pose",
    ),
}
