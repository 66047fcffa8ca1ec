"""Kills jobs at seeded random moments, and compares their feeds with an uninterrupted run's."""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import killing
from postgres import postgres
from sites import Site

KILLS = int(sys.argv[1]) if sys.argv[1:] else 200


def main():
    site, landed, lost, doubled = Site(), Counter(), 0, 0
    with tempfile.TemporaryDirectory() as folder, postgres() as url:
        kinds = (*killing.KINDS, *killing.OTHER_KINDS, url)
        expected = killing.uninterrupted(site, Path(folder, "calm"), kinds)
        for seed in range(KILLS):
            feeds, kills = killing.kill_until_done(
                site, Path(folder, str(seed)), random.Random(seed), kinds
            )
            landed += kills
            lost += sum((expected[name] - feeds[name]).total() for name in expected)
            doubled += sum((feeds[name] - expected[name]).total() for name in expected)
            if landed.total() >= KILLS:
                break
    print(f"{landed.total()} kills in {seed + 1} jobs, aimed at {dict(landed)}")
    print(f"in {len(expected)} feeds: {lost} lost, {doubled} duplicated")
    return lost or doubled


if __name__ == "__main__":
    sys.exit(main())
