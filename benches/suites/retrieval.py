"""k-means against faiss; image search against COLMAP, with our own features, and at scale.

Features, COLMAP's vocabulary and the large indexes (9 GB) take minutes to make, and are kept under
--out.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

import fastransac as fr
from fastransac._core import retrieval as core
from fastransac._retrieval.segments import Segment

from ..blas import import_with_best_blas_kernel
from ..harness import measure_interleaved, print_table, time_call

faiss, pycolmap = map(import_with_best_blas_kernel, ("faiss", "pycolmap"))

DIRECTORIES = (
    "ukbench",
    "covers/reference",
    "landmarks/reference",
    "covers/query",
    "landmarks/query",
)


def load_or_compute(settings, name, compute):
    file = (
        settings.output_directory
        / f"retrieval-{'real' if settings.data else 'synthetic'}-{name}.pickle"
    )
    if not file.exists():
        settings.output_directory.mkdir(parents=True, exist_ok=True)
        file.write_bytes(pickle.dumps(compute()))
    return pickle.loads(file.read_bytes())


def load_images(data):
    if data is not None:
        for directory in DIRECTORIES:
            for file in sorted((data / directory).glob("*.jpg")):
                yield f"{directory}/{file.name}", cv2.imread(str(file), 0)
        return
    rng = np.random.default_rng(0)
    for item in range(60):
        texture = cv2.resize(rng.integers(0, 256, (60, 80), "u1"), (320, 240), interpolation=2)
        names = [f"covers/{side}/{item}.jpg" for side in ("reference", "query")]
        for name in names if item < 30 else [f"ukbench/{4 * item + v:05}.jpg" for v in range(4)]:
            rotation = cv2.getRotationMatrix2D((160, 120), rng.uniform(0, 360), rng.uniform(1, 2))
            yield name, cv2.warpAffine(texture, rotation, (320, 240))


def load_opencv_features(settings):
    """1,000 OpenCV SIFT an image, as RootSIFT."""

    def compute():
        extracted, sift = {}, cv2.SIFT_create(1000)
        for name, image in load_images(settings.data):
            keypoints, rows = sift.detectAndCompute(image, None)
            shapes = np.array([(*point.pt, point.size, point.angle) for point in keypoints], "f4")
            extracted[name] = shapes, rows.astype("u1")
        return extracted

    def as_features(shapes, rows):
        cos, sin = np.cos(np.radians(shapes[:, 3])), np.sin(np.radians(shapes[:, 3]))
        frames = np.moveaxis(np.array([[cos, -sin], [sin, cos]]) * shapes[:, 2] / 2, 2, 0)
        root = np.sqrt(rows / rows.sum(1, keepdims=True, dtype="f4"))
        return fr.Features(shapes[:, :2], root, frames)

    return {
        name: as_features(*entry)
        for name, entry in load_or_compute(settings, "opencv", compute).items()
    }


def load_default_features(settings):
    def compute():
        extracted = {name: fr.extract(image) for name, image in load_images(settings.data)}
        return {
            name: (f.points, f.descriptors.astype("f2"), f.responses)
            for name, f in extracted.items()
        }

    extracted = load_or_compute(settings, "own", compute).items()
    return {
        name: fr.Features(x, rows, responses=responses) for name, (x, rows, responses) in extracted
    }


def filter_by_name(substring, features):
    return {name: entry for name, entry in features.items() if substring in name}


def compute_accuracy(queries, rankings):
    """The N-S score (correct hits among the top 4) for ukbench; otherwise top-1 accuracy."""

    def score_ranking(query, names):
        if "ukbench" in query:
            real = [name for name in names[:4] if "ukbench" in name]
            return sum(int(name[-9:-4]) // 4 == int(query[-9:-4]) // 4 for name in real)
        return names[:1] == [query.replace("query", "reference")]

    return float(np.mean([score_ranking(*pair) for pair in zip(queries, rankings, strict=True)]))


def build_index(vocabulary, features, threads):
    index = fr.Index(vocabulary)
    for name, entry in features.items():
        index.add(name, entry, threads=threads)
    assert index.names  # Builds the inverted file.
    return index


def measure_search(index, queries, verify, threads):
    """The accuracy, and the mean ms of a query."""
    hits, seconds = time_call(
        lambda: [index.search(q, 4, verify, threads=threads) for q in queries.values()]
    )
    return compute_accuracy(
        queries, [[hit.name for hit in query_hits] for query_hits in hits]
    ), 1e3 * seconds / len(hits)


def cluster_with_faiss(rows, k):
    """The work of `fr.kmeans`: 25 updates, on a sample but for the last one; then the labels."""
    is_sampled = len(rows) > 256 * k
    peer = faiss.Kmeans(128, k, niter=25 - is_sampled)
    peer.train(rows)
    if is_sampled:
        centers, peer = peer.centroids, faiss.Kmeans(128, k, niter=1, max_points_per_centroid=10**6)
        peer.train(rows, init_centroids=centers)
    return peer.centroids, peer.assign(rows)[1]


def benchmark_kmeans(settings):
    if faiss is None:
        return
    features = filter_by_name("reference", load_default_features(settings))
    all_rows = np.concatenate([entry.descriptors for entry in features.values()])
    all_rows, table = np.random.default_rng(0).permutation(all_rows), []
    for count, k in ((12_800, 50), (100_000, 50), (100_000, 1000)):
        rows = all_rows[:count]
        calls = [
            partial(fr.kmeans, rows, k, threads=settings.threads),
            partial(cluster_with_faiss, rows, k),
        ]
        results, seconds = zip(*map(time_call, calls), strict=True)
        if seconds[0] < 1:
            seconds = measure_interleaved(calls, 1)
        loss, peer_loss = (np.square(rows - c[labels]).sum(dtype=float) for c, labels in results)
        speed_up = seconds[1] / seconds[0]
        table.append([f"{len(rows):,}", k, *seconds, speed_up, f"{loss / peer_loss:.4f}"])
    header = ["rows", "k", "s", "faiss, s", "speed-up", "relative loss"]
    print_table("k-means of RootSIFT", header, table)


def to_colmap_descriptors(rows):
    return pycolmap.FeatureDescriptorsFloat(
        pycolmap.FeatureExtractorType.SIFT, as_sift(rows).astype("f4")
    )


def as_sift(rows):
    return np.rint(512 * rows).clip(0, 255).astype("u1")


def to_colmap_keypoints(features):
    return np.column_stack([features.points, features.frames.reshape(-1, 4)]).astype("f4")


def train_colmap_vocabulary(settings, references):
    """Its file's bytes, and the processor seconds that COLMAP and we take to train."""

    def compute():
        rows = np.concatenate([entry.descriptors for entry in references.values()])
        start = time.process_time()
        fr.Vocabulary.train(rows, threads=settings.threads)
        middle, peer = time.process_time(), pycolmap.VisualIndex.create(128, 64)
        words = 16384 if settings.data else 512
        # Its default, three rounds of 100 iterations, takes many minutes.
        options = peer.BuildOptions(
            num_visual_words=words, num_iterations=10, num_rounds=1, num_threads=settings.threads
        )
        peer.build(options, to_colmap_descriptors(rows))
        seconds = middle - start, time.process_time() - middle
        with tempfile.TemporaryDirectory() as directory:
            peer.write(Path(directory, "words"))
            return Path(directory, "words").read_bytes(), seconds

    return load_or_compute(settings, "colmap", compute)


