"""Computes the principal components of faces, and reconstructs the occluded half of another."""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import fastransac as fr
from fastransac.plot.recognition import modes

faces = data.lfw_subset()[:100]
training_faces, test_face = faces[:-1], faces[-1]
eigenspace = fr.appearance.Eigenspace.fit(training_faces, components=30)
print(eigenspace)

occluded = test_face.copy()
occluded[:, 13:] = np.nan
restored = eigenspace.complete(occluded)
nearest_label = eigenspace.identify(test_face).label
print(f"error {np.std(restored - test_face):.3f}; nearest known face: {nearest_label}")

figure, (modes_axis, faces_axis) = plt.subplots(
    2, figsize=(8, 6), height_ratios=[3, 1], layout="constrained"
)
modes(eigenspace, 8, ax=modes_axis)
faces_axis.imshow(
    np.hstack(
        [occluded, restored, test_face, *eigenspace.morph(training_faces[0], training_faces[1], 5)]
    ),
    cmap="gray",
)
faces_axis.set(title="half a face, restored, the truth; a morph", xticks=[], yticks=[])
figure.savefig("eigenfaces.png")
