"""The first number in a text, whichever way it writes thousands and decimals."""

import copy
import re
import unicodedata
from decimal import MAX_EMAX, MAX_PREC, Context, Decimal

from turbohtml import Element

from ladon_scrapy.parsing.scales import CURRENCY, UnclearScaleError, power_after
from ladon_scrapy.parsing.text import whole_text

_NUMBER = re.compile(
    rf"""
    (?P<minus> (?<![\w%]) [-−] (?:[A-Z]{{0,3}}{CURRENCY}\ ?)? | (?<={CURRENCY}) [-−] )?
    (?P<digits>
        \d{{1,3}} (?:[ '’]\d{{3}}(?!\d))++ (?:[.,]\d++)?
      | \d++ (?:[.,]\d++)*+
      | (?<![\w.]) \.\d++
    )
    (?: €(?P<cents>\d\d)(?![\d.,]) | (?P<exponent>[eE][-+]\d{{1,2}})(?!\d) )?
    """,
    re.X,
)
_HAS_CURRENCY = re.compile(CURRENCY)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,])(?:\d{2,3}\1)*\d{3})")
_DECIMAL_POINT_LANGUAGES = ("en", "he", "hi", "ja", "ko", "th", "zh")
_THOUSANDS_OR_FRACTION = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_RANGE_LINK = re.compile(rf"(?: ?[-–—~] ?| (?:to|and|or|bis|à|a) ){CURRENCY}?")
_CONTEXT = 60
"""How many characters on each side of a number can bear on its scale."""
_EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX)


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
    """The first number in a text whose white space is collapsed, times its scale.

    It is None if the text has no digit, or if its scale is unclear.
    """
    text = text.replace("٫", ".").replace("٬", ",").replace("，", ",")
    found = _NUMBER.search(text)
    if found is None:
        return None
    language = language.lower().partition("-")[0]
    is_english_style = language in _DECIMAL_POINT_LANGUAGES
    try:
        power = _power(found, found, language) or _power_of_range(found, language)
    except UnclearScaleError:
        return None
    if not power:
        # "1.299" is a fraction in English, but a price with three decimals is far rarer than a
        # wrong "lang" attribute.
        return _value(found, point_is_decimal=is_english_style and not _HAS_CURRENCY.search(text))
    if not is_english_style and _THOUSANDS_OR_FRACTION.fullmatch(found["digits"]):
        return None
    scaled = _value(found, point_is_decimal=True).scaleb(power, _EXACT)
    return Decimal(f"{scaled:f}")  # 1200, and not 1.2E+3


def _power(first: re.Match[str], last: re.Match[str], language: str) -> int:
    """The scale of one number, or of the range between two."""
    after = last.string[last.end() : last.end() + _CONTEXT]
    if not after:
        return 0
    before = first.string[: first.start("digits")][-_CONTEXT:]
    return power_after(before, _size(last), after, language)


def _power_of_range(first: re.Match[str], language: str) -> int:
    """In "3-5 million", the first number has the scale of the second."""
    link = _RANGE_LINK.match(first.string, first.end())
    second = link and _NUMBER.match(first.string, link.end())
    if not link or not second or _size(first) >= _size(second):
        return 0
    power = _power(first, second, language)
    if power and " " in link[0]:  # "Top 10 - 50k views" is no range, and "1 to 5k" may start at 1
        raise UnclearScaleError
    return power


def _size(found: re.Match[str]) -> Decimal:
    return _value(found, point_is_decimal=True).copy_abs()


def _value(found: re.Match[str], *, point_is_decimal: bool) -> Decimal:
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