def rank_with_colmap(words, stored, queries, verify, directory):
    """COLMAP returns its hits only as pairs from a database, in which it indexes the queries."""
    with pycolmap.Database.open(Path(directory, f"{len(stored)}-{verify}.db")) as database:
        camera = pycolmap.Camera(model="SIMPLE_PINHOLE", width=640, height=480, params=[1, 1, 1])
        camera_id, ids = database.write_camera(camera), {}
        for name, entry in (stored | queries).items():
            ids[name] = database.write_image(pycolmap.Image(name=name, camera_id=camera_id))
            database.write_keypoints(ids[name], to_colmap_keypoints(entry))
            rows = pycolmap.FeatureDescriptors(
                pycolmap.FeatureExtractorType.SIFT, as_sift(entry.descriptors)
            )
            database.write_descriptors(ids[name], rows)
        # Twice as many are verified where half of the indexed images are queries, to be skipped.
        count = 20 * len(ids) // len(stored)
        options = pycolmap.VocabTreePairingOptions(
            num_images=count,
            num_images_after_verification=count * bool(verify),
            vocab_tree_path=words,
            num_threads=1,
        )
        pairs = pycolmap.VocabTreePairGenerator(
            options, database, [ids[name] for name in queries]
        ).all_pairs()
    names = {ids[name]: name for name in stored}
    return [[names[b] for a, b in pairs if a == ids[query] and b in names] for query in queries]


