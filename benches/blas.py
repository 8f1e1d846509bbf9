"""Selects the fastest OpenBLAS kernel on processors that a peer's OpenBLAS does not know."""

import os
from unittest import mock

import fastransac as fr

from .harness import import_peer


def import_with_best_blas_kernel(name):
    """Like `import_peer`. On Zen 5, faiss's OpenBLAS would otherwise use SSE, 4x slower."""
    kernel = {"avx512": "SkylakeX", "avx2": "Haswell"}.get(fr._core.instruction_set)
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": kernel} if kernel else {}):
        return import_peer(name)
