"""Times every public function and command on a small and a large input, against a peer."""

import statistics
import time

import cv2

from ..catalogue import CASES, limit_threads, temporary_working_directory
from ..harness import print_table, report_skipped_peer, time_call

DURATION_SECONDS = 0.1
# A first round that takes this long is not repeated: its warm-up cost is negligible.
LONG_ROUND_SECONDS = 0.5
HEADER = ["call", "peer", "unit", "small size", "small ms", "peer's small ms"]
HEADER += ["large size", "large ms", "peer's large ms", "growth"]


def measure_median_ms(factories):
    """Like `measure_interleaved`, for calls that `factories` create, untimed, in each round."""

    def run_round():
        return [time_call(make_call())[1] for make_call in factories]

    rounds = [run_round()]
    if sum(rounds[0]) < LONG_ROUND_SECONDS:
        rounds, deadline = [], time.perf_counter() + DURATION_SECONDS
        while len(rounds) < 3 or time.perf_counter() < deadline:
            rounds.append(run_round())
    return [1e3 * statistics.median(times) for times in zip(*rounds, strict=True)]


def measure_call(call, threads, with_peer):
    """Our time and the peer's, in milliseconds. The peer's is "" unless `with_peer`."""
    factories = [lambda: limit_threads(call.bind(), threads)]
    if not with_peer:
        return *measure_median_ms(factories), ""
    return measure_median_ms([*factories, lambda: call.peer])


def measure_case(name, case, threads, import_errors):
    unit, small_size, typical_size = case.sizes
    call = case.build_small()
    with_peer = call.peer is not None
    if with_peer:
        try:
            call.peer()  # Imports the library, which must not be timed.
        except (ImportError, OSError) as error:
            import_errors[case.peer], with_peer = error, False
    size_cells = ("", "") if unit == "call" else (unit, f"{small_size:,}")
    cells = f"`{name}`", case.peer, *size_cells, *measure_call(call, threads, with_peer)
    if typical_size is None:
        return *cells, "", "", "", ""
    typical_ms, _ = measure_call(case.build(typical_size), threads, with_peer=False)
    large_ms, peer_ms = measure_call(case.build(10 * typical_size), threads, with_peer)
    return *cells, f"{10 * typical_size:,}", large_ms, peer_ms, f"{large_ms / typical_ms:.1f}"


def run(settings):
    cv2.setNumThreads(settings.threads)
    import_errors = {}
    with temporary_working_directory():
        rows = (
            measure_case(name, case, settings.threads, import_errors)
            for name, case in sorted(CASES.items())
            if settings.is_selected(name)
        )
        print_table("Every call", HEADER, rows)
    for peer, error in import_errors.items():
        report_skipped_peer(peer, error)