def time_colmap(words, stored, queries, threads):
    """Its ms to add an image, to search, and to search and verify 20."""

    def convert_features(features):
        keypoints = [
            pycolmap.FeatureKeypoint(
                **dict(zip(("x", "y", "a11", "a12", "a21", "a22"), row, strict=True))
            )
            for row in to_colmap_keypoints(features).tolist()
        ]
        return pycolmap.FeatureKeypoints(keypoints), to_colmap_descriptors(features.descriptors)

    peer, add_seconds = pycolmap.VisualIndex.read(words), 0
    for number, entry in enumerate(stored.values()):
        arguments = peer.IndexOptions(num_threads=threads), number, *convert_features(entry)
        add_seconds += time_call(partial(peer.add, *arguments))[1]
    times = [(add_seconds + time_call(peer.prepare)[1]) / len(stored)]
    queries = [convert_features(entry) for entry in list(queries.values())[::5]]
    for verify in (0, 20):
        options = peer.QueryOptions(
            max_num_images=20, num_images_after_verification=verify, num_threads=threads
        )
        times.append(
            np.mean([time_call(partial(peer.query, options, *entry, []))[1] for entry in queries])
        )
    return [1e3 * seconds for seconds in times]


def benchmark_colmap(settings):
    """Both vocabularies are trained on the references of covers and landmarks."""
    if pycolmap is None:
        return
    pycolmap.logging.minloglevel = 2
    features, threads = load_opencv_features(settings), settings.threads
    references, ukbench = filter_by_name("reference", features), filter_by_name("ukbench", features)
    words, training = train_colmap_vocabulary(settings, references)
    print_table("Training", ["fastransac, s", "COLMAP, s"], [training])
    vocabulary = fr.Vocabulary.train(list(references.values()), threads=threads)
    cases = {
        "covers and landmarks": (references, filter_by_name("query", features)),
        "ukbench": (ukbench, dict(list(ukbench.items())[::5])),
    }
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "words")
        file.write_bytes(words)
        for case, (stored, queries) in cases.items():

            def compute_peer_accuracy(stored=stored, queries=queries):
                return [
                    compute_accuracy(
                        queries, rank_with_colmap(file, stored, queries, verify, directory)
                    )
                    for verify in (0, 20)
                ]

            correct = load_or_compute(settings, f"colmap-{case.split()[0]}", compute_peer_accuracy)
            index, add_seconds = time_call(partial(build_index, vocabulary, stored, threads))
            ours = [
                *measure_search(index, queries, 0, threads),
                *measure_search(index, queries, 20, threads),
            ]
            rows.append([case, "fastransac", 1e3 * add_seconds / len(stored), *ours])
            times = time_colmap(file, stored, queries, threads)
            rows.append([case, "COLMAP", times[0], correct[0], times[1], correct[1], times[2]])
    header = ["images", "", "add, ms", "accuracy", "query, ms", "accuracy, verifying 20", "ms"]
    print_table("Search on the same features", header, rows)


def benchmark_own(settings):
    features, rows = load_default_features(settings), []
    ukbench = filter_by_name("ukbench", features)
    others = [entry for name, entry in features.items() if name not in ukbench]
    queries = dict(list(ukbench.items())[:: 5 if settings.quick else 1])
    for label, training in (("ukbench", list(ukbench.values())), ("covers and landmarks", others)):
        vocabulary = fr.Vocabulary.train(training, threads=settings.threads)
        index = build_index(vocabulary, ukbench, settings.threads)
        rows.append(
            [label, len(vocabulary), measure_search(index, queries, 0, settings.threads)[0]]
        )
    print_table("ukbench with the default extract", ["trained on", "words", "N-S score"], rows)


