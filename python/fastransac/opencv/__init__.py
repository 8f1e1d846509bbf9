"""OpenCV's estimator calls, with its arguments, thresholds and return shapes.

Only `to_keypoints` and `to_dmatches` need cv2 itself.

>>> import numpy as np
>>> from fastransac import opencv
>>> points = np.random.default_rng(0).uniform(0, 640, (50, 1, 2))
>>> H, mask = opencv.findHomography(points, points + 5, opencv.RANSAC, 3.0)
>>> H[:2, 2].round(6), mask.shape
(array([5., 5.]), (50, 1))
"""

from .absolute_pose import solvePnPRansac as solvePnPRansac
from .convert import from_dmatches as from_dmatches
from .convert import from_keypoints as from_keypoints
from .convert import to_dmatches as to_dmatches
from .convert import to_keypoints as to_keypoints
from .epipolar import findEssentialMat as findEssentialMat
from .epipolar import findFundamentalMat as findFundamentalMat
from .flags import *  # noqa: F403
from .relative_pose import recoverPose as recoverPose
from .transforms import estimateAffine2D as estimateAffine2D
from .transforms import estimateAffine3D as estimateAffine3D
from .transforms import estimateAffinePartial2D as estimateAffinePartial2D
from .transforms import findHomography as findHomography
