"""Finds a silhouette seen in perspective, and shows its invariants."""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data, transform

import fastransac as fr
from fastransac.plot.recognition import shape_match

horse = ~data.horse()
library = fr.shapes.ShapeLibrary()
library.add("horse", horse)
library.add("arrow", [[0, 2], [6, 2], [6, 0], [10, 3], [6, 6], [6, 4], [0, 4]])

homography = transform.ProjectiveTransform([[0.9, 0.5, 10], [-0.4, 0.8, 190], [9e-4, 3e-4, 1]])
query = transform.warp(horse, homography.inverse, output_shape=(450, 450))
hits = library.search(query, transform="projective")
print(*hits, sep="\n")

figure, (match, signature, frame) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
shape_match(hits[0], ax=match)
outline = fr.shapes.trace_outline(horse)
for points, style in ((outline, "-"), (outline @ [[1, 0.4], [0.8, 2]], "--")):
    signature.plot(np.arange(128) / 128, fr.shapes.outline_signature(points), style)
for points, style in ((outline, "-"), (homography(outline), "--")):
    widest = max(fr.shapes.canonical_frames(points), key=lambda candidate: np.ptp(candidate.curve))
    frame.plot(*widest.curve.T, style)
signature.set(title="signature, before and after a shear", xlabel="affine arc length")
frame.set(title="a concavity's canonical frame, in both views")
figure.savefig("find_shape.png")
