"""Hypothesis strategies for calls of OpenCV's estimators: overloads, flags and data."""

from dataclasses import dataclass

import cv2
import numpy as np
from hypothesis import strategies as st

K = np.array([[500.0, 0, 320], [0, 500, 240], [0, 0, 1]])
RVEC, TVEC = np.array([0.05, -0.2, 0.1]), np.array([0.8, 0.1, 0.2])
E = np.cross(np.eye(3), TVEC) @ cv2.Rodrigues(RVEC)[0]

# cv2's signatures. The parameters after "|" are optional.
OVERLOADS = {
    "findHomography": [
        "srcPoints dstPoints | method ransacReprojThreshold mask maxIters confidence",
        "srcPoints dstPoints params | mask",
    ],
    "findFundamentalMat": [
        "points1 points2 method ransacReprojThreshold confidence maxIters | mask",
        "points1 points2 | method ransacReprojThreshold confidence mask",
        "points1 points2 params | mask",
    ],
    "findEssentialMat": [
        "points1 points2 cameraMatrix | method prob threshold maxIters mask",
        "points1 points2 focal pp | method prob threshold maxIters mask",
        "points1 points2 cameraMatrix1 distCoeffs1 cameraMatrix2 distCoeffs2"
        " | method prob threshold mask",
        "points1 points2 cameraMatrix1 cameraMatrix2 dist_coeff1 dist_coeff2 params | mask",
    ],
    "recoverPose": [
        "points1 points2 cameraMatrix1 distCoeffs1 cameraMatrix2 distCoeffs2"
        " | E R t method prob threshold mask",
        "E points1 points2 cameraMatrix | R t mask",
        "E points1 points2 | R t focal pp mask",
        "E points1 points2 cameraMatrix distanceThresh | R t mask triangulatedPoints",
    ],
    "solvePnPRansac": [
        "objectPoints imagePoints cameraMatrix distCoeffs | rvec tvec useExtrinsicGuess"
        " iterationsCount reprojectionError confidence inliers flags",
        "objectPoints imagePoints cameraMatrix distCoeffs | rvec tvec inliers params",
    ],
    "estimateAffine2D": [
        "from_ to | inliers method ransacReprojThreshold maxIters confidence refineIters",
        "pts1 pts2 params | inliers",
    ],
    "estimateAffinePartial2D": [
        "from_ to | inliers method ransacReprojThreshold maxIters confidence refineIters"
    ],
    "estimateAffine3D": [
        "src dst | out inliers ransacThreshold confidence",
        "src dst | force_rotation",
    ],
}
LAYOUTS = {
    "rows": lambda x: x,
    "column of points": lambda x: x[:, None],
    "row of points": lambda x: x[None],
    "transposed": lambda x: x.T,
    "homogeneous": lambda x: np.hstack([x, np.ones_like(x[:, :1])]) if x.shape[1] == 2 else x,
}
USAC_METHODS = range(cv2.USAC_DEFAULT, cv2.USAC_MAGSAC + 1)
CONSISTENT_SCENES = ("exact", "outliers")
DEGENERATE_SCENES = ("coincident", "collinear", "coplanar", "nan")


@dataclass
class Call:
    function_name: str
    scene: str
    layout: str
    point_count: int
    # By name, in the order of the overload. The first `positional_count` are passed by position.
    arguments: dict
    positional_count: int
    is_umat: bool

    def run(self, module):
        def prepare(value):
            if not isinstance(value, np.ndarray):
                return value
            # cv2 writes into its arguments.
            return cv2.UMat(value.copy()) if self.is_umat and value.size else value.copy()

        items = [(name, prepare(value)) for name, value in self.arguments.items()]
        args = [value for _, value in items[: self.positional_count]]
        return getattr(module, self.function_name)(*args, **dict(items[self.positional_count :]))


def make_point_sets(function_name, scene, point_count, rng):
    world = rng.uniform([-2, -1.5, 4], [2, 1.5, 8], (point_count, 3))
    if scene in ("coincident", "collinear", "coplanar"):
        axes = {"coincident": [0, 1, 2], "collinear": [1, 2], "coplanar": [2]}[scene]
        world[:, axes] = np.array([1, 1, 5])[axes]
    moved = world @ cv2.Rodrigues(RVEC)[0].T + TVEC
    x1, x2 = (points[:, :2] / points[:, 2:] * 500 + [320, 240] for points in (world, moved))
    if function_name == "estimateAffine3D":
        first, second = 100 * world, 120 * moved
    elif function_name == "solvePnPRansac":
        first, second = world, x2
    elif function_name.startswith(("findHomography", "estimateAffine")):
        first, second = x1, x1 @ [[0.9, 0.2], [-0.2, 0.9]] + 15
    else:
        first, second = x1, x2
    if scene in ("outliers", "random"):
        start = 0 if scene == "random" else point_count - point_count // 10
        second[start:] = rng.uniform(0, 640, second[start:].shape)
    if scene == "nan":
        second[-1:] = np.nan
    return first, second


