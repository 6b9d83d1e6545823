"""Read numbers as people write them: grouped, with a currency, a multiple or a unit, or as durations."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from varimp.arrays import Floats
from varimp.errors import InputError, listing, option

FEW_STRAYS, FEW_UNITS, MANY_NUMBERS, PROBED_CELLS = 3, 5, 20, 50
PADDED_CODE = re.compile(r"0\d+")

_GAPS = "' \u00a0\u202f\u2019"
_LAKHS = r"[1-9]\d?(,\d\d)+,\d{3}"
_STYLES = {
    mark: re.compile(rf"(({whole})(\{mark}\d*)?|\{mark}\d+)(e[-+]?\d+)?|inf(inity)?", re.IGNORECASE)
    for mark, whole in (
        (".", rf"\d+|[1-9]\d{{0,2}}([,{_GAPS}]\d{{3}})+|{_LAKHS}"),
        (",", rf"\d+|[1-9]\d{{0,2}}([.{_GAPS}]\d{{3}})+"),
    )
}
_TO_PLAIN = {
    mark: str.maketrans({mark: "."} | dict.fromkeys(_GAPS + other))
    for mark, other in ((".", ","), (",", "."))
}
_PLAIN_SIGNS = str.maketrans(
    "\u2212\uff0d\uff0e\uff0c\uff05\uffe5", "--.,%¥"
)  # a true minus, and full-width forms
_MULTIPLES = {"k": 3, "K": 3, "M": 6, "MM": 6, "mn": 6, "million": 6, "B": 9, "bn": 9, "billion": 9}
_MULTIPLES_OF_MONEY = _MULTIPLES | {"m": 6, "b": 9, "T": 12, "L": 5, "lakh": 5, "Cr": 7, "crore": 7}
_CURRENCY = (
    r"[A-Z]{0,3}[$¢£¥฿\u20a0-\u20c0]|Rs\.?|Rp\.?|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|AED"
)
# Any word after a space may be a unit. Without the space only these are, as 12A and 3G are labels.
_CLOSE_UNITS = r"%|‰|°[CF]?|[kmµ]?g|[kcm]?m[²³]?|m[lL]|lbs?|oz|ft|mi|mph|km/h|m?s|min|h|cc|hp|kWh?|[KMGT]B"
_WORD_UNIT = r"(?![AaPp]\.?[Mm]\b)(?:sq\.? )?[^\W\d](?:[^\W\d]|[/.])*[23]?"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<currency>{_CURRENCY})\s*(?P<inner_sign>[-+]?))?"
    rf"(?P<figure>[.,]?\d(?:[\d.,]|[{_GAPS}]\d)*(?:[eE][-+]?\d+)?|(?i:inf(?:inity)?))(?P<minus>-?)"
    rf"(?:\s*(?P<multiple>{'|'.join(_MULTIPLES_OF_MONEY)})(?![\w/]))?"
    rf"(?:\s*(?P<late_currency>{_CURRENCY})|(?P<unit>\s*(?:{_CLOSE_UNITS})|\s+{_WORD_UNIT}))?"
)
_DURATION = re.compile(r"(?:(-?\d+) days?,? \+?)?(-?)(\d+(?::[0-5]\d){1,2})([.,]\d+)?")
_BOUND = re.compile(r"[<>≤≥~].*\d.*|.*\d\+")
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Z])[A-Z\d./ _-]+|[A-Za-z_-]+\d+|\d+[a-z]|\d+(-\d{3,})+")


class Amount(NamedTuple):
    sign: int
    figure: str
    power: int  # of ten
    currency: str
    unit: str

    def value(self, mark: str) -> float:
        figure = self.figure.translate(_TO_PLAIN[mark])
        return self.sign * float(figure) * 10.0**self.power


def _amount(cell: str) -> Amount | None:
    in_brackets = cell[0] == "(" and cell[-1] == ")"
    if not (parts := _AMOUNT.fullmatch((cell[1:-1] if in_brackets else cell).translate(_PLAIN_SIGNS))):
        return None
    currency, unit = parts["currency"] or parts["late_currency"] or "", (parts["unit"] or "").strip()
    power = (_MULTIPLES_OF_MONEY if currency else _MULTIPLES).get(parts["multiple"], 0)
    if parts["multiple"] and not power:  # 5 m is a length, and 5 L a volume.
        unit = parts["multiple"] + unit
    is_negative = in_brackets or "-" in (parts["sign"], parts["inner_sign"], parts["minus"])
    singular = unit.removesuffix("s") if len(unit) > 2 else unit
    return Amount(-1 if is_negative else 1, parts["figure"], power, currency, singular)


def possible_marks(cells: Sequence[str]) -> list[str]:
    """The decimal marks with which every cell is a number."""
    return [
        mark
        for mark, style in _STYLES.items()
        if all(amount and style.fullmatch(amount.figure) for amount in map(_amount, cells))
    ]


def as_amounts(cells: list[str], name: Hashable, decimal: str | None) -> Floats | None:
    """The numbers, if every one of these distinct cells is an amount of the same thing."""
    if not any(map(_amount, cells[:PROBED_CELLS])) or any(map(PADDED_CODE.fullmatch, cells)):
        return None
    amounts = {cell: amount for cell in cells if (amount := _amount(cell))}
    if len(cells) < MANY_NUMBERS and _are_grades(list(amounts.values())):
        return None
    unlike = _in_other_units(amounts)
    strays = {
        mark: [
            cell
            for cell in cells
            if cell in unlike or cell not in amounts or not style.fullmatch(amounts[cell].figure)
        ]
        for mark, style in _STYLES.items()
    }
    readings = {
        mark: np.array([amount.value(mark) for amount in amounts.values()])
        for mark in _STYLES
        if not strays[mark]
    }
    if not readings:
        units = {(amount.currency, amount.unit) for amount in amounts.values()}
        if (
            len(units) <= FEW_UNITS
            and len(unlike) > FEW_STRAYS
            and len(amounts) == len(cells) >= MANY_NUMBERS
        ):
            examples = [next(cell for cell in cells if cell not in unlike), next(iter(unlike))]
            raise InputError(
                f"Column {name!r} mixes units, as in {listing(examples)}. Write it in one unit. "
                f"If these are labels, say {option('categorical', name)}."
            )
        _refuse_strays(name, min(strays.values(), key=len), len(cells))
        return None
    if decimal in readings:
        return readings[decimal]
    if len(readings) == 2 and not np.array_equal(readings["."], readings[","]):
        example = next(cell for cell, amount in amounts.items() if re.search("[.,]", amount.figure))
        raise InputError(
            f"In column {name!r}, {example} may hold a decimal or a thousands mark. "
            f"Say {option('decimal', '.')} or {option('decimal', ',')}"
        )
    return next(iter(readings.values()))


def _are_grades(amounts: list[Amount]) -> bool:
    """Such as the classes 3B and 4B, whose letter is no multiple."""
    return any(amount.power for amount in amounts) and all(
        amount.figure.isdigit() and len(amount.figure) < 3 and not amount.currency for amount in amounts
    )


def _in_other_units(amounts: dict[str, Amount]) -> dict[str, Amount]:
    """Those whose currency or unit isn't the usual one. A bare number goes with any."""
    signs = Counter(amount.currency for amount in amounts.values() if amount.currency)
    # A word after only a few numbers, as in "5 plus", is a remark, so no unit counts too.
    units = Counter(amount.unit for amount in amounts.values())
    usual_sign, usual_unit = max(signs, key=signs.__getitem__, default=""), units.most_common(1)[0][0]
    return {
        cell: amount
        for cell, amount in amounts.items()
        if amount.currency not in ("", usual_sign) or amount.unit not in ("", usual_unit or "%")
    }


