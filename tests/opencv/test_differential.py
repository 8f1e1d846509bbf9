"""Drawn calls go to cv2 and to the adapter. They may differ only as docs/opencv.md lists."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastransac import opencv

from .calls import CONSISTENT_SCENES, DEGENERATE_SCENES, OVERLOADS, USAC_METHODS, K, draw_call

# The largest minimal sample.
SAMPLE_SIZE = 8
OUTPUT_NAMES = ("mask", "inliers", "out")


def download(value):
    return value.get() if isinstance(value, cv2.UMat) else value


def describe_type(value):
    array = download(value)
    return type(value), (array.shape, array.dtype) if isinstance(array, np.ndarray) else None


def has_model(result):
    if type(result[0]) is int:  # recoverPose
        return download(result[1]) is not None
    return result[0] is not None and result[0] is not False


def get_setting(call, *names):
    """The value of one of the arguments `names`, or of the last name's field in `params`."""
    if (params := call.arguments.get("params")) is not None:
        return getattr(params, names[-1])
    return next((call.arguments[name] for name in names if name in call.arguments), None)


def get_method(call):
    return call.arguments.get("method") or call.arguments.get("flags")


def may_accept_more(call, error):
    """Whether the call is of a kind that only the adapter accepts."""
    name, arguments = call.function_name, call.arguments
    is_positional_overload = (
        name == "recoverPose"
        and next(iter(arguments)) == "E"
        and call.positional_count >= (6 if "cameraMatrix" in arguments else 4)
    )
    is_further_method = name.startswith("estimateAffine") and get_method(call) in (
        cv2.RHO,
        *USAC_METHODS,
    )
    is_wrong_model = get_method(call) == cv2.USAC_FM_8PTS and "model.empty" in str(error)
    has_array_as_point = call.is_umat and isinstance(arguments.get("pp"), np.ndarray)
    has_too_few_points = call.point_count < SAMPLE_SIZE and any(
        text in str(error) for text in ("sample_size", "mergePoints", "At least", "_E.cols", "npoi")
    )
    is_solver_assertion = "coeffs[n]" in str(error) or (
        any(text in str(error) for text in ("_E.cols", "getNeighbors")) and not is_solvable(call)
    )
    return (
        call.layout == "homogeneous"
        or is_positional_overload
        or is_further_method
        or is_wrong_model
        or has_array_as_point
        or has_too_few_points
        or is_solver_assertion
    )


def is_solvable(call):
    """Whether any correct search must find the true model."""
    threshold = get_setting(
        call, "ransacReprojThreshold", "ransacThreshold", "reprojectionError", "threshold"
    )
    iterations = get_setting(call, "maxIters", "iterationsCount", "maxIterations")
    if call.function_name == "findFundamentalMat" and call.positional_count == 6:
        iterations = iterations or 0  # cv2 reads a `mask` of None at this position as `maxIters=0`.
    confidence = get_setting(call, "prob", "confidence")
    is_probability = confidence is None or 0 < confidence < 1
    is_cv2_failure = (get_method(call) == cv2.RHO and not is_probability) or (
        get_method(call) in (cv2.RHO, cv2.USAC_MAGSAC) and threshold == np.inf
    )
    return (
        call.scene in CONSISTENT_SCENES
        and call.point_count > SAMPLE_SIZE
        and threshold != 0
        and (iterations is None or iterations > 1)
        and not is_cv2_failure
    )


def assert_same_outcome(call):
    try:
        expected = call.run(cv2)
    except cv2.error as error:
        if not may_accept_more(call, error):
            with pytest.raises((TypeError, ValueError)):
                call.run(opencv)
        return
    try:
        actual = call.run(opencv)
    except ValueError as error:
        # Where cv2 returns an arbitrary rotation or NaN, or never reads the invalid argument.
        is_undetermined = "collinear" in str(error) and not is_solvable(call)
        if is_undetermined or ("coefficients" in str(error) and not has_model(expected)):
            return
        raise
    assert len(actual) == len(expected)
    if is_solvable(call):
        assert has_model(actual) == has_model(expected)
    if has_model(actual) != has_model(expected):
        return
    for value, reference in zip(actual, expected, strict=True):
        if download(value) is None and any(
            call.arguments.get(name) is not None for name in (*OUTPUT_NAMES, "force_rotation")
        ):
            continue  # cv2 returns an output argument that it did not write.
        if describe_type(value) != describe_type(reference):
            assert_only_row_count_differs(call, download(value), download(reference))


def assert_only_row_count_differs(call, actual, expected):
    """Inlier indices and stacked solutions have as many rows as the search found."""
    is_stacked = call.point_count in (5, 7) and call.scene in DEGENERATE_SCENES
    if not (is_stacked and actual.shape[1] == expected.shape[1] == 3):
        assert call.function_name == "solvePnPRansac"
        assert not (is_solvable(call) and call.scene == "exact")
        assert all(x is None or (x.dtype, x.shape[1]) == (np.int32, 1) for x in (actual, expected))


@pytest.mark.parametrize("function_name", OVERLOADS)
@settings(max_examples=200)
@given(st.data())
def test_drawn_call_has_the_acceptance_types_and_success_of_cv2(function_name, data):
    assert_same_outcome(data.draw(draw_call(function_name)))


@pytest.mark.parametrize("function_name", OVERLOADS)
def test_overload_table_has_the_parameters_of_cv2(function_name):
    signatures = [
        line.partition("(")[2].partition(")")[0].replace("[", "").replace("]", "").split(", ")
        for line in getattr(cv2, function_name).__doc__.splitlines()
        if line.startswith(f"{function_name}(")
    ]
    assert [each.replace("|", "").split() for each in OVERLOADS[function_name]] == signatures


@pytest.mark.parametrize(
    ("function_name", "kwargs", "point_counts"),
    [
        ("findHomography", {"method": cv2.RANSAC}, (5, 6)),
        ("findHomography", {"method": cv2.RHO}, (5, 8, 100)),
        ("findHomography", {"method": cv2.USAC_MAGSAC}, (4, 5, 7)),
        ("findFundamentalMat", {"method": cv2.USAC_DEFAULT}, (7, 8)),
        ("solvePnPRansac", {"cameraMatrix": K, "distCoeffs": None}, (6, 10, 30, 1000)),
        ("solvePnPRansac", {"cameraMatrix": K, "distCoeffs": None}, (4,) * 5),
    ],
)
def test_random_matches_fail_where_cv2_fails(function_name, kwargs, point_counts):
    rng, successes = np.random.default_rng(0), []
    for point_count in point_counts * 30:
        first, second = rng.uniform(0, [640, 480], (2, point_count, 2))
        if function_name == "solvePnPRansac":
            first = rng.uniform([-2, -2, 4], [2, 2, 8], (point_count, 3))
        if not has_model(getattr(cv2, function_name)(first, second, **kwargs)):
            successes.append(has_model(getattr(opencv, function_name)(first, second, **kwargs)))
    assert len(successes) >= 5
    assert np.mean(successes) <= 0.05
