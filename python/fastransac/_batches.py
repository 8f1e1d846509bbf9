"""Maps a function over a batch, on a local thread pool or on the caller's executor."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from ._core import estimators as core

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


class DaskClient(Protocol):
    def submit(self, task: Callable[[], Any], /, *, pure: bool) -> Any: ...

    def scatter(self, data: Any) -> Any: ...


type ExecutorLike = Executor | DaskClient

# Backpressure: enough pending tasks to keep the workers busy, without loading the whole input.
_MAX_PENDING_PER_THREAD = 4
_MAX_PENDING_PER_EXECUTOR = 512
_MAX_PENDING_BYTES = 1 << 30
# A chunk holds at most 1/32 of the preceding items, so that small batches are distributed too.
_CHUNK_SIZE_DIVISOR = 32
_MAX_CHUNK_SIZE = 64
_MAX_CHUNK_BYTES = 1 << 23
# Chunks amortize the function's bound data, such as a vocabulary, to this many bytes per item.
_FUNCTION_BYTES_PER_ITEM = 1 << 18


def map_batch[Item, Result](
    function: Callable[[Item, int], Result],
    items: Iterable[Item],
    name: str,
    threads: int | None,
    executor: ExecutorLike | None = None,
    *,
    count: int | None = None,
    chunked: bool = False,
) -> Iterator[Result]:
    """Yields `function(item, threads)` for each item, in order. Errors name `name[index]`.

    With an `executor`, `threads` is the thread count of each task. `chunked` also groups the items
    for the local pool, which pays off for cheap items. `count` is used if `items` has no length.
    """
    count = len(items) if isinstance(items, Sized) else count
    if executor is not None:
        min_chunk_size = 1 + estimate_bytes(function) // _FUNCTION_BYTES_PER_ITEM
        choose_size = partial(_choose_chunk_size, count)
        chunks = _split_into_chunks(map(_make_path_absolute, items), min_chunk_size, choose_size)
        tasks = (partial(_run_chunk, function, name, threads or 1, *chunk) for chunk in chunks)
        for results in run_on_executor(executor, tasks):
            yield from results
        return
    thread_count = core.threads_available(threads)
    worker_count = thread_count if count is None else min(thread_count, count)
    if worker_count <= 1:
        yield from map_sequentially(function, items, name, thread_count)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(worker_count)
    if chunked:
        chunks = _split_into_chunks(items, 1, partial(_choose_local_size, count, worker_count))
    else:
        chunks = ((index, [item]) for index, item in enumerate(items))
    try:
        task_threads = thread_count // worker_count
        tasks = (partial(_run_chunk, function, name, task_threads, *chunk) for chunk in chunks)
        max_pending = _MAX_PENDING_PER_THREAD * worker_count
        for results in _run_in_order(pool.submit, tasks, max_pending, lambda _: 0):
            yield from results
    finally:
        pool.shutdown(wait=False)


def map_sequentially[Item, Result](
    function: Callable[[Item, int], Result], items: Iterable[Item], name: str, threads: int | None
) -> Iterator[Result]:
    """`map_batch` with all threads on one item, which is complete before the next is read."""
    thread_count = core.threads_available(threads)
    for index, item in enumerate(items):
        yield from _run_chunk(function, name, thread_count, index, [item])


def run_on_executor[Result](
    executor: ExecutorLike, tasks: Iterable[Callable[[], Result]]
) -> Iterator[Result]:
    """Yields the results of `tasks` in order. They must be picklable and idempotent."""
    if isinstance(executor, type) or not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}"
        )

    # Dask would otherwise hash each task, and reuse the result for a file that has since changed.
    options: dict[str, Any] = {"pure": False} if hasattr(executor, "scatter") else {}

    def submit(task: Callable[[], Result]) -> Future[Result]:
        with warnings.catch_warnings():
            # Dask recommends scattering the data, but scattered data is lost with its worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return executor.submit(task, **options)

    return _run_in_order(submit, tasks, _MAX_PENDING_PER_EXECUTOR, estimate_bytes)


def estimate_bytes(value: Any) -> int:
    """The approximate serialized size of `value`: the sum of `nbytes` over its contents."""
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    if isinstance(value, partial):
        return estimate_bytes(value.args) + estimate_bytes(value.keywords)
    if isinstance(value, Mapping):
        return sum(map(estimate_bytes, value.values()))
    return sum(map(estimate_bytes, value)) if isinstance(value, tuple | list) else 8


def _run_in_order[Result](
    submit: Callable[[Callable[[], Result]], Future[Result]],
    tasks: Iterable[Callable[[], Result]],
    max_pending: int,
    get_task_bytes: Callable[[Any], int],
) -> Iterator[Result]:
    from queue import SimpleQueue

    futures: deque[Future[Result]] = deque()
    completed_sizes: SimpleQueue[int] = SimpleQueue()
    pending_count = pending_bytes = 0
    try:
        for task in tasks:
            size = get_task_bytes(task)
            futures.append(submit(task))
            futures[-1].add_done_callback(partial(lambda size, _: completed_sizes.put(size), size))
            pending_count += 1
            pending_bytes += size
            # Any completed task frees capacity, so that a slow one does not idle the other workers.
            while pending_count >= max_pending or pending_bytes > _MAX_PENDING_BYTES:
                pending_bytes -= completed_sizes.get()
                pending_count -= 1
            while futures and futures[0].done():
                yield futures.popleft().result()
        while futures:
            yield futures[0].result()
            futures.popleft()
    finally:
        for future in futures:
            future.cancel()


def _choose_chunk_size(count: int | None, start: int) -> int:
    # Chunks shrink again towards the end, which balances the load of the last tasks.
    return (start if count is None else min(start, count - start)) // _CHUNK_SIZE_DIVISOR


def _choose_local_size(count: int | None, worker_count: int, start: int) -> int:
    """Guided self-scheduling (Polychronopoulos and Kuck 1987), with chunks a quarter as large."""
    if count is None:
        return _choose_chunk_size(count, start)
    return (count - start) // (4 * worker_count)


def _split_into_chunks[Item](
    items: Iterable[Item], min_size: int, choose_size: Callable[[int], int]
) -> Iterator[tuple[int, list[Item]]]:
    """Yields `(start_index, chunk)` for consecutive chunks of `items`."""
    iterator, start = iter(items), 0
    while True:
        chunk_size = max(min_size, min(choose_size(start), _MAX_CHUNK_SIZE))
        chunk, chunk_bytes = [], 0
        for item in islice(iterator, chunk_size):
            chunk.append(item)
            chunk_bytes += estimate_bytes(item)
            if chunk_bytes >= _MAX_CHUNK_BYTES + min_size * _FUNCTION_BYTES_PER_ITEM:
                break
        if not chunk:
            return
        yield start, chunk
        start += len(chunk)


def _make_path_absolute(item: Any) -> Any:
    """Makes `item` absolute if it is a path, since a worker has its own working directory."""
    if isinstance(item, str) and os.path.isfile(item):
        return os.path.abspath(item)
    return Path(item).absolute() if isinstance(item, os.PathLike) else item


def _run_chunk[Item, Result](
    function: Callable[[Item, int], Result], name: str, threads: int, start: int, items: list[Item]
) -> list[Result]:
    results = []
    for index, item in enumerate(items, start):
        try:
            results.append(function(item, threads))
        except (TypeError, ValueError) as error:
            raise_for_item(error, name, index)
    return results


def raise_for_item(error: Exception, name: str, index: int) -> NoReturn:
    """Raises `error` with `name[index]` in its message; a subclass's is raised unchanged."""
    if type(error) not in (TypeError, ValueError):
        raise error
    raise type(error)(f"{name}[{index}]: {error}") from error
