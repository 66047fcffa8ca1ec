"""Kills a real job at random moments until it finishes. benchmarks/kills.py uses this too."""

import os
import time
from collections import Counter
from pathlib import Path

from running import finish, read_feed, run, start, tree_flags
from trees import plant

KINDS = ("jsonl", "json", "csv", "xml")
BEFORE = {
    "jsonl": '{"path": "old"}\n',
    "json": '[{"path": "old"}]',
    "csv": "path\nold\n",
    "xml": "<items><item><path>old</path></item></items>",
}
PHASES = ("discovery", "expansion", "leaves", "leaves", "export", "export")


def command(site, job):
    feeds = [word for kind in KINDS for word in ("-o", f"added.{kind}", "-O", f"whole.{kind}")]
    return ["ladon", "run", *tree_flags(site, 2), *feeds, "--on-leaf", "trees:note_leaf", *job]


def prepare(folder):
    folder.mkdir()
    for kind, text in BEFORE.items():
        for name in ("added", "whole"):
            (folder / f"{name}.{kind}").write_text(text)
    return folder


def feeds(folder):
    files = (f"{name}.{kind}" for name in ("added", "whole") for kind in KINDS)
    return {name: Counter(row["path"] for row in read_feed(folder / name)) for name in files}


def uninterrupted(site, folder):
    plant(site, 4, 4, 25, jitter=0.004)
    assert run(*command(site, []), cwd=prepare(folder)).returncode == 0
    return feeds(folder)


def kill_until_done(site, folder, dice):
    """Returns the feeds, and in which phases the kills landed."""
    prepare(folder)
    landed = Counter()
    for phase in PHASES:
        before, stamps = len(site.hits), _stamps(folder)
        process = start(*command(site, ["--job", "job"]), cwd=folder)
        depth = {"discovery": 0, "expansion": dice.randint(1, 2), "leaves": 3}.get(phase)
        enough, files = dice.randint(1, 130) if phase == "leaves" else 1, dice.randint(1, 3)
        deadline = time.monotonic() + 60
        while process.poll() is None and time.monotonic() < deadline:
            if phase == "export":  # once some of the eight feeds have been replaced
                if (
                    sum(old != new for old, new in zip(stamps, _stamps(folder), strict=True))
                    >= files
                ):
                    break
            elif (
                sum(hit.path.rstrip("/").count("/") >= depth for hit in site.hits[before:])
                >= enough
            ):
                break
            time.sleep(0.0005)
        time.sleep(dice.random() * 0.002)
        process.kill()
        landed[phase] += finish(process).returncode == -9
        feeds(folder)  # valid at every moment
    result = run(*command(site, ["--job", "job"]), cwd=folder)
    assert result.returncode == 0, result.stderr
    assert not [name for name in os.listdir(folder) if name.startswith(".")]
    return feeds(folder), landed


def called_back(folder):
    return {line.split()[0] for line in Path(folder, "callbacks.log").read_text().splitlines()}


def _stamps(folder):
    return [
        os.stat(folder / f"{name}.{kind}").st_ino for name in ("added", "whole") for kind in KINDS
    ]
