"""How people write numbers and durations."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from axonal.data.schema.field import Field
from axonal.data.schema.patterns import LONGEST_PATTERN, digit_span, tidy, whole_numbers
from axonal.engine.buffers import Array

CLOCK = "h:mm"
"""The unit of durations and times of day, which are read as seconds."""
MINUTES = "m:ss"
"""The same, in a column where 58:27 is under an hour."""

_SIGNS = "$€£¥₹₩₽₺₪₫฿₦₱₴"
_CODES = (
    "usd eur gbp jpy cny inr chf cad aud nzd brl mxn sek nok dkk pln czk zar rs kr fr "
    "aed sar sgd hkd krw idr myr thb rub huf ngn"
)
_CURRENCY = rf"(?:[a-z]{{0,2}}|us )[{_SIGNS}]|(?:{_CODES.replace(' ', '|')})\.?"
_SAME_UNITS = {
    "usd": "$",
    "us$": "$",
    "us $": "$",
    "eur": "€",
    "gbp": "£",
    "inr": "₹",
    "lbs": "lb",
    "kgs": "kg",
}
_MEASURES = frozenset(
    re.findall(
        r"\S+",
        f"""% {CLOCK} mg g kg t lb oz mm cm m km in ft yd mi mile ml cl l gal ms s sec second min
        minute h hr hour day week month year yr °c °f sqft kb mb gb tb w kw kwh hp mph km/h k bn
        kpa mpa pa psi bar mbar hpa hz khz mhz ghz nm rpm bpm ppm kcal kj mj mw mwh mv mah db cc
        mmhg mol mmol μg μm m/s mpg pound ounce gram inch inches foot feet meter metre litre liter
        m2 m3 cm2 cm3 km2 ft2 ft3 {_CODES} {" ".join(_SIGNS)}""",
    )
)
_UNIT = rf"%|‰|(?:[°#]|[{_SIGNS}]?/ ?)?[^\W\d_][\w°/]{{0,11}}\.?(?: [^\W\d_]{{1,6}}\.?)?|°"
_CLOCK = re.compile(
    r"(?P<sign>-)?(?:(?P<days>0{1,6}) days?,? ?\+?)?(?:(?P<hours>0{1,6}):(?P<minutes>00)"
    r"(?::(?P<seconds>00)(?:[.,](?P<fraction>0{1,9}))?)?(?: ?(?P<half>[ap])\.?m\.?)?)"
)
_LAP = re.compile(
    r"(?P<sign>-)?(?P<days>)(?P<hours>)(?P<minutes>00?):(?P<seconds>00)[.,](?P<fraction>0{1,9})"
    r"(?P<half>)"
)
_ISO_DURATION = re.compile(
    r"(?P<sign>-)?p(?=.*0)(?:(?P<days>0{1,6})d)?t(?:(?P<hours>0{1,6})h)?(?:(?P<minutes>0{1,6})m)?"
    r"(?:(?P<seconds>0{1,9})(?:\.(?P<fraction>0{1,9}))?s)?(?P<half>)"
)
_CONSTANTS = {"true": 1.0, "false": 0.0} | {
    sign + name: float(sign + name) for sign in ("", "+", "-") for name in ("inf", "infinity")
}
# Up to this many digits, a whole number and a power of ten are exact, so their ratio rounds once.
_EXACT_DIGITS = 15


def is_usual_unit(unit: str) -> bool:
    """Whether it is a currency or a common unit of measurement, or starts as one, like mg/dl."""
    first = re.split("[/^]", unit.lstrip(_SIGNS))[0] or unit[:1]
    return first in _MEASURES or first.removesuffix("s") in _MEASURES


def is_currency(unit: str) -> bool:
    """Whether it is a currency's sign or code."""
    return bool(re.fullmatch(_CURRENCY, unit))


def is_sign(unit: str) -> bool:
    """Whether it is one of the signs, such as $, with which a spreadsheet shows money."""
    return is_currency(unit) and unit[-1] in _SIGNS


