"""What must be the same for a run to go on with a job, and for it to reuse the job's results."""

import hashlib
import json
from collections.abc import Iterable, Iterator

from ladon import codec
from ladon.base.text import redact
from ladon.engine.lifecycle import Work
from ladon.engine.stages import Stages
from ladon.jobs.database import JobError
from ladon.jobs.fingerprint import fingerprint
from ladon.plugins.models import GivenUrl


def identity_of(work: Work, stages: Stages) -> dict[str, str]:
    """What may hold secrets is hashed."""
    cls = type(work.plugin)
    arguments = json.dumps(work.plugin_args, sort_keys=True, default=repr)
    return {
        "plugin": f"{work.plugin.name} ({cls.__module__}:{cls.__qualname__})",
        "plugin_args": _digest([arguments]) if work.plugin_args else "none",
        "leaf_limit": str(work.config.leaf_limit),
        "unique": str(stages.unique),
        "shard": work.shard or "none",
        "mode": "a crawl" if work.plan is None else "a plan",
    }


def roots_of(work: Work) -> str:
    """A hash of the refs that stand in for discovery. A refresh or an update may bring others.

    A plugin that was built in Python may show what decides its roots, as ``job_arguments``.
    """
    refs = work.roots if work.plan is None else work.plan.leaves
    if refs is not None:
        return _digest(map(_ref_text, refs))
    arguments = None if work.plugin_args else getattr(work.plugin, "job_arguments", None)
    return "none" if arguments is None else f"those of the arguments {_digest([arguments])}"


def code_of(work: Work, stages: Stages) -> int:
    settings = work.request_defaults, stages.record_key
    return fingerprint(_parts(work.plugin), work.components, settings)


def _parts(plugin: object) -> Iterator[object]:
    yield type(plugin)
    stages = [
        (getattr(plugin, "source", None), "discover"),
        *((expander, "expand") for expander in getattr(plugin, "expanders", ())),
        (getattr(plugin, "sink", None), "consume"),
    ]
    for stage, method in stages:
        if hasattr(stage, method):
            function = getattr(stage, method)
            yield type(stage)
            yield getattr(function, "func", function)  # that of a partial


def _ref_text(ref: object) -> str:
    try:
        return redact(codec.dumps(str(ref) if isinstance(ref, GivenUrl) else ref).decode())
    except codec.CodecError as error:
        raise JobError(redact(f"the job cannot keep the ref {ref!s:.200}: {error}")) from None


def _digest(texts: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(text.encode() + b"\n")
    return f"#{digest.hexdigest()[:12]}"
