"""Settings, peer imports, timing, memory measurement and tables, shared by every suite."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import chain
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    data: Path | None
    threads: int
    only: str
    quick: bool
    output_directory: Path

    def is_selected(self, part_name):
        return self.only in part_name


@cache
def import_peer(module_name):
    """Imports a peer library. If that fails, prints once that it is skipped and returns None."""
    try:
        return import_module(module_name)
    except (ImportError, OSError) as error:  # OSError: a shared library is missing.
        report_skipped_peer(module_name, error)
        return None


def report_skipped_peer(name, error):
    print(f"\nSkipping the peer {name}, which cannot be imported: {error}", flush=True)


def time_call(call):
    """Returns the result of `call()` and its wall-clock time in seconds."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def measure_median_seconds(call, duration=0.3):
    """The median time of `call`, repeated for about `duration` seconds after one warm-up call."""
    warm_up_seconds = time_call(call)[1]
    if warm_up_seconds > 10 * duration:
        return warm_up_seconds
    repeat_count = max(3, int(duration / warm_up_seconds))
    return statistics.median(time_call(call)[1] for _ in range(repeat_count))


def measure_interleaved(calls, duration=0.3, min_rounds=3):
    """The median seconds of each call after a warm-up. Interleaving equalizes the system load."""
    for call in calls:
        call()
    rounds, deadline = [], time.perf_counter() + duration
    while len(rounds) < min_rounds or time.perf_counter() < deadline:
        rounds.append([time_call(call)[1] for call in calls])
    return list(map(statistics.median, zip(*rounds, strict=True)))


def measure_extra_megabytes(setup, statement):
    """The peak resident memory of `statement` above that after `setup`, in a new process."""
    program = f"""
{setup}
def read_kilobytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field))
with open("/proc/self/clear_refs", "w") as clear_refs:
    clear_refs.write("5")  # Resets VmHWM, the peak resident set size.
baseline_kilobytes = read_kilobytes("VmRSS")
{statement}
print((read_kilobytes("VmHWM") - baseline_kilobytes) / 1024)
"""
    return float(subprocess.check_output([sys.executable, "-c", program]).split()[-1])


def print_table(title, header, rows):
    """Prints a Markdown table; floats get three significant digits."""

    def format_cell(value):
        if not isinstance(value, float):
            return str(value)
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")

    print(f"\n### {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(format_cell, row)) + " |", flush=True)
