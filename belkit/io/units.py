"""Units of pressure, and of the rate at which CO2 is injected, as operators spell them."""

import re
import unicodedata

from belkit.io.tables.times import Clock, unit_of_time

_PASCALS = {"pa": 1, "hpa": 100, "kpa": 1e3, "mpa": 1e6, "mbar": 100, "bar": 1e5, "psi": 6894.757293168}
# CO2 at one atmosphere: a standard cubic metre at 15 C, a normal one at 0 C, and a cubic foot at 60 F.
_SM3, _NM3, _SCF = 1.8718, 1.9768, 1.8681 * 0.3048**3
_KILOGRAMS = {
    "kg|kilograms?": 1,
    "t|te|tonnes?|metricton(ne)?s?": 1e3,
    "kt|kilotonnes?": 1e6,
    # MT is a metric tonne to many, so Mt counts only as written.
    "(?-i:Mt)|mmt|mtonnes?|megatonnes?": 1e9,
    "sm3|scm|stdm3|standard(m3|cubicmet(re|er)s?)": _SM3,
    "ksm3": 1e3 * _SM3,
    "(?-i:MSm3)|mmscm": 1e6 * _SM3,
    "nm3": _NM3,
    "scf": _SCF,
    "ms?cf": 1e3 * _SCF,
    "mms?cf": 1e6 * _SCF,
}
_MULTIPLES = {"": 1, "1000": 1e3, "thousand": 1e3, "million": 1e6}


def factor(unit: str, to: str) -> float:
    """What turns a pressure or a rate in `unit` into one in `to`.

    Gauge and absolute pressures differ by a constant, so a rise is the same in barg as in bara.

    >>> factor("barg", "MPa"), round(factor("kg/s", "tonnes a day"), 6)
    (0.1, 86.4)
    """
    size = _pascals if _pascals(to) else _kilograms_a_second
    for each in unit, to:
        if not size(each):
            kind = "pressure" if size is _pascals else "rate"
            known = "Pa, kPa, MPa, bar or psi" if size is _pascals else "t/day, kg/s, Mt/year or Sm3/day"
            raise ValueError(f"{each!r} is not a known unit of {kind}. Use one such as {known}.")
    return size(unit) / size(to)


def is_rate(unit: str) -> bool:
    return _kilograms_a_second(unit) > 0


def _pascals(unit: str) -> float:
    found = re.fullmatch(rf"({'|'.join(_PASCALS)})s?(a|g|abs)?", re.sub(r"[\W_]", "", unit.lower()))
    return _PASCALS[found[1]] if found else 0


def _kilograms_a_second(unit: str) -> float:
    plain = re.sub(r"(?i)(of )?co2|\^", "", unicodedata.normalize("NFKC", unit).replace("_", " ")).strip()
    plain = re.sub(r"(?i)^mtp[ay]$", "Mt/a", plain)
    # As in t/d, t per day, t a day, t d-1, tpd and MMscfd.
    plain = re.sub(
        r"(?i)\s+(per|an?)\s+|[\s.·]+(?=\w+[-−]1$)|(?<=t)p(?=[hday]$)|(?<=c[fm])(?=d$)", "/", plain
    )
    amount, _, period = re.sub(r"\s|[-−]1$", "", plain).partition("/")
    period = unit_of_time(period.lower().replace("annum", "a"))
    for pattern, kilograms in _KILOGRAMS.items():
        if period and (found := re.fullmatch(f"(?i)({'|'.join(_MULTIPLES)})(?:{pattern})", amount)):
            return _MULTIPLES[found[1].lower()] * kilograms / Clock("seconds").convert(1.0, period)[0]
    return 0
