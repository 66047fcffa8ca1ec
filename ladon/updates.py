"""What a stage can ask about the job that it runs in."""

from datetime import datetime

from ladon.networking.tracker import TRACKER


def last_update() -> datetime | None:
    """When the job's last published run with no failure began, for an API's ``since``.

    It is ``None`` when everything must be listed: outside a stage, without a job, before such a
    run, under ``--update all``, and after the adapter has been edited.
    """
    log = TRACKER.get()
    return None if log is None else log.last_update
