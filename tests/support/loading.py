"""Runs of a job whose site is a dict of records, for tests of its feeds."""

from feeding import read_any
from running import crawl
from trees import Listed

from ladon import ChildListUnavailableError

OVERWRITE = {"mode": "overwrite"}


def update(records, feeds, job="job", **arguments):
    """Bring a job up to date with a site that has a leaf for each key."""
    plugin = Listed(list(records), lambda ref, client: records[ref])
    arguments = {"update": "1", "max_gone": "100", "min_records": "0"} | arguments
    return crawl(plugin, {"JOBDIR": job, "FEEDS": feeds}, **arguments)


def updated(records, feeds, job="job"):
    result = update(records, feeds, job)
    assert result.reason == "finished", result.summary.message


def letters(text):
    """A site with a record for each letter. A capital is a changed record of the same leaf."""
    return {letter.lower(): {"a": letter} for letter in text}


def letters_in(name):
    return "".join(sorted((row["a"] for row in read_any(name)), key=lambda a: (a.lower(), a)))


def refusal(feeds, job=None, **settings):
    """The message with which a run is refused before it has consumed anything."""
    consumed = []
    plugin = Listed("a", lambda ref, client: consumed.append(ref))
    result = crawl(plugin, {"FEEDS": feeds, "JOBDIR": job, **settings})
    assert result.reason == "bad_usage" and not consumed, result.summary.lines()
    return result.summary.message


class NoListing(Listed):
    def expand(self, ref, client):
        raise ChildListUnavailableError("404")
