"""What a run does to the process that it is in."""

import gc
import signal
import sys
import threading


def collect_less_often() -> None:
    """For a process that is ours. At its start, the collector would take a tenth of the time."""
    gc.set_threshold(20_000, 10, 20)


def tune_collector() -> None:
    """For a process that is ours: stop walking the imported modules again and again."""
    gc.freeze()
    collect_less_often()


def stop_listing_async_generators() -> None:
    """For a loop that Twisted's reactor runs, and so never asks to close its async generators.

    The loop would list each one for that purpose, and Scrapy makes a dozen for every response.
    """
    sys.set_asyncgen_hooks(firstiter=None)


def treat_hangup_as_terminate() -> None:
    """A closed terminal then stops the run in good order. Under ``nohup`` nothing changes."""
    hangup = getattr(signal, "SIGHUP", None)
    is_main = threading.current_thread() is threading.main_thread()
    if (
        hangup is not None
        and is_main
        and signal.getsignal(hangup) is signal.SIG_DFL
        and callable(signal.getsignal(signal.SIGTERM))
    ):
        signal.signal(hangup, _terminate)


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a terminal sends it more than once
    signal.raise_signal(signal.SIGTERM)
