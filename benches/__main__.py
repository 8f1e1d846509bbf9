"""Benchmarks fastransac against its peers: python -m benches [SUITE ...] [--data DIR]."""

import argparse
import os
import pkgutil
from importlib import import_module
from pathlib import Path

from . import suites


def main():
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benches", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(names))
    parser.add_argument("--data", type=Path, help="real data; without it problems are synthetic")
    parser.add_argument("--threads", type=int, default=1, help="for fastransac and every peer")
    parser.add_argument("--only", default="", help="run the parts whose name contains this")
    parser.add_argument("--quick", action="store_true", help="fewer problems and repeats")
    parser.add_argument("--out", type=Path, default=Path("out"), help="output directory for plots")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"no suite named {', '.join(sorted(unknown))}")

    # These libraries read their settings once, on import. Pinning OpenBLAS to an older kernel
    # would slow the peers that use it.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ[variable] = str(arguments.threads)
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    from .harness import Settings

    settings = Settings(
        arguments.data, arguments.threads, arguments.only, arguments.quick, arguments.out
    )
    for name in arguments.suites or names:
        import_module(f"{suites.__name__}.{name}").run(settings)


if __name__ == "__main__":
    main()
