"""Finds adapter code that blocks the one thread on which all of a run's calls take turns."""

import inspect
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType

_SAMPLE_SECONDS = 0.25
_REPORTED_SECONDS = 3.0
_MOST_FRAMES = 12
_CALLS_ADAPTERS = ("ladon.engine.greenlets", "ladon.engine.stages")
_MACHINERY = ("ladon", "ladon_scrapy", "scrapy", "twisted", "asyncio", "playwright")
_ADVICE = (
    "Make a blocking call through ladon.in_thread(), or asyncio.to_thread() in an async stage. "
    "Hold no threading lock across a request or in_thread(): the call that has it cannot go on "
    "while another waits for it."
)


def adapter_frames(innermost: FrameType | None) -> list[FrameType]:
    """The frames of a stage, a callback or a task of theirs, outermost first, if one is running."""
    frames: list[FrameType] = []
    task_depth = 0
    frame = innermost
    while frame is not None:
        if frame.f_globals.get("__name__") in _CALLS_ADAPTERS:
            return frames[::-1]
        frames.append(frame)
        if frame.f_code.co_flags & inspect.CO_COROUTINE:
            task_depth = len(frames)
        elif task_depth and _package(frame) == "asyncio":  # the loop, beneath the task
            break
        frame = frame.f_back
    if task_depth and not any(_package(each) in _MACHINERY for each in frames[:task_depth]):
        return frames[:task_depth][::-1]
    return []


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def describe_frames(frames: list[FrameType]) -> str:
    """As a traceback shows them. Of a deep stack, the adapter's own end is kept."""
    lines = ((frame, frame.f_lineno) for frame in frames[:_MOST_FRAMES])
    return "".join(traceback.StackSummary.extract(lines).format()).rstrip()


@contextmanager
def watch_for_blocking(
    calls_under_way: Callable[[], int], warn: Callable[[str], None]
) -> Iterator[None]:
    """Sample this thread from another, which warns once of each line that keeps calls waiting."""
    ended = threading.Event()
    arguments = threading.get_ident(), ended, calls_under_way, warn
    threading.Thread(target=_watch, args=arguments, name="ladon-watchdog", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _watch(
    thread: int,
    ended: threading.Event,
    calls_under_way: Callable[[], int],
    warn: Callable[[str], None],
) -> None:
    samples: Counter[tuple[CodeType, int]] = Counter()
    last_frame: FrameType | None = None
    last_place = None
    last_processor_time = time.process_time()
    while not ended.wait(_SAMPLE_SECONDS):
        frames = adapter_frames(sys._current_frames().get(thread))  # noqa: SLF001
        frame = frames[-1] if frames and calls_under_way() > 1 else None
        place = None if frame is None else (frame.f_code, frame.f_lasti)
        processor_time = time.process_time()
        is_idle = processor_time - last_processor_time < _SAMPLE_SECONDS / 20
        # Many short waits count as one long one does. Many calls that compute there do not.
        if place is not None and place == last_place and (is_idle or frame is last_frame):
            samples[place] += 1
            if samples[place] == _REPORTED_SECONDS / _SAMPLE_SECONDS:
                warn(
                    f"this code has held up every other call for {_REPORTED_SECONDS:g} s:\n"
                    f"{describe_frames(frames)}\n{_ADVICE}"
                )
        last_frame, last_place, last_processor_time = frame, place, processor_time
