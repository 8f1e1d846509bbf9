"""Synthetic images with ground-truth matches."""

import numpy as np
from PIL import Image

import fastransac as fr
from fastransac._retrieval.encoding import encode_image

KINDS = ["floats", "cosine", "bytes", "bits"]


def make_view(kind, scene, noise=0, count=120):
    """Features of a scene. A nonzero `noise` seeds descriptor noise, and scales the points by 2."""
    rng = np.random.default_rng(scene)
    points, rows = rng.uniform(0, 500, (count, 2)), rng.uniform(30, 225, (count, 32))
    if noise:
        points, rows = 2 * points + 5, rows + np.random.default_rng(noise).normal(0, 8, rows.shape)
    if kind == "bits":
        return fr.Features(points, (rows[:, :, None] > np.linspace(50, 205, 8)).reshape(count, -1))
    rows = rows.clip(0, 255).astype("u1" if kind == "bytes" else "f4")
    return fr.Features(points, rows, metric="cosine" if kind == "cosine" else "l2")


def train_vocabulary(kind, **options):
    return fr.Vocabulary.train([make_view(kind, scene) for scene in range(30)], **options)


def build_index(vocabulary, scenes, kind="floats"):
    index = fr.Index(vocabulary)
    for scene in scenes:
        index.add(scene, make_view(kind, scene))
    return index


def get_rankings(index):
    """The full rankings of a few queries."""
    return index.search_batch(
        [make_view("floats", scene, noise=1) for scene in range(0, 40, 7)], k=99
    )


def make_texture(seed):
    """An image of random blobs, for a `Recognizer`."""
    coarse = np.random.default_rng(seed).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((112, 112), Image.Resampling.BICUBIC))


def build_recognizer(seeds):
    recognizer = fr.Recognizer()
    for seed in seeds:
        recognizer.add(f"object-{seed}", make_texture(seed))
    return recognizer


def get_signature_bytes(vocabulary, features):
    """Each feature's signature as an index file stores it."""
    signatures = encode_image(vocabulary, None, features, 1).signatures
    # A feature at the center of its word has a signature of equal bits.
    return [signature.tobytes() for signature in signatures if 8 < signature.bit_count() < 56]


def read_directory_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.iterdir())