def add_distractors(index, pool, total, size, file):
    """Fills the index with images of `size` postings, each drawn from `pool`."""
    rng = np.random.default_rng(len(index))
    while (first := len(index)) < total:
        count = min(total - first, 2**24 // size + 1, core.MAX_SEGMENT_IMAGES)
        sampled = rng.integers(0, len(pool[0]), count * size, "u4")
        names = [b"sdistractor %d" % n for n in range(first, first + count)]
        words, signatures, points = (array.take(sampled, 0) for array in pool)
        postings = words, signatures, (points.ravel(), [])
        arrays = core.build_segment(len(index.vocabulary), names, [size] * count, *postings, None)
        index._set_segments([*index._flush_pending(), Segment.from_arrays(arrays)])
        index.save(file)


def build_large_indexes(settings):
    """The file and the queries of each: ukbench among distractors made of the other images."""
    features, indexes = load_default_features(settings), []
    others = [entry for name, entry in features.items() if "ukbench" not in name]
    vocabulary = fr.Vocabulary.train(others, depth=5)
    rows = np.concatenate([entry.descriptors for entry in others])
    points = np.concatenate([entry.points for entry in others]).astype("f4")
    pool = *vocabulary._core.assign(rows, True, None, None), points
    for size, totals in ((1000, (0, 10_000, 50_000)), (300, (0, 100_000, 1_000_000))):
        ukbench = {
            name: entry[:size] for name, entry in filter_by_name("ukbench", features).items()
        }
        index, queries = build_index(vocabulary, ukbench, None), dict(list(ukbench.items())[::5])
        for total in totals[: 2 if settings.quick else 3]:
            file = (
                settings.output_directory / f"retrieval-{bool(settings.data)}-{size}-{total}.index"
            )
            index.save(file)
            add_distractors(index, pool, total, size, file)
            indexes.append((file, size, queries))
    return indexes


def load_large_indexes(settings):
    name = "quick-scale" if settings.quick else "scale"
    return load_or_compute(settings, name, lambda: build_large_indexes(settings))


def benchmark_scale(settings):
    rows, threads = [], settings.threads
    for file, size, queries in load_large_indexes(settings):
        index, open_seconds = time_call(partial(fr.Index.open, file))
        first = time_call(partial(index.search, next(iter(queries.values())), threads=threads))[1]
        # Brings the postings into memory, as a served index has them: a block is cached at its
        # second read.
        for _ in range(2):
            index.search_batch(queries.values(), verify=20, threads=threads)
        results = (
            *measure_search(index, queries, 0, threads),
            *measure_search(index, queries, 20, threads),
        )
        postings = sum(segment.posting_count for segment in index._segments)
        geometry = sum(segment.arrays["points"].nbytes for segment in index._segments)
        per_posting = (file.stat().st_size - geometry - index.vocabulary.nbytes) / postings
        rows.append(
            [f"{len(index):,}", size, *results, per_posting, 1e3 * open_seconds, 1e3 * first]
        )
    header = ["images", "features", "N-S score", "query, ms", "accuracy, verifying 20", "ms"]
    header += ["bytes per posting", "open, ms", "first query, ms"]
    print_table(f"Scale, {len(index.vocabulary):,} words", header, rows)


def write_orb_slam_tree(file, depth):
    """A full tree of 10 branches; at depth 6 it is the size of ORB-SLAM's own."""
    nodes = np.arange((10 ** (depth + 1) - 10) // 9)
    centers = np.random.default_rng(0).integers(0, 256, (1009, 32)).tolist()
    centers, first_leaf = [" ".join(map(str, row)) for row in centers], len(nodes) - 10**depth
    lines = (f"{n // 10} {int(n >= first_leaf)} {centers[n % 1009]}  1.5\n" for n in nodes.tolist())
    file.write_text(f"10 {depth}  0 0\n" + "".join(lines))


def benchmark_files(settings):
    """The life cycle of the largest index, and of a large vocabulary."""
    file, _, queries = load_large_indexes(settings)[-1]
    index, rows = fr.Index.open(file), []
    for label, change in (("add", index.add), ("remove", lambda name, _: index.remove(name))):

        def apply_and_save(change=change):
            for name, features in list(queries.items())[:10]:
                change(f"new {name}", features)
            index.save(file)

        rows.append(
            [f"{label} 10 images and save, among {len(index):,}", time_call(apply_and_save)[1]]
        )
    with tempfile.TemporaryDirectory() as directory:
        text, saved = Path(directory, "voc.txt"), Path(directory, "voc")
        write_orb_slam_tree(text, 4 if settings.quick else 6)
        vocabulary, read_seconds = time_call(partial(fr.Vocabulary.from_orb_slam, text))
        vocabulary.save(saved)
        rows.append([f"read {len(vocabulary):,} words of ORB-SLAM text", read_seconds])
        rows.append(["open them once saved", time_call(partial(fr.Vocabulary.open, saved))[1]])
    print_table("Files", ["job", "ms"], [[case, 1e3 * seconds] for case, seconds in rows])


def benchmark_commands(settings):
    rows, threads = [], ["--threads", str(settings.threads)]
    with tempfile.TemporaryDirectory() as directory:
        for number, (_, image) in enumerate(islice(load_images(settings.data), 200)):
            cv2.imwrite(f"{directory}/{number}.jpg", image)
        cases = {
            f"index, {number + 1} images": ["index", directory],
            "index, none new": ["index", directory],
            "search": ["search", directory, f"{directory}/0.jpg"],
        }
        for case, arguments in cases.items():
            command = [sys.executable, "-m", "fastransac", *arguments, *threads]
            rows.append([case, time_call(partial(subprocess.check_output, command))[1]])
    print_table("Commands", ["command", "s"], rows)


def run(settings):
    for part in (
        benchmark_kmeans,
        benchmark_colmap,
        benchmark_own,
        benchmark_scale,
        benchmark_files,
        benchmark_commands,
    ):
        if settings.is_selected(part.__name__.removeprefix("benchmark_")):
            part(settings)
