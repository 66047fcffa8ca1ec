from dataclasses import dataclass

import pytest

from ladon import RunConfig
from ladon.base.options import Count, check_options, option, options_of
from ladon_scrapy.cli.parser import build_parser
from ladon_scrapy.spider.arguments import OPTIONS, Arguments


def from_flags(*words):
    flags = vars(build_parser().parse_args(["run", "--plugin", "a:B", *words]))
    return Arguments.parse({name: flags[name] for name in OPTIONS if flags.get(name) is not None})


def test_one_declaration_gives_the_flag_the_help_the_parser_and_the_check():
    @dataclass(frozen=True)
    class Config:
        page_size: int = option(20, Count(least=1), "rows on a page", group="paging")

    declared = options_of(Config)["page_size"]
    assert (declared.flag, declared.description) == ("--page-size", "rows on a page (default 20)")
    assert declared.parse(" 7 ") == 7
    with pytest.raises(ValueError, match="page_size must be an integer >= 1, got 0"):
        check_options(Config(0))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], {}),
        (["--update"], {"update": True}),
        (["--update", "ALL"], {"update": "all"}),
        (["--accept"], {"accept": True}),
        (["--max-gone", "12.5 %"], {"max_gone": 12.5}),
        (["--key", "shop, sku", "--key", "size"], {"key": ("shop", "sku", "size")}),
    ],
)
def test_flags_become_fields_of_the_config(words, expected):
    assert from_flags(*words).run_options == expected


@pytest.mark.parametrize("key", ["sku", ["sku"], ("sku",)])
def test_a_key_is_a_string_or_a_sequence(key):
    assert RunConfig(key=key).key == ("sku",)


@pytest.mark.parametrize(
    "fields", [{"key": ""}, {"key": [1]}, {"unique": "no"}, {"max_gone": 101}, {"accept": True}]
)
def test_a_bad_value_is_refused_by_name(fields):
    with pytest.raises(ValueError, match=f"^{next(iter(fields))} "):
        RunConfig(**fields)
