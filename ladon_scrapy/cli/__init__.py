"""The ``ladon`` command. Each subcommand's module is imported only when it runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ladon_scrapy.cli.parser import build_parser
from ladon_scrapy.spider.process import collect_less_often

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is ours
        collect_less_often()
    words: list[str] = []
    for word in sys.argv[1:] if argv is None else argv:
        if word.startswith("-:") and words:  # the feed -:jsonl, which argparse takes for a flag
            word = f"{words.pop()}={word}"
        words.append(word)
    options = build_parser().parse_args(words)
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
        from ladon.engine.listener import describe

        print(f"ladon: {describe(error)}", file=sys.stderr)
        return 1
    return code
