"""Running queries against the segments of an index."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._arguments import as_contiguous, as_integer, as_seed, as_threads
from .._core import retrieval as core
from .._matching.conversion import DescriptorsLike
from .._matching.features import Features
from .._progress import progress_bar
from .hit import Hit
from .names import Names, encode_names
from .segments import Segment, check_files_intact, to_core_views
from .verification import (
    BACKGROUND_HIT_COUNT,
    Estimator,
    RawHit,
    RawResult,
    Verifier,
    make_unverified_hits,
)
from .vocabulary import Vocabulary

_QUERIES_PER_CALL = 256
_NO_RESPONSES, _NO_POINTS = np.empty(0), np.empty(0, np.float32)


def run_queries(
    vocabulary: Vocabulary,
    segments: Sequence[Segment],
    named_queries: Mapping[str, DescriptorsLike],
    k: int,
    verify: int,
    exclude: Sequence[Names],
    estimator: Estimator,
    seed: int,
    threads: int | None,
    progress: bool,
) -> list[list[Hit]]:
    k, verify = as_integer("k", k, 1), as_integer("verify", verify)
    if not callable(estimator):
        raise TypeError(f"estimator must be callable, not {type(estimator).__name__}")
    seed, threads = as_seed(seed), as_threads(threads)
    core_queries, features = [], []
    for (name, query), names in zip(named_queries.items(), exclude, strict=True):
        responses, points = _NO_RESPONSES, _NO_POINTS
        if isinstance(query, Features):
            features.append(query)
            points = as_contiguous(query.points, np.float32).ravel()
            if query.responses is not None:
                responses = np.fmax(query.responses, -np.inf)  # A NaN response ranks last.
        elif verify:
            raise TypeError(f"verify needs keypoints, so {name} must be Features")
        descriptors = vocabulary._validate_descriptors(name, query)
        core_queries.append((descriptors, responses, points, encode_names(names, "exclude")))
    check_files_intact(segments)
    views, verifier = to_core_views(segments), Verifier(vocabulary, segments, estimator, seed)
    counts = max(k, verify + BACKGROUND_HIT_COUNT if verify else 0), verify
    results: list[list[Hit]] = []
    with progress_bar(progress, len(core_queries), "searching", "query") as report:
        for start in range(0, len(core_queries), _QUERIES_PER_CALL):
            batch = slice(start, start + _QUERIES_PER_CALL)
            raw_results = [
                RawResult([*map(RawHit._make, hits)], is_masked, residual_norm)
                for hits, is_masked, residual_norm in core.search(
                    vocabulary._core, views, core_queries[batch], counts, threads
                )
            ]
            if verify:
                ranked = verifier.rerank_batch(features[batch], raw_results, threads)
                results += [hits[:k] for hits in ranked]
            else:
                results += map(make_unverified_hits, raw_results)
            if report:
                report(len(results))
    return results