class Numeral(NamedTuple):
    """A way to write a number, with the places of its digits."""

    sign: int
    length: int
    """The digits before any exponent."""
    decimals: int
    exponent: slice
    exponent_sign: int
    unit: str
    is_grouped: bool

    @property
    def is_whole(self) -> bool:
        """Whether it has neither decimals nor an exponent."""
        return not (self.decimals or self.exponent.stop or self.unit == "%")

    def values(self, digits: Array, field: Field) -> Array:
        """NaN where the digits do not fit."""
        power = ((field.percent or 0) if self.unit == "%" else 0) - self.decimals
        mantissa = digits[:, : self.length]
        if self.length <= _EXACT_DIGITS and not self.exponent.stop:
            numbers = self.sign * whole_numbers(mantissa) / 10.0**-power
        else:
            text = (mantissa + np.uint8(ord("0"))).view(f"S{self.length}")[:, 0]
            if self.is_whole:
                numbers = self.sign * np.fromiter(map(int, text.tolist()), object)
            else:
                powers = power + self.exponent_sign * whole_numbers(digits[:, self.exponent])
                low = powers.min()
                endings = np.array([b"e%d" % n for n in range(low, powers.max() + 1)])
                cells = np.strings.add(text, endings[powers - low]).tolist()
                numbers = self.sign * np.fromiter(map(float, cells), np.float64, len(cells))
        if self.is_grouped:
            numbers[digits[:, 0] == 0] = np.nan  # 0,125 has no thousands.
        return numbers


class Duration(NamedTuple):
    """A way to write a duration or a time of day."""

    match: re.Match[str]
    unit: str = CLOCK

    def values(self, digits: Array, field: Field) -> Array:
        """Seconds, or NaN where the digits do not fit."""
        names = ("days", "hours", "minutes", "seconds", "fraction")
        spans = [digit_span(self.match, name) for name in names]
        days, hours, minutes, seconds, fraction = (whole_numbers(digits[:, s]) for s in spans)
        fits = ((minutes < 60) & (seconds < 61)) | (self.match.re is _ISO_DURATION)
        if half := self.match["half"]:
            fits &= hours <= 12
            hours = hours % 12 + 12 * (half == "p")
        elif field.unit == MINUTES and re.fullmatch("-?0+:00", self.match.string):
            hours, minutes, seconds = 0 * hours, hours, minutes
        scale, sign = 10.0 ** (spans[-1].stop - spans[-1].start), -1 if self.match["sign"] else 1
        clock = (3600 * hours + 60 * minutes + seconds) * scale + fraction
        # In "-1 days +23:00:00", only the days are negative.
        clock_sign = 1 if "day" in self.match.string else sign
        return np.where(fits, (sign * 86_400 * scale * days + clock_sign * clock) / scale, np.nan)


class Constant(NamedTuple):
    """A word with a value."""

    value: float
    unit: str = ""

    def values(self, digits: Array, field: Field) -> Array:
        """The value, once for each cell."""
        return np.full(len(digits), self.value)


@lru_cache(2)
def _number_expression(decimal: str) -> re.Pattern[str]:
    thousands = f"[{'.' if decimal == ',' else ','} ']"
    return re.compile(
        rf"(?P<before>[(+-]?) ?(?P<currency>{_CURRENCY}|%)? ?(?P<sign>[(+-]?) ?(?=[{decimal}]?0)"
        rf"(?P<whole>0{{1,3}}(?P<mark>{thousands})(?:000?(?P=mark))*000|0*)"
        rf"(?:[{decimal}](?:-|(?P<decimals>0*)))?(?:e(?P<up>[+-]?)(?P<exponent>0{{1,3}}))?"
        rf"(?P<after>[)-]?) ?(?P<unit>{_CURRENCY}|{_UNIT})?(?P<last>[)-]?)"
    )


@lru_cache(1 << 12)
def number_format(pattern: str, decimal: str) -> Numeral | Duration | Constant | None:
    """How cells of this pattern spell a number, if they do with this decimal mark."""
    if len(pattern) > LONGEST_PATTERN:
        return None
    text = tidy(pattern).casefold()
    if text in _CONSTANTS:
        return Constant(_CONSTANTS[text])
    if clock := _CLOCK.fullmatch(text) or _LAP.fullmatch(text) or _ISO_DURATION.fullmatch(text):
        return Duration(clock)
    if not (match := _number_expression(decimal).fullmatch(text)):
        return None
    signs = "".join(match.group("before", "sign", "after", "last"))
    unit = (match["unit"] or "").removesuffix(".")
    if signs not in ("", "+", "-", "()") or "0" in unit:
        return None
    if match["after"] == "-" and unit and not is_usual_unit(unit):  # As in 1-Jan.
        return None
    unit = (match["currency"] or "").removesuffix(".") + unit
    decimals = len(match["decimals"] or "")
    return Numeral(
        sign=1 if signs in ("", "+") else -1,
        length=match["whole"].count("0") + decimals,
        decimals=decimals,
        exponent=digit_span(match, "exponent"),
        exponent_sign=-1 if match["up"] == "-" else 1,
        unit=_SAME_UNITS.get(unit, unit),
        is_grouped=bool(match["mark"]),
    )


def same_unit(first: str, second: str) -> bool:
    """A plural is no other unit, but "ms" is not "m"."""
    short, long = sorted((first, second), key=len)
    return short == long or (len(short) > 1 and long == short + "s")
