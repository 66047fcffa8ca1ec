"""``ladon new``."""

import keyword
import re
import sys
from argparse import Namespace
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from ladon.base.errors import UsageError

# template: where it goes
_FILES = {
    "README.md": "README.md",
    "gitignore": ".gitignore",
    "scrapy.cfg": "scrapy.cfg",
    "setup.py": "setup.py",
    "init.py": "$package/__init__.py",
    "plugin.py": "$package/plugin.py",
    "settings.py": "$package/settings.py",
    "pytest.ini": "pytest.ini",
    "test_plugin.py": "tests/test_plugin.py",
}


def new(options: Namespace) -> int:
    folder = Path(options.name)
    package = folder.name.replace("-", "_").lower()
    if not re.fullmatch("[a-z][a-z0-9_]*", package) or keyword.iskeyword(package):
        raise UsageError(
            f"{folder.name!r} cannot name a package: start with a letter, and use letters, "
            "digits, - and _"
        )
    taken = find_spec(package)
    if package in (*sys.stdlib_module_names, "tests", "setup") or (taken and taken.origin):
        raise UsageError(f"{package} is the name of another Python module; choose another")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists already")
    try:
        for source, target in _FILES.items():
            text = files(__package__).joinpath(f"template/{source}.tmpl").read_text("utf-8")
            path = folder / Template(target).substitute(package=package)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).substitute(package=package), "utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    print(
        f"Made {folder}. Its adapter is {package}/plugin.py, and its README.md has the next steps."
    )
    return 0
