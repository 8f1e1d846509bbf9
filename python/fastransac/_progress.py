"""Progress bars."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

_NO_BAR = nullcontext()


def progress_bar(
    enabled: bool, total: int | None, label: str, unit: str = "it"
) -> AbstractContextManager[Callable[[int], None] | None]:
    """Yields a callback that takes the count of completed units, or None if not `enabled`."""
    return _open_bar(total, label, unit) if enabled else _NO_BAR


@contextmanager
def _open_bar(total: int | None, label: str, unit: str) -> Iterator[Callable[[int], None]]:
    from tqdm import tqdm

    with tqdm(total=total, desc=label, unit=unit) as bar:
        yield lambda completed: bar.update(completed - bar.n)
