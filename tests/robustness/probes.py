"""Values of many types, and the arguments for which each is valid."""

import numpy as np

PROBES = {
    "None": None,
    "True": True,
    "0": 0,
    "-1": -1,
    "2**62": 2**62,
    "2**70": 2**70,
    "10**400": 10**400,
    "0.5": 0.5,
    "-1e308": -1e308,
    "1e308": 1e308,
    "5e-324": 5e-324,
    "nan": np.nan,
    "inf": np.inf,
    "complex": 1j,
    "float32": np.float32(2),
    "empty str": "",
    "str": "text",
    "bytes": b"text",
    "object": object(),
    "empty dict": {},
    "dict": {"text": 1},
    "[]": [],
    "[[]]": [[]],
    "[None]": [None],
    "ragged list": [[1], [2, 3]],
    "str list": ["a", "b"],
    "0-D array": np.array(1.5),
    "1-D array": np.zeros(3),
    "2x2 array": np.zeros((2, 2)),
    "5-D array": np.zeros((2,) * 5),
}

ANY = set(PROBES)
NONE = {"None"}
FLAG = {"True", "0"}
POSITIVE_COUNT = {"2**62"}
COUNT = POSITIVE_COUNT | {"0"}
INTEGER = COUNT | {"-1", "2**70", "10**400"}
FRACTION = {"0", "0.5", "5e-324"}
POSITIVE = {"2**62", "2**70", "0.5", "1e308", "5e-324", "float32"}
NON_NEGATIVE = POSITIVE | {"0", "inf"}
FINITE = POSITIVE | {"0", "-1", "-1e308"}
STRING = {"empty str", "str"}
EMPTY_ITERABLE = {"empty str", "empty dict", "[]"}
POINTS = {"[]", "2x2 array"}
IMAGE = {"[[]]", "2x2 array"}

# By argument name, the probes that a function may accept. Any other must raise, except None where
# it is the default.
_VALID_BY_NAME = {
    "allow_mirror covariance keep_initial mirrored mutual overwrite": FLAG,
    "single_camera": FLAG,
    "components count k levels max_side neighbours sample_size threads": POSITIVE_COUNT,
    "iterations max_corners max_features max_points": COUNT,
    "seed verify": COUNT,
    "enough_inliers limit max_iterations min_inliers": COUNT | NONE,
    "confidence inlier_ratio max_share min_coverage ratio span": FRACTION,
    "magnification min_score threshold tolerance": POSITIVE,
    "margin max_distance max_error max_radius min_depth min_distance": NON_NEGATIVE,
    "min_radius time_limit": NON_NEGATIVE,
    "max_false_alarms": POSITIVE | {"inf"},
    "ax exclude": NONE,
    "high low": FINITE | {"inf"},
    "a b base descriptors features pixels points query": POINTS,
    "image image1 image2 matrix template": IMAGE,
    "mask_or_outline shape": POINTS | IMAGE,
    "distortion": POINTS | IMAGE | NONE,
    "found images matches models pairs problems": EMPTY_ITERABLE,
    "name": STRING | INTEGER,
    "label": {"0"},
    "database": {"str"},
    "path": {"str", "bytes"},
}
_VALID = {name: probes for names, probes in _VALID_BY_NAME.items() for name in names.split()}
# Further valid probes of one function's argument.
_ALSO_VALID = {
    ("appearance.Eigenspace.complete", "known"): FINITE | {"True", "nan", "inf", "0-D array"},
    ("appearance.Eigenspace.fit", "images"): {"2x2 array", "5-D array"},
    ("appearance.Manifolds.trace", "degrees"): {"[]", "1-D array"},
    ("find_template", "max_matches"): POSITIVE_COUNT,
    ("find_template", "min_score"): FRACTION,
    ("find_template", "scales"): POSITIVE | {"0-D array"},
    ("fit_circle", "initial"): {"1-D array"},
    ("fit_line", "initial"): {"2x2 array"},
    ("fit_point", "initial"): {"1-D array"},
    ("Index.search", "exclude"): STRING | INTEGER | EMPTY_ITERABLE | {"dict", "str list"},
    ("Index.search_batch", "queries"): EMPTY_ITERABLE | {"[[]]"},
    ("match", "ratio"): NONE,
    ("match_batch", "ratio"): NONE,
    ("match_guided", "max_distance"): NONE,
    ("match_guided", "ratio"): NONE,
    ("opencv.from_dmatches", "matches"): {"[[]]"},
    ("plot.contact_sheet", "images"): {"dict", "[[]]"},
    ("plot.contact_sheet", "query"): IMAGE,
    ("shapes.trace_outline", "mask"): IMAGE,
    ("warp_image", "fill"): {"0", "float32"},
}
# As in cv2, None selects the default, and most numbers are clamped. Outputs are ignored.
_VALID_IN_OPENCV_BY_NAME = {
    "mask inliers out rvec tvec R t": ANY,
    "confidence prob ransacReprojThreshold ransacThreshold": FINITE | {"inf"},
    "reprojectionError threshold": FINITE | {"inf"},
    "flags iterationsCount maxIters method": COUNT | {"-1"},
    "refineIters": COUNT,
    "useExtrinsicGuess": INTEGER | FLAG,
    "distCoeffs": FINITE | POINTS | IMAGE | {"True", "0-D array"},
}
_VALID_IN_OPENCV = {
    name: probes | NONE
    for names, probes in _VALID_IN_OPENCV_BY_NAME.items()
    for name in names.split()
}


def get_valid_probes(function_name, argument_name):
    if function_name.startswith("opencv.") and argument_name in _VALID_IN_OPENCV:
        return _VALID_IN_OPENCV[argument_name]
    return _VALID.get(argument_name, set()) | _ALSO_VALID.get((function_name, argument_name), set())
