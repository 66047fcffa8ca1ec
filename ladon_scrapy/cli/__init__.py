"""The ``ladon`` command. Each subcommand's module is imported only when it runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ladon_scrapy.cli.parser import build_parser

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    module, function = options.command.split(":")
    try:
        code: int = getattr(import_module(f"{__name__}.{module}"), function)(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        from ladon_scrapy.explain import describe

        print(f"ladon: {describe(error)}", file=sys.stderr)
        return 1
    return code
