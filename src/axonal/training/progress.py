"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext


def progress_bar(total: int, wanted: bool) -> AbstractContextManager[Callable[[float], None]]:
    """Gives a function to call, from any thread, with the steps done since the last call.

    The bar goes to standard error if that is a terminal, or into a notebook.
    """
    return _rich_bar(total) if wanted else nullcontext(lambda steps: None)


@contextmanager
def _rich_bar(total: int) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    visible = console.is_jupyter or sys.stderr.isatty()
    # Redirecting swaps the process's streams, and bars in two threads would not swap them back.
    with Progress(
        console=console,
        transient=True,
        disable=not visible,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("Training", total=total)
        yield lambda steps: bar.advance(task, steps)
