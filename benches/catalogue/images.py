"""Features, tracking and templates."""

import numpy as np

import fastransac as fr

from .case import Call, Sizes, case, cv2
from .inputs import PIXELS, make_image, make_image_pair, sample_image_points


def make_mask_argument(image):
    return {"mask": image > 60}


@case("extract intensity_regions", PIXELS, method="intensity_regions")
@case("extract edge_regions", PIXELS, method="edge_regions")
@case("extract hessian_affine", PIXELS, method="hessian_affine")
@case("extract mser", PIXELS, "OpenCV, no descriptors", method="mser")
@case("extract harris", PIXELS, "OpenCV, no descriptors", method="harris")
@case("extract orb", PIXELS, "OpenCV", method="orb")
@case("extract sift", PIXELS, "OpenCV", method="sift")
def _(pixels, method):
    image = make_image(pixels)
    peers = {
        "sift": lambda: cv2.SIFT_create(4000).detectAndCompute(image, None),
        # By default it skips a border of 31 pixels, which is all of a small image.
        "orb": lambda: cv2.ORB_create(4000, edgeThreshold=8).detectAndCompute(image, None),
        "harris": lambda: cv2.goodFeaturesToTrack(image, 4000, 1e-4, 1, useHarrisDetector=True),
        "mser": lambda: cv2.MSER_create().detectRegions(image),
    }
    return Call(
        fr.extract, {"image": image, "method": method}, peers.get(method), make_mask_argument(image)
    )


@case("extract_batch", Sizes("images", 1, 5), "OpenCV")
def _(count):
    images = [make_image(160 * 120, seed) for seed in range(count)]
    return Call(
        fr.extract_batch,
        {"images": images},
        lambda: [cv2.SIFT_create(4000).detectAndCompute(image, None) for image in images],
        make_mask_argument(images[0]),
    )


@case("match_images", PIXELS)
def _(pixels):
    image1, image2 = make_image_pair(pixels)
    return Call(fr.match_images, {"image1": image1, "image2": image2})


@case("warp_image", PIXELS, "OpenCV")
def _(pixels):
    image = make_image(pixels)
    H, size = np.array([[1, 0.1, -3], [-0.08, 1.02, 4], [3e-5, -2e-5, 1]]), image.shape[::-1]
    return Call(
        fr.warp_image,
        {"image": image, "fit": H, "output_size": size},
        lambda: cv2.warpPerspective(image, H, size),
    )


@case("find_corners", PIXELS, "OpenCV")
def _(pixels):
    image = make_image(pixels)
    return Call(
        fr.find_corners,
        {"image": image},
        lambda: cv2.goodFeaturesToTrack(image, 1000, 0.01, 5),
        make_mask_argument(image),
    )


@case("track", PIXELS, "OpenCV")
def _(pixels):
    first, second = make_image_pair(pixels)
    points = sample_image_points(first, pixels // 300).astype("f4")

    def track_forward_backward():
        forward = cv2.calcOpticalFlowPyrLK(first, second, points, None, winSize=(9, 9))[0]
        return cv2.calcOpticalFlowPyrLK(second, first, forward, None, winSize=(9, 9))

    arguments = {"first": first, "second": second, "points": points}
    return Call(fr.track, arguments, track_forward_backward, {"guesses": points})


@case("Tracker", Sizes("call", 1))
def _(_):
    return Call(fr.Tracker, {})


def make_started_tracker(frame):
    tracker = fr.Tracker()
    tracker.update(frame)
    return tracker


@case("Tracker.update", PIXELS)
def _(pixels):
    first, second = make_image_pair(pixels)
    return Call(
        "update",
        {"frame": second},
        None,
        make_mask_argument(second),
        lambda: make_started_tracker(first),
    )


@case("Tracker.reset", Sizes("call", 1))
def _(_):
    return Call("reset", {}, setup=lambda: make_started_tracker(make_image(PIXELS.small)))


@case("find_template", PIXELS)
def _(pixels):
    image = make_image(pixels)
    return Call(fr.find_template, {"image": image, "template": np.array(image[20:44, 30:54])})


@case("match_template", PIXELS, "OpenCV")
def _(pixels):
    image = make_image(pixels)
    template = np.array(image[20:44, 30:54])
    return Call(
        fr.match_template,
        {"image": image, "template": template},
        lambda: cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED),
    )
