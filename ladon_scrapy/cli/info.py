"""``ladon info`` and ``ladon demo``."""

import platform
import threading
from argparse import Namespace
from importlib.metadata import PackageNotFoundError, version

from ladon.base.errors import UsageError
from ladon.base.extras import EXTRAS
from ladon.version import __version__
lazy from ladon_scrapy.demo import shop


def info(options: Namespace) -> int:
    facts = {
        "ladon": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
    }
    for package in ("scrapy", "httptools", *(package for _, package, _ in EXTRAS.values())):
        try:
            facts[package] = version(package)
        except PackageNotFoundError:
            facts[package] = "not installed"
    print("\n".join(f"{name:<14} {value}" for name, value in facts.items()))
    return 0


def demo(options: Namespace) -> int:
    if not 1 <= options.day <= 1000:
        raise UsageError(f"--day must be from 1 to 1000, got {options.day}")
    port = shop.PORT if options.port is None else options.port
    try:
        url = shop.serve(port, options.day)
    except (OSError, OverflowError) as error:
        raise UsageError(f"cannot serve the shop on port {port}: {error}") from None
    print(f"The demo shop is at {url} until you press Ctrl-C.", flush=True)
    threading.Event().wait()
    return 0