def make_usac_params(threshold=1.5, confidence=0.99, sampler=cv2.SAMPLING_UNIFORM, seed=0):
    params = cv2.UsacParams()
    params.threshold, params.confidence, params.maxIterations = threshold, confidence, 200
    params.sampler, params.randomGeneratorState = sampler, seed
    return params


def get_value_strategy(name, point_count):
    thresholds = st.sampled_from([3.0, 3, np.float32(2), 5.0, np.inf, -3.0, 0])
    confidences = st.sampled_from([0.99, 0.999, 0.995, np.float32(0.99), 99, -1.0])
    methods = [cv2.RANSAC, cv2.LMEDS, cv2.RHO, 0, 1, 2, 10, np.int32(8), 99, *USAC_METHODS]
    match name.rstrip("12"):
        case "method":
            return st.sampled_from(methods)
        case "flags":
            return st.sampled_from([0, 1, 2, 3, 6, 32, 33, 35, 36, 37, 38])
        case "ransacReprojThreshold" | "ransacThreshold" | "threshold" | "reprojectionError":
            return thresholds
        case "confidence" | "prob":
            return confidences
        case "maxIters" | "iterationsCount" | "refineIters":
            return st.sampled_from([100, np.int64(200), 0, -1])
        case "params":
            samplers = st.sampled_from([cv2.SAMPLING_UNIFORM, cv2.SAMPLING_PROSAC])
            return st.builds(
                make_usac_params, thresholds, confidences, samplers, st.integers(-1, 1)
            )
        case "cameraMatrix":
            return st.sampled_from([K, K.astype("f4"), K.astype("i4"), *[K] * 6, K[:2], None])
        case "distCoeffs" | "dist_coeff":
            arrays = [np.zeros(shape) for shape in (4, (1, 5), (8, 1), 12, 14, 0, 3)]
            return st.sampled_from([None, 0, 0.0, (), (0, 0, 0, 0, 0), *arrays])
        case "focal":
            return st.sampled_from([500, 500.0])
        case "pp":
            return st.sampled_from([(320, 240), [320.0, 240.0], np.array([320.0, 240])])
        case "distanceThresh":
            return st.sampled_from([50, 7.0, np.inf, 0])
        case "useExtrinsicGuess":
            return st.sampled_from([False, 0, np.False_])
        case "force_rotation":
            return st.sampled_from([True, False, 2])
        case "E":
            return st.sampled_from([E, -2 * E, E.ravel()])
        case "mask" | "inliers":
            some = (np.arange(point_count) % 3 > 0)[:, None]
            return st.sampled_from([None, np.empty(0, "u1"), some.astype("u1"), some])
    return st.none()


@st.composite
def draw_call(draw, function_name):
    required, optional = map(str.split, draw(st.sampled_from(OVERLOADS[function_name])).split("|"))
    scene = draw(st.sampled_from([*CONSISTENT_SCENES * 2, "random", *DEGENERATE_SCENES]))
    point_count = draw(st.sampled_from([30, 20, 40, 60] * 3 + [*range(10)]))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    dtype = draw(st.sampled_from(["f8", "f4"]))
    point_sets = [x.astype(dtype) for x in make_point_sets(function_name, scene, point_count, rng)]
    # Under 5 points, some layouts have equal shapes.
    layout = draw(st.sampled_from(["rows"] * 4 + [*LAYOUTS])) if point_count > 4 else "rows"
    point_sets = [np.ascontiguousarray(LAYOUTS[layout](x)) for x in point_sets]
    point_names = [name for name in required if name != "E"][:2]
    arguments = dict(zip(point_names, point_sets, strict=True))
    names = [*required, *optional]
    positional_count = draw(st.integers(0, len(names)))
    names = [
        name
        for index, name in enumerate(names)
        if name in required or index < positional_count or draw(st.booleans())
    ]
    for name in names:
        if name not in arguments:
            is_none = name in optional and draw(st.integers(0, 4)) == 4
            arguments[name] = None if is_none else draw(get_value_strategy(name, point_count))
    is_umat = point_count > 0 and draw(st.integers(0, 7)) == 7
    ordered = {name: arguments[name] for name in names}
    return Call(function_name, scene, layout, point_count, ordered, positional_count, is_umat)
