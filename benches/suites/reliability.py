"""Memory over a million calls, Ctrl-C latency, and inputs at each limit. Linux only."""

import multiprocessing
import resource
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise

import fastransac as fr

from ..catalogue import CASES, limit_threads, temporary_working_directory
from ..catalogue.limits import LIMITS
from ..harness import print_table, time_call

CALL_COUNT = 1_000_000
MEMORY_CAP = 10 << 30
SECONDS_CAP = 240


def run(settings):
    with temporary_working_directory():
        if settings.is_selected("leaks"):
            report_memory_growth(settings)
        selected_names = [name for name in LIMITS if settings.is_selected(f"limits {name}")]
        if selected_names:
            report_limits(settings, selected_names)


def read_memory_megabytes(field="VmRSS"):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


def make_rejected_call():
    try:
        fr.fit_line([[0, 0, 0, 0]])
    except ValueError:
        return


def report_memory_growth(settings):
    """Each function runs for equal time, so the fast ones make most of the calls."""
    calls = {"a rejected call": make_rejected_call}
    for name, case in CASES.items():
        call = case.build_small()
        if call.setup is None and not name.endswith(("open", "from_orb_slam", "read_obj")):
            calls[name] = call.bind()
    tracker, frame = fr.Tracker(), CASES["Tracker.update"].build_small().arguments["frame"]
    calls["Tracker.update"] = partial(tracker.update, frame)
    costs = {name: min(time_call(call)[1] for _ in range(3)) for name, call in calls.items()}
    # Without a minimum cost, a few trivial functions would make all the calls.
    weights = {name: 1 / max(cost, 2e-5) for name, cost in costs.items()}
    per_round = CALL_COUNT / (100 if settings.quick else 10) / sum(weights.values())
    call_count, rows = 0, []
    for _ in range(10):
        for name, call in calls.items():
            for _ in range(repeats := int(per_round * weights[name]) + 1):
                call()
            call_count += repeats
        rows.append((f"{call_count:,}", f"{read_memory_megabytes():.1f}"))
    print_table(f"Memory over calls of {len(calls)} kinds", ["calls", "MB"], rows[::3])


def measure_signal_latency(call):
    """This thread's CPU seconds in `call`, and in its longest interval without signal handling."""
    timestamps = [time.thread_time()]
    signal.signal(signal.SIGALRM, lambda *_: timestamps.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    call()
    signal.setitimer(signal.ITIMER_REAL, 0)
    timestamps.append(time.thread_time())
    return timestamps[-1] - timestamps[0], max(
        after - before for before, after in pairwise(timestamps)
    )


def run_trial(name, threads):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
    size, prepare, is_limit = LIMITS[name]
    rejection_ms = ""
    if is_limit:
        oversized_call, start = prepare(size + 1), time.thread_time()
        try:
            oversized_call()
            rejection_ms = "not rejected"
        except ValueError:
            rejection_ms = 1e3 * (time.thread_time() - start)
        del oversized_call
    seconds, latency = measure_signal_latency(limit_threads(prepare(size), threads))
    return name, f"{size:,}", seconds, round(read_memory_megabytes("VmHWM")), latency, rejection_ms


def run_in_subprocess(name, threads):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        trial = process.submit(run_trial, name, threads)
        error = trial.exception()
    return (name, repr(error), *[""] * 4) if error else trial.result()


def report_limits(settings, names):
    header = [
        "input",
        "size",
        "seconds",
        "peak MB",
        "Ctrl-C latency, s",
        "size + 1 is rejected in, ms",
    ]
    rows = (run_in_subprocess(name, settings.threads) for name in names)
    print_table(f"Under caps of {MEMORY_CAP >> 30} GB and {SECONDS_CAP} s", header, rows)
