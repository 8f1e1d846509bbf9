"""Search and `find_duplicates` on archives with copies and overlays; the strength of verification.

The archives are written under --out and kept. Times are processor times.
"""

import time
from functools import partial
from itertools import combinations

import numpy as np
from PIL import Image, ImageOps
from scipy.fft import dctn

import fastransac as fr

from .. import archives
from ..harness import print_table

_MAX_HASH_DISTANCE = 10


def measure_seconds(call):
    start = time.process_time()
    return call(), time.process_time() - start


def load_archive(settings, name, make_images, edits):
    kind = ("real" if settings.data else "synthetic") + "-quick" * settings.quick
    directory = settings.output_directory / f"archive-{kind}-{name}"
    if not directory.exists():
        partial_directory = directory.with_suffix(".partial")
        partial_directory.mkdir(parents=True, exist_ok=True)
        archives.write_archive(partial_directory, make_images(), edits, seed=1)
        partial_directory.rename(directory)
    return sorted(directory.glob("*.jpg"))


def iterate_photos(settings, selection):
    numbers = range(1000)[selection][: 14 if settings.quick else None]
    if settings.data is None:
        return map(archives.make_synthetic_photo, numbers)
    paths = sorted((settings.data / "ukbench").glob("*.jpg"))
    return (Image.open(paths[number]) for number in numbers)


def load_photo_archives(settings):
    def iterate_varied_photos():
        for index, photo in enumerate(iterate_photos(settings, slice(561, None, 4))):
            yield (photo, photo.resize((800, 600)), photo.crop((80, 0, 560, 480)))[index % 3]

    def iterate_held_out_photos():
        if settings.data is None:
            return iterate_photos(settings, slice(2, 400, 4))
        patterns = "landmarks/reference/*.jpg", "oxford/*/1.jpg", "wxbs/*/1.jpg"
        paths = [path for pattern in patterns for path in sorted(settings.data.glob(pattern))]
        del paths[20]  # It shows the same building as landmark 4.
        paths = paths[: 14 if settings.quick else None]
        return (ImageOps.contain(Image.open(path), (720, 720)) for path in paths)

    iterate_fixed_photos = partial(iterate_photos, settings, slice(0, 560, 4))
    return {
        "fixed": load_archive(settings, "fixed", iterate_fixed_photos, archives.FIXED_EDITS),
        "varied": load_archive(settings, "varied", iterate_varied_photos, archives.VARIED_EDITS),
        "held-out": load_archive(
            settings, "held-out", iterate_held_out_photos, archives.HELD_OUT_EDITS
        ),
    }


def compute_recall_and_precision(found_pairs, true_pairs, required_pairs=None):
    required_pairs = true_pairs if required_pairs is None else required_pairs
    recall = len(found_pairs & required_pairs) / len(required_pairs)
    return recall, len(found_pairs & true_pairs) / max(1, len(found_pairs))


def benchmark_search(settings):
    rows, threads = [], settings.threads
    for name, paths in load_photo_archives(settings).items():
        features = fr.extract_batch(paths, threads=threads)
        index = fr.Index(fr.Vocabulary.train(features, threads=threads))
        index.add_batch(enumerate(features), threads=threads)
        results = index.search_batch(features, 20, 20, range(len(paths)), threads=threads)
        verified = {
            (query, paths[hit.name])
            for query, hits in zip(paths, results, strict=True)
            for hit in hits
            if hit.fit
        }
        true_pairs = {
            (a, b) for pair in archives.list_true_pairs(paths) for a, b in [pair, [*pair][::-1]]
        }
        required = {pair for pair in true_pairs if not any("mirrored" in p.name for p in pair)}
        rows.append(
            [name, len(paths), *compute_recall_and_precision(verified, true_pairs, required)]
        )
    print_table("Verified search", ["archive", "files", "recall", "precision"], rows)


def compute_perceptual_hash(path):
    """pHash (Zauner 2010): the signs of the 8 x 8 lowest frequencies about their median."""
    with Image.open(path) as image:
        image.draft("L", (64, 64))
        pixels = np.asarray(image.convert("L").resize((32, 32), Image.Resampling.LANCZOS), float)
    frequencies = dctn(pixels)[:8, :8].ravel()
    return np.packbits(frequencies > np.median(frequencies)).view(np.uint64)[0]


def find_hash_pairs(paths):
    hashes = np.array([compute_perceptual_hash(path) for path in paths])
    return {
        frozenset((paths[first], paths[second]))
        for first, value in enumerate(hashes)
        for second in np.flatnonzero(np.bitwise_count(hashes[:first] ^ value) <= _MAX_HASH_DISTANCE)
    }


def measure_duplicates(paths, threads):
    groups, seconds = measure_seconds(partial(fr.find_duplicates, paths, threads=threads))
    scores = compute_recall_and_precision(
        archives.list_pairs(groups), archives.list_true_pairs(paths)
    )
    return *scores, 1e3 * seconds / len(paths)


