"""Which join serves a feed."""

from collections.abc import Mapping
from typing import IO, Any

from ladon_scrapy.feeds.formats.base import BaseJoin
from ladon_scrapy.feeds.registry import FORMATS


class _Impossible(BaseJoin):
    is_concatenation = False

    def check(self, old: IO[bytes]) -> None:
        raise ValueError(f"a postprocessed {self.options['format']} file cannot be added to")


def join_for(options: Mapping[str, Any]) -> BaseJoin:
    """Files of a format that is not Ladon's follow one another, as they do in Scrapy."""
    if options["format"] not in FORMATS:
        return BaseJoin(options)
    join: BaseJoin = FORMATS[options["format"]].load("Join")(options)
    if "postprocessing" not in options:
        return join
    return BaseJoin(options) if join.is_concatenation else _Impossible(options)