def as_durations(cells: list[str], name: Hashable) -> Floats | None:
    """Such as 26:03:00 or "1 day, 2:03:00", counted in the unit of their last part."""
    if not any(map(_DURATION.fullmatch, cells[:PROBED_CELLS])):
        return None
    if strays := [cell for cell in cells if not _DURATION.fullmatch(cell)]:
        _refuse_strays(name, strays, len(cells))
        return None
    return np.array([_duration(*parts.groups("")) for parts in map(_DURATION.fullmatch, cells) if parts])


def _duration(days: str, minus: str, clock: str, fraction: str) -> float:
    whole = sum(float(part) * 60.0**place for place, part in enumerate(reversed(clock.split(":"))))
    time = whole + float("0." + fraction[1:])
    return float(days or 0) * 86_400 + (-time if minus else time)


def _refuse_strays(name: Hashable, strays: list[str], n_cells: int) -> None:
    """Stop if the column is plainly numbers but for these. As labels, it would pass for an identifier."""
    n_numbers, others = n_cells - len(strays), [cell for cell in strays if not _BOUND.fullmatch(cell)]
    are_codes = sum(bool(_CODE.fullmatch(cell)) for cell in others) > FEW_STRAYS
    are_few = len(strays) <= FEW_STRAYS and n_cells >= MANY_NUMBERS
    if are_few or (n_numbers >= max(MANY_NUMBERS, 2 * len(others)) and not are_codes):
        shown = strays[:8]
        raise InputError(
            f"Column {name!r} holds numbers, but also {listing(strays, len(shown))}. If that means missing, "
            f"say {option('missing', shown)}. If these are labels, say {option('categorical', name)}."
        )
