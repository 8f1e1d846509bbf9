"""Exact matching against NumPy, faiss, OpenCV and kornia-rs: ratio test 0.9 and mutual check."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

import fastransac as fr

from ..blas import import_with_best_blas_kernel
from ..harness import (
    import_peer,
    measure_extra_megabytes,
    measure_interleaved,
    measure_median_seconds,
    print_table,
    time_call,
)

faiss = import_with_best_blas_kernel("faiss")
kornia_rs = import_peer("kornia_rs")

RATIO = 0.9
# For 128 floats, 128 bytes, 256 bits and 1,024 floats.
KERNELS = {
    "avx512": ("int8", "int8", "bits", "int16"),
    "avx2": ("int8_pairs", "int8_pairs", "nibbles", "int16"),
}


def load_descriptors(data, count):
    """RootSIFT, byte SIFT and ORB of two views, `count` of each."""
    if data is None:
        rng = np.random.default_rng(0)
        sift = rng.gamma(0.6, 40, (count, 128))
        sift = [(sift + rng.normal(0, 9, sift.shape)).clip(0, 255).astype("u1") for _ in "ab"]
        orb = rng.random((count, 256)) < 0.5
        orb = [np.packbits(orb ^ (rng.random(orb.shape) < 0.1), axis=1) for _ in "ab"]
    else:
        images = [cv2.imread(str(data / "scene" / name), 0) for name in ("01.jpg", "03.jpg")]
        sift = cv2.SIFT_create(count, contrastThreshold=0.001, edgeThreshold=30)
        orb = cv2.ORB_create(2 * count if count > 1000 else count, fastThreshold=3)
        sift, orb = (
            [method.detectAndCompute(image, None)[1][:count].astype("u1") for image in images]
            for method in (sift, orb)
        )
    root = [np.sqrt(rows / rows.sum(1, keepdims=True)).astype("f4") for rows in sift]
    return {"128 floats": (*root, "l2"), "128 bytes": (*sift, "l2"), "256 bits": (*orb, "hamming")}


def filter_matches(nearest, first, second, reverse_nearest):
    rows = np.arange(len(nearest))
    kept = (first < RATIO * second) & (reverse_nearest[nearest] == rows)
    return np.column_stack([rows[kept], nearest[kept]])


def match_with_numpy(a, b, metric, dtype="f4"):
    if metric == "hamming":
        a, b = np.unpackbits(a, axis=1), np.unpackbits(b, axis=1)
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    costs = (-2 * a) @ b.T
    costs += np.einsum("ij,ij->i", a, a)[:, None]
    costs += np.einsum("ij,ij->i", b, b)
    rows, nearest, reverse_nearest = np.arange(len(a)), costs.argmin(1), costs.argmin(0)
    first = costs[rows, nearest].clip(0)
    costs[rows, nearest] = np.inf
    power = 1 if metric == "hamming" else 0.5
    return filter_matches(nearest, first**power, costs.min(1).clip(0) ** power, reverse_nearest)


def match_with_numpy_unit_vectors(a, b, _):
    """The quickest form in NumPy, for unit vectors: one product and nothing added to it."""
    products = a @ b.T
    rows, nearest = np.arange(len(a)), products.argmax(1)
    first = products[rows, nearest]
    mutual = first == products.max(0)[nearest]
    products[rows, nearest] = -1
    kept = mutual & (1 - first < RATIO**2 * (1 - products.max(1)))
    return np.column_stack([rows[kept], nearest[kept]])


def find_nearest_with_faiss(a, b, k, metric):
    if metric == "hamming":
        return faiss.knn_hamming(a, b, k)
    costs, indices = faiss.knn(a.astype("f4", copy=False), b.astype("f4", copy=False), k)
    return np.sqrt(costs), indices


def match_with_faiss(a, b, metric):
    distances, indices = find_nearest_with_faiss(a, b, 2, metric)
    return filter_matches(
        indices[:, 0], *distances.T, find_nearest_with_faiss(b, a, 1, metric)[1][:, 0]
    )


def match_with_opencv(a, b, metric):
    norm, dtype = (cv2.NORM_HAMMING, cv2.CV_32S) if metric == "hamming" else (cv2.NORM_L2, -1)
    if metric != "hamming":
        a, b = a.astype("f4", copy=False), b.astype("f4", copy=False)
    distances, indices = cv2.batchDistance(a, b, dtype, normType=norm, K=2)
    reverse_nearest = cv2.batchDistance(b, a, dtype, normType=norm, K=1)[1]
    return filter_matches(indices[:, 0], *distances.T, reverse_nearest[:, 0])


def match_with_kornia(a, b, _):
    return kornia_rs.features.match_descriptors(a, b, cross_check=True, max_ratio=RATIO)


def select_peers(kind, quick):
    selected = {
        "NumPy": match_with_numpy_unit_vectors if "floats" in kind else match_with_numpy,
    }
    if faiss:
        selected["faiss"] = match_with_faiss
    if not quick:
        selected["OpenCV"] = match_with_opencv
        if kornia_rs and "bits" in kind:
            selected["kornia-rs"] = match_with_kornia
    return selected


def measure_medians(calls, rounds=5):
    """Each call's median seconds. Calls are interleaved, since a shared machine's speed drifts."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if sum(times[name]) < 0.5:
                first = time_call(call)[1]
                times[name].append(first if first > 0.005 else measure_median_seconds(call, 0.01))
    return {name: float(np.median(samples)) for name, samples in times.items()}


