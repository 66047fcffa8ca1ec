"""Whether what follows a number is a scale, as in ``1.2k``, or a unit, as in ``5 km``."""

import re
from decimal import Decimal

CURRENCY = r"[$¢-¥฿₠-⃀]"

_SCALE_WORDS = {
    2: "hundred 百",
    3: "thousand thousands tausend tsd duizend tusen tusind tys тыс тысяч тысячи тысяча тис mila "
    "ribu nghìn ألف 千 천",
    4: "万 萬 만",
    5: "lakh lakhs लाख",
    6: "million millions millionen mio mln miljoen miljon miljoner millioner millón millon "
    "millones milhão milhões milione milioni milion miliony milionów milyon juta triệu млн "
    "миллион миллиона миллионов مليون",
    7: "crore crores करोड़",
    8: "亿 億 억",
    9: "billion billions bn bln milliard milliards milliarde milliarden milliarder mrd mld mds "
    "miljard miljarder miliardo miliardi miliard miliardy miliardów bilhão bilhões milyar miliar "
    "млрд миллиард миллиарда миллиардов مليار",
    12: "trillion trillions trn billionen billón billones trilhão trilhões трлн",
}
_POWERS = {word: power for power, words in _SCALE_WORDS.items() for word in words.split()}
# In other languages these are units or other words, or have the value above.
_POWERS_BY_LANGUAGE = {
    "de": {"billion": 12},
    "en": {"lac": 5, "lacs": 5},
    "es": {"mil": 3},
    "fr": {"billion": 12, "billions": 12, "mille": 3},
    "ja": {"兆": 12},
    "pt": {"mil": 3, "mi": 6, "bi": 9},
    "tr": {"bin": 3},
}
_LETTERS = {"k": 3, "m": 6, "mn": 6, "b": 9}
_LETTERS_OF_MONEY = _LETTERS | {"mm": 6, "cr": 7, "md": 9, "t": 12, "tn": 12}
_DOUBTFUL_WORDS = ("dozen", "lac", "lacs", "mil", "mill", "mia", "兆")

_MONEY = rf"(?:{CURRENCY}|\b(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|Rs)\b\.?)"
_MONEY_BEFORE = re.compile(rf"{_MONEY} ?[-−]?\Z")
# A sign with digits after it belongs to the next number.
_MONEY_AFTER = re.compile(rf" ?(?:[A-Z]{{0,2}}{_MONEY}|(?i:dollars|euros?|kr)\b)(?! ?\d)")
_RUPEES = re.compile(r"₹|\b(?:Rs|INR)\b")
_COUNTED = re.compile(
    r"\+? (?:de |d['’])?(?:(?:view|follower|subscriber|like|review|rating|vote|star|fork|download"
    r"|install|user|member|comment|share|post|play|listener|reader|visitor|visit|customer|student"
    r"|employee|result|answer|sale|fan|vue|abonné)s?|people|sold|replies|copies)\b",
    re.I,
)
# After a space, most of these signs begin a word. 千 is also the "kilo" of some units.
_WORD = re.compile(
    r"\+?[ -]?([万萬亿億兆]|(?<![ -])(?:[百천만억]|千(?![克米瓦卡焦帕赫]))|[ऀ-ॿ]++|[^\W\d_]++)"
)
_LETTER = re.compile(
    r"(?P<space> ?)(?P<letter>mm|mn|md|cr|tn|[kmbt])"
    r"(?=(?:usd|eur|sek|nok|kr)\b|\d|\b)(?![²³]|(?<=m)[23])",
    re.I,
)
_NEXT_WORD = re.compile(r"[ -]?[^\W\d_]|\d")
_PLURAL = re.compile(r"(?: [^\W\d_]+)? [^\W\d_]+s\b")
_NEXT_PART = re.compile(r"\d| \d+ ?(?:thousand|lakh|[천만])")


class UnclearScaleError(Exception):
    """The text can be read as numbers that are far apart."""


def power_after(before: str, number: Decimal, after: str, language: str) -> int:
    """The power of ten by which ``after`` multiplies the number. ``language`` is like "de"."""
    return _power_of_words(after, language) or _power_of_letter(before, number, after)


def _power_of_words(after: str, language: str) -> int:
    """Words multiply each other, as in "2 hundred thousand" and "5 mil millones"."""
    local = _POWERS_BY_LANGUAGE.get(language, {})
    total, end = 0, 0
    while found := _WORD.match(after, end):
        word = found[1].lower()
        power = local.get(word) or _POWERS.get(word)
        if power is None and word in _DOUBTFUL_WORDS:
            raise UnclearScaleError
        if power is None:
            break
        total += power
        end = found.end()
    if total and _NEXT_PART.match(after, end):  # a sum, such as 1億2000万
        raise UnclearScaleError
    return total


def _power_of_letter(before: str, number: Decimal, after: str) -> int:
    found = _LETTER.match(after)
    if found is None:
        return 0
    letter, rest = found["letter"], after[found.end() :]
    name, touches = letter.lower(), not found["space"]
    if _MONEY_AFTER.match(rest):
        return 3 if name == "t" else _LETTERS_OF_MONEY[name]  # T€ is German for a thousand euros
    is_last = _NEXT_WORD.match(rest) is None
    if _MONEY_BEFORE.search(before):
        if name == "cr":  # a crore, or on a statement a credit
            return _LETTERS_OF_MONEY[name] if _RUPEES.search(before) else 0
        has_cents = number.as_tuple().exponent == -2  # as in "$19.99 M", a price and a size
        if touches or (is_last and not has_cents):
            return _LETTERS_OF_MONEY[name]
        if name == "t":  # "$20 T-shirt"
            return 0
        raise UnclearScaleError
    if name in _LETTERS and _COUNTED.match(rest):
        return _LETTERS[name]
    if letter == "m" and touches and _PLURAL.match(rest):  # "2m households", or "2m cables"
        raise UnclearScaleError
    has_decimals = "." in str(number)
    is_kelvin_or_bytes = letter in ("K", "B") and not touches and not has_decimals
    if letter not in ("k", "K", "M", "B") or is_kelvin_or_bytes:
        return 0
    is_short_count = (name in "km" and is_last) or (name in "kb" and has_decimals)
    if is_short_count and number < 1000 and (touches or letter == "k"):
        return _LETTERS[name]
    raise UnclearScaleError