def compare_with_peers(settings, title, archive_paths):
    rows = []
    for name, paths in archive_paths.items():
        extract_all = partial(fr.extract_batch, paths, threads=settings.threads)
        pairs, hash_seconds = measure_seconds(partial(find_hash_pairs, paths))
        hash_scores = compute_recall_and_precision(pairs, archives.list_true_pairs(paths))
        rows += [
            [name, len(paths), "find_duplicates", *measure_duplicates(paths, settings.threads)],
            [name, len(paths), "pHash", *hash_scores, 1e3 * hash_seconds / len(paths)],
            [
                name,
                len(paths),
                "extract_batch",
                "",
                "",
                1e3 * measure_seconds(extract_all)[1] / len(paths),
            ],
        ]
    print_table(title, ["archive", "files", "method", "recall", "precision", "ms per file"], rows)


def benchmark_duplicates(settings):
    compare_with_peers(settings, "Duplicates", load_photo_archives(settings))


def benchmark_large(settings):
    def iterate_large_photos():
        if settings.data is None:
            sources = map(archives.make_synthetic_photo, range(2 if settings.quick else 6))
        else:
            sources = map(Image.open, sorted((settings.data / "drone").glob("*.[jJ]*")))
        return (source.resize((4000, 3000)) for source in sources)

    edits = {
        name: archives.FIXED_EDITS[name]
        for name in ("crop", "mirrored", "thumbnail", "caption", "watermark")
    }
    paths = load_archive(settings, "large", iterate_large_photos, edits)
    compare_with_peers(settings, "Duplicates of 12 megapixels", {"large": paths})


def load_small_archive(settings, file_count):
    def iterate_small_photos():
        return (
            archives.make_synthetic_photo(seed, (160, 120)) for seed in range(file_count * 2 // 5)
        )

    edits = {name: archives.FIXED_EDITS[name] for name in ("crop", "rotated", "mirrored")}
    return load_archive(settings, f"small-{file_count}", iterate_small_photos, edits)


def benchmark_small(settings):
    paths = load_small_archive(settings, 100 if settings.quick else 1000)
    compare_with_peers(settings, "Duplicates of 160 x 120 pixels", {"small": paths})


def benchmark_scaling(settings):
    rows = [
        [count, *measure_duplicates(load_small_archive(settings, count), settings.threads)]
        for count in ((100, 300) if settings.quick else (1000, 20_000))
    ]
    print_table("Scaling", ["files", "recall", "precision", "ms per file"], rows)


def benchmark_copies(settings):
    directory, rows = settings.output_directory / "archive-copies", []
    directory.mkdir(parents=True, exist_ok=True)
    photo = archives.make_synthetic_photo(0, (160, 120))
    for count in (50, 200) if settings.quick else (1000, 10_000):
        paths = [directory / f"{number}.jpg" for number in range(count)]
        for number, path in enumerate(paths):
            photo.save(path, quality=50 + number % 45)
        groups, seconds = measure_seconds(
            partial(fr.find_duplicates, paths, threads=settings.threads)
        )
        rows.append([count, max(map(len, groups)), 1e3 * seconds / count])
    print_table("Copies of one image", ["files", "largest group", "ms per file"], rows)


def benchmark_distinct(settings):
    """Four photographs of each object, and no copy."""
    if settings.data is None:
        return
    paths = sorted((settings.data / "ukbench").glob("*.jpg"))[: 100 if settings.quick else None]
    groups = fr.find_duplicates(paths, threads=settings.threads)
    pair_count = sum(len([*combinations(group, 2)]) for group in groups)
    print_table("UKBench", ["pairs of one object", "grouped"], [[len(paths) // 4 * 6, pair_count]])


def benchmark_verification(settings):
    """Landmarks among the covers, in both directions."""
    if settings.data is None:
        return
    threads, rows = settings.threads, []

    def extract_directory(name):
        paths = sorted((settings.data / name).glob("*.jpg"))
        return fr.extract_batch(paths, threads=threads)

    covers = extract_directory("covers/reference")
    sides = {side: extract_directory(f"landmarks/{side}") for side in ("query", "reference")}
    for query_side, stored_side in (("query", "reference"), ("reference", "query")):
        queries, stored = sides[query_side], sides[stored_side] + covers
        index = fr.Index(fr.Vocabulary.train(stored, threads=threads))
        index.add_batch(enumerate(stored), threads=threads)
        is_direct = [
            bool(fr.fit_homography(a.points, b.points, matches=fr.match(a, b, threads=threads)))
            for a, b in zip(queries, stored, strict=False)
        ]
        index.search(queries[0], verify=1)
        unverified, search_seconds = measure_seconds(
            partial(index.search_batch, queries, 20, threads=threads)
        )
        results, seconds = measure_seconds(
            partial(index.search_batch, queries, 20, 20, threads=threads)
        )
        is_right = [
            hit.name == number for number, hits in enumerate(results) for hit in hits if hit.fit
        ]
        ranked_count = sum(
            hit.name == number and is_direct[number]
            for number, hits in enumerate(unverified)
            for hit in hits
        )
        counts = sum(is_direct), ranked_count, sum(is_right), is_right.count(False)
        times = (1e3 * value / len(queries) for value in (search_seconds, seconds))
        rows.append([query_side, *counts, *times])
    header = ["queries", "direct", "ranked", "right", "wrong", "query, ms", "verified query, ms"]
    print_table("Verification", header, rows)


def run(settings):
    for part in (
        benchmark_search,
        benchmark_verification,
        benchmark_duplicates,
        benchmark_large,
        benchmark_small,
        benchmark_distinct,
        benchmark_scaling,
        benchmark_copies,
    ):
        if settings.is_selected(part.__name__.removeprefix("benchmark_")):
            part(settings)