def compare_with_fastest_peer(ours, peer_calls, rounds=5):
    """Our ms, the fastest peer, its ms and the ratio."""
    times = measure_medians({"ours": ours, **peer_calls}, rounds)
    seconds = times.pop("ours")
    best = min(times, key=times.get)
    return 1e3 * seconds, best, 1e3 * times[best], times[best] / seconds


def benchmark_match(settings, kind, a, b, metric):
    ours = partial(fr.match, a, b, metric=metric, threads=settings.threads)
    peer_calls = {
        name: partial(peer, a, b, metric)
        for name, peer in select_peers(kind, settings.quick).items()
    }
    is_exact = np.array_equal(ours().pairs, match_with_numpy(a, b, metric, "f8"))
    return kind, f"{len(a):,} × {len(b):,}", *compare_with_fastest_peer(ours, peer_calls), is_exact


def benchmark_pairs(settings, large_sets):
    rows = []
    for kinds in (
        load_descriptors(settings.data, 50),
        load_descriptors(settings.data, 500),
        large_sets,
    ):
        a, b, _ = kinds["128 floats"]
        # Two descriptors side by side stand in for a learned one of 256 floats.
        wide = [np.hstack([side, np.roll(side, 1, 0)]) * np.float32(0.5**0.5) for side in (a, b)]
        for kind, problem in (kinds | {"256 floats": (*wide, "l2")}).items():
            rows.append(benchmark_match(settings, kind, *problem))
    header = ["descriptors", "size", "ms", "fastest peer", "peer ms", "speed-up"]
    print_table("Matching", [*header, "same as float64"], rows)


def benchmark_one_query(settings, large_sets):
    rows = []
    for kind, (a, b, metric) in large_sets.items():
        query, base = a[:1], np.resize(b, (1_000_000, b.shape[1]))
        floats = base if metric == "hamming" else base.astype("f4", copy=False)
        peer_calls = {}
        if faiss:
            peer_calls["faiss"] = partial(find_nearest_with_faiss, query, floats, 2, metric)
        if metric == "l2":
            peer_calls["NumPy"] = partial(find_nearest_with_numpy, query[0], floats)
        ours = partial(fr.nearest, query, base, 2, metric, threads=settings.threads)
        if peer_calls:
            rows.append([kind, *compare_with_fastest_peer(ours, peer_calls, 11)])
    header = ["descriptors", "ms", "fastest peer", "peer ms", "speed-up"]
    print_table("The 2 nearest of one query among a million", header, rows)


def find_nearest_with_numpy(query, base):
    costs = np.einsum("ij,ij->i", base, base) - 2 * (base @ query.astype("f4"))
    return np.argpartition(costs, 1)[:2]


def benchmark_threads(_, large_sets):
    rows = []
    for kind, (a, b, metric) in large_sets.items():
        calls = {n: partial(fr.match, a, b, metric=metric, threads=n) for n in (1, 2)}
        one, two = measure_medians(calls, 15).values()
        rows.append([kind, 1e3 * one, 1e3 * two, one / two])
    print_table("Threads", ["descriptors", "one, ms", "two, ms", "speed-up"], rows)


def benchmark_peak(_, large_sets):
    """Throughput relative to a loop of only the kernel's instructions."""
    level = fr._core.instruction_set
    if level not in KERNELS:
        return
    rows, source = [], Path(__file__).parents[1] / "peak.rs"
    a, b, _ = large_sets["128 floats"]
    long = [np.hstack([np.roll(side, shift, 0) for shift in range(8)])[:4000] for side in (a, b)]
    cases = large_sets | {"1024 floats": (*long, "l2")}
    with tempfile.TemporaryDirectory() as directory:
        program = Path(directory, "peak")
        subprocess.run(["rustc", "--edition=2024", "-O", source, "-o", program], check=True)
        for (kind, (a, b, metric)), kernel in zip(cases.items(), KERNELS[level], strict=True):
            call, rates = partial(fr.match, a, b, metric=metric, threads=1), []
            for _ in range(5):
                ours = len(a) * len(b) * int(kind.split()[0]) / time_call(call)[1]
                peak_rate = subprocess.check_output([program, f"{level} {kernel}"])
                rates.append([ours, float(peak_rate)])
            ours, peak_rate = np.median(rates, axis=0).tolist()
            milliseconds = 1e3 * len(a) * len(b) * int(kind.split()[0]) / ours
            rows.append(
                [kind, kernel, milliseconds, ours / 1e9, peak_rate / 1e9, f"{ours / peak_rate:.0%}"]
            )
    header = ["descriptors", "kernel", "ms", "Gop/s", "peak Gop/s", "fraction"]
    print_table(f"Fraction of peak throughput, {level}", header, rows)


