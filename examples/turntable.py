"""Fits appearance manifolds to three objects, one view per 20°, and recognizes label and angle."""

import numpy as np
from skimage import data, transform

import fastransac as fr
from fastransac.plot.recognition import manifolds

y, x = np.mgrid[-32:32, -32:32] + 0.5
objects = {
    name: transform.resize(getattr(data, name)(), (64, 64)) * (np.hypot(x, y) < 28)
    for name in ("camera", "clock", "cell", "page")
}
views = [(name, angle) for name in list(objects)[:3] for angle in range(0, 360, 20)]
images = [transform.rotate(objects[name], angle) for name, angle in views]
model = fr.appearance.Manifolds.fit(images, *zip(*views, strict=True))

print(model.recognize(0.6 * transform.rotate(objects["camera"], 133)))
print(model.recognize(objects["page"]))
manifolds(model).figure.savefig("turntable.png")
