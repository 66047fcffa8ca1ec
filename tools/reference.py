"""Renews the manual's generated pages: ``python tools/reference.py``."""

from pathlib import Path

from api_page import api_page
from options_page import options_page

FOLDER = Path(__file__).parents[1] / "docs/reference"
GENERATED = {"api.md": api_page, "options.md": options_page}

if __name__ == "__main__":
    for name, make in GENERATED.items():
        (FOLDER / name).write_text(make(), encoding="utf-8")
