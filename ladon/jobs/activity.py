"""Keeps a running job's rate and paused hosts in its journal, for ``ladon status``."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ladon.engine.rate import Rate
from ladon.engine.traversal import Traversal
from ladon.jobs.database import JobError
from ladon.jobs.job import Job
from ladon.jobs.reader import ACTIVITY, JobReader

_INTERVAL_SECONDS = 1.0


@contextmanager
def showing_activity(
    job: Job, traversal: Traversal, paused_hosts: Callable[[], dict[str, float]]
) -> Iterator[None]:
    """Write from a thread, because a stage may block the crawl's own for any length of time."""
    with JobReader(job.folder) as reader:
        earlier_statuses = reader.statuses()
    rate = Rate(traversal.attempts)
    ended = threading.Event()

    def write() -> None:
        now = time.time()
        activity = {
            "at": now,
            "rate": rate.sample(traversal.attempts),
            "paused_until": {host: now + seconds for host, seconds in paused_hosts().items()},
            "earlier_statuses": earlier_statuses,
        }
        job.remember(ACTIVITY, activity)

    def keep_writing() -> None:
        with suppress(JobError):  # the crawl's next write raises it
            while not ended.wait(_INTERVAL_SECONDS):
                write()

    write()
    thread = threading.Thread(target=keep_writing, name="ladon-activity", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
