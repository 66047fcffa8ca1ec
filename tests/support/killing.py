"""Kills a real job at random moments until it finishes. benchmarks/kills.py uses this too."""

import os
import time
from collections import Counter
from pathlib import Path

from feeding import is_database, read_any
from running import finish, run, start, tree_flags
from trees import plant

from ladon_scrapy.feeds.export import export_rows

KINDS = ("jsonl", "json", "csv", "xml")
BEFORE = {
    "jsonl": '{"path": "old"}\n',
    "json": '[{"path": "old"}]',
    "csv": "path\nold\n",
    "xml": "<items><item><path>old</path></item></items>",
}
OTHER_KINDS = ("jsonl.gz", "csv.gz", "parquet", "sqlite", "duckdb")
PHASES = ("discovery", "expansion", "leaves", "leaves", "export", "export")


def targets(folder, kinds):
    """Each feed by its label. A kind is a file's ending, or the URL of a database."""
    return {
        f"{name}.{kind.partition(':')[0]}": (
            f"{kind}#{name}_{folder.name}" if "://" in kind else f"{folder}/{name}.{kind}"
        )
        for kind in kinds
        for name in ("added", "whole")
    }


def command(site, folder, kinds, job):
    words = ["ladon", "run", *tree_flags(site, 2), "--on-leaf", "trees:note_leaf", *job]
    for label, target in targets(folder, kinds).items():
        words += ["-o" if label.startswith("added") else "-O", target]
    return words


def prepare(folder, kinds):
    folder.mkdir()
    for label, target in targets(folder, kinds).items():
        if text := BEFORE.get(label.partition(".")[2]):
            Path(target).write_text(text)
        else:
            export_rows([{"path": "old"}], target)
    return folder


def feeds(folder, kinds):
    named = targets(folder, kinds).items()
    return {label: Counter(row["path"] for row in read_any(target)) for label, target in named}


def uninterrupted(site, folder, kinds=KINDS):
    plant(site, 4, 4, 25, jitter=0.004)
    assert run(*command(site, folder, kinds, []), cwd=prepare(folder, kinds)).returncode == 0
    return feeds(folder, kinds)


def kill_until_done(site, folder, dice, kinds=KINDS):
    """Returns the feeds, and in which phases the kills landed."""
    prepare(folder, kinds)
    words = command(site, folder, kinds, ["--job", "job"])
    landed = Counter()
    for phase in PHASES:
        before, stamps = len(site.hits), _stamps(folder, kinds)
        process = start(*words, cwd=folder)
        depth = {"discovery": 0, "expansion": dice.randint(1, 2), "leaves": 3}.get(phase)
        enough, files = (
            dice.randint(1, 130) if phase == "leaves" else 1,
            dice.randint(1, len(kinds)),
        )
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            if phase == "export":  # once some of the feeds have been replaced
                if (
                    sum(old != new for old, new in zip(stamps, _stamps(folder, kinds), strict=True))
                    >= files
                ):
                    break
            elif (
                sum(hit.path.rstrip("/").count("/") >= depth for hit in site.hits[before:])
                >= enough
            ):
                break
            time.sleep(0.0005)
        time.sleep(dice.random() * (0.002 if kinds == KINDS else 0.02))
        process.kill()
        landed[phase] += finish(process).returncode == -9
        feeds(folder, kinds)  # valid at every moment
    result = run(*words, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert not [name for name in os.listdir(folder) if name.startswith(".")]
    return feeds(folder, kinds), landed


def called_back(folder):
    return {line.split()[0] for line in Path(folder, "callbacks.log").read_text().splitlines()}


def _stamps(folder, kinds):
    paths = [target for target in targets(folder, kinds).values() if "://" not in target]
    return [
        os.stat(path).st_mtime_ns if is_database(path) else os.stat(path).st_ino for path in paths
    ]