def benchmark_others(settings, large_sets):
    """The other calls, each compared with a baseline."""
    rng, (a, b, _) = np.random.default_rng(0), large_sets["128 floats"]
    threads, rows = {"threads": settings.threads}, []
    images, image_pairs = np.array_split(np.vstack([a, b]), 16), np.argwhere(np.tri(16, k=-1))
    first = rng.uniform(0, 1500, (len(a), 2))
    # A lateral translation, for a scene with depth and for a planar one.
    second = first + [[1, 0]] * rng.uniform(20, 200, (len(a), 1))
    second, shifted = (x + rng.normal(0, 0.3, x.shape) for x in (second, first + 9))
    guided = {
        name: (fr.Features(first, a), fr.Features(x[: len(b)], b), fit(first, x, threshold=1))
        for name, fit, x in (("H", fr.fit_homography, shifted), ("F", fr.fit_fundamental, second))
    }
    scores, unguided = a[:4000] @ b[:4000].T, {"match": partial(fr.match, a, b, **threads)}
    cases = {
        "match_batch, 120 pairs of 1,000": (
            partial(fr.match_batch, images, image_pairs, **threads),
            {"match": lambda: [fr.match(images[i], images[j], **threads) for i, j in image_pairs]},
        ),
        "match_guided, H": (partial(fr.match_guided, *guided["H"], **threads), unguided),
        "match_guided, F": (partial(fr.match_guided, *guided["F"], **threads), unguided),
        "match_scores, 4,000 × 4,000": (
            partial(fr.match_scores, scores),
            {"NumPy argmax": lambda: scores.argmax(0)[scores.argmax(1)]},
        ),
    }
    for k in (10, 100) if faiss else ():
        cases[f"nearest, k = {k}"] = (
            partial(fr.nearest, a, b, k, **threads),
            {"faiss": partial(find_nearest_with_faiss, a, b, k, "l2")},
        )
    for name, (ours, peer_calls) in cases.items():
        rows.append([name, *compare_with_fastest_peer(ours, peer_calls, 3)])
    print_table("Other calls", ["call", "ms", "baseline", "baseline ms", "speed-up"], rows)


def benchmark_points(settings, _):
    """3-D points against SciPy's k-d tree. Both times include building the tree."""
    rng, rows, threads = np.random.default_rng(0), [], settings.threads
    cases = [("uniform", *rng.random((2, count, 3))) for count in (20, 1000, 100_000)]
    cases += [("uniform", rng.random((100, 3)), rng.random((1_000_000, 3)))]
    if settings.data:
        with np.load(settings.data / "scans.npz") as scans:
            parts = np.split(scans["points"].astype(float), scans["offsets"][1:-1])
        cases += [("two streets", *parts[:2]), ("one scan", parts[-1] + 0.002, parts[-1])]

    def search_scipy(query, base, k):
        return KDTree(base).query(query, k, workers=threads)

    for name, query, base in cases:
        for k in (1, 10):
            ours = partial(fr.nearest, query, base, k, threads=threads)
            seconds = measure_interleaved([ours, partial(search_scipy, query, base, k)])
            sizes = f"{len(query):,}", f"{len(base):,}"
            rows.append([name, *sizes, k, *np.multiply(seconds, 1e3), seconds[1] / seconds[0]])
    header = ["points", "queries", "base", "k", "ms", "SciPy ms", "speed-up"]
    print_table("3-D points", header, rows)


def benchmark_memory(settings, _):
    setup = (
        "import numpy as np, fastransac as fr\n"
        "a, b = np.random.default_rng(0).random((2, 100_000, 128), 'f4')"
    )
    megabytes = measure_extra_megabytes(setup, f"fr.match(a, b, threads={settings.threads})")
    print_table("Memory", ["job", "MB beyond the input"], [["100,000 × 100,000 floats", megabytes]])


def run(settings):
    large_sets = load_descriptors(settings.data, 8000)
    for part in (
        benchmark_pairs,
        benchmark_one_query,
        benchmark_others,
        benchmark_points,
        benchmark_threads,
        benchmark_peak,
        benchmark_memory,
    ):
        if settings.is_selected(part.__name__.removeprefix("benchmark_")):
            part(settings, large_sets)
