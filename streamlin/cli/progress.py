"""A progress bar on standard error, if that is a terminal."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamlin.service.files.feed import Feed


@contextlib.contextmanager
def progress_bar(feed: "Feed", hidden: bool) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with each batch's number of records, and of its pass."""
    if hidden or not sys.stderr.isatty():
        yield lambda records, epoch: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    task, total = bar.add_task("", total=None), 0

    def show(records: int, epoch: int) -> None:
        nonlocal total
        total += records
        share = feed.share_read
        words = f"pass {epoch}, " * (epoch > 1) + f"{total:,} records"
        bar.update(task, description=words, total=share and 1.0, completed=share)

    with bar, logs_above():
        yield show


@contextlib.contextmanager
def logs_above() -> Iterator[None]:
    """Send the log through the standard error that a live display has put in place."""
    handlers = [h for h in logging.getLogger().handlers if type(h) is logging.StreamHandler]
    streams = [(handler, handler.setStream(sys.stderr)) for handler in handlers]
    try:
        yield
    finally:
        for handler, stream in streams:
            handler.setStream(stream or handler.stream)
