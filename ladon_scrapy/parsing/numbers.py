"""The first number in a text, whichever way it writes thousands and decimals."""

import copy
import re
import unicodedata
from decimal import Decimal

from turbohtml import Element

from ladon_scrapy.parsing.text import whole_text

_CURRENCY = r"[$¢-¥฿₠-⃀]"
_NUMBER = re.compile(
    rf"""
    (?P<minus> (?<![\w%]) [-−] (?:[A-Z]{{0,3}}{_CURRENCY}\ ?)? | (?<={_CURRENCY}) [-−] )?
    (?P<digits>
        \d{{1,3}} (?:[ '’]\d{{3}}(?!\d))++ (?:[.,]\d++)?
      | \d++ (?:[.,]\d++)*+
      | (?<![\w.]) \.\d++
    )
    (?: €(?P<cents>\d\d)(?![\d.,]) | (?P<exponent>[eE][-+]\d{{1,2}})(?!\d) )?
    """,
    re.X,
)
_HAS_CURRENCY = re.compile(_CURRENCY)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,])(?:\d{2,3}\1)*\d{3})")
_DECIMAL_POINT_LANGUAGES = ("en", "he", "hi", "ja", "ko", "th", "zh")


def number_in(element: Element, language: str) -> Decimal | None:
    """The first number in an element's whole text. ``language`` is that of the page."""
    text = whole_text(element)
    if element.select_one("sup") is not None:
        is_price = _HAS_CURRENCY.search(text) is not None
        element = copy.copy(element)
        for raised in element.select("sup"):  # cents, or else the mark of a footnote
            digits = raised.text.strip()
            if digits.isdecimal():
                raised.text = f"\ue000{digits}" if is_price and len(digits) == 2 else f" ({digits})"
        text = _with_cents(whole_text(element))
    return parse_number(text, language)


def _with_cents(text: str) -> str:
    return re.sub("(?<=\\d)[.,]? ?\ue000", "€", text)


def parse_number(text: str, language: str = "") -> Decimal | None:
    """The first number in a text whose white space is collapsed, or None if it has no digit."""
    found = _NUMBER.search(text.replace("٫", ".").replace("٬", ",").replace("，", ","))
    if found is None:
        return None
    # "1.299" is a fraction in English, but a price with three decimals is far rarer than a wrong
    # "lang" attribute.
    is_english_style = language.lower().partition("-")[0] in _DECIMAL_POINT_LANGUAGES
    point_is_decimal = is_english_style and not _HAS_CURRENCY.search(text)
    digits = "".join(str(unicodedata.decimal(each, each)) for each in found["digits"])
    number = _plain(digits, point_is_decimal)
    if found["cents"] and "." not in number:
        number += f".{found['cents']}"
    return Decimal(f"{'-' if found['minus'] else ''}{number}{found['exponent'] or ''}")


def _plain(digits: str, point_is_decimal: bool) -> str:
    """The digits with no thousands separators, and with a point before the decimals."""
    ungrouped = re.sub("[ '’]", "", digits)
    if ungrouped != digits:
        return ungrouped.replace(",", ".")
    grouped = _GROUPED.match(digits)
    if grouped is not None:
        separator, rest = grouped[1], digits[grouped.end() :]
        is_fraction = point_is_decimal and grouped[0].count(".") == 1 and not rest
        if not is_fraction and not rest[:1].isdigit() and not rest.startswith(separator):
            digits = grouped[0].replace(separator, "") + rest
    return ".".join(re.split("[.,]", digits)[:2])
