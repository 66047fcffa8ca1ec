"""The manual's pages, and the examples in them."""

import re
import sys
from pathlib import Path

from running import REPO

DOCS = REPO / "docs"
BLOCK = re.compile(r"(<!-- not run.*\n)?```(python|sh)\n((?:.*\n)*?)```")


def text_of(name):
    return (DOCS / name).read_text()


def example(name, containing):
    """The one example of a page that has this text."""
    [code] = [code for _, _, code in BLOCK.findall(text_of(name)) if containing in code]
    return code


def script_of(page):
    """A block that starts with `# file: NAME` is that file, and `# edit: NAME` changes it."""
    lines = ["set -e"]
    for number, (skipped, language, code) in enumerate(BLOCK.findall(page.read_text())):
        named = re.match(r"# file: (\S+)", code)
        path = Path(named[1] if named else f"example_{number}.py").resolve()
        if language == "python":
            path.write_text(code)
        if edited := re.match(r"# edit: (\S+)", code):
            lines.append(f"cat {path} >> {edited[1]}")  # the later definitions win
        elif not skipped and not named:
            lines.append(code if language == "sh" else f"{sys.executable} {path}")
    return lines
