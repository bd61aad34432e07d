"""The ways in which people write a time, and the format that reads each."""

import re

# A text time is a date, a clock and a zone, each {pattern: format}. {0} and {1} are day and month, in either order.
_DATES = {
    **{rf"\d{{4}}[{mark}]\d\d?[{mark}]\d\d?": f"%Y{mark}%m{mark}%d" for mark in "-/. "},
    **{rf"\d\d?[{mark}]\d\d?[{mark}]\d{{4}}": f"{{0}}{mark}{{1}}{mark}%Y" for mark in "-/."},
    **{rf"\d\d?[{mark}][A-Za-z]{{3,9}}[{mark}]\d{{4}}": f"%d{mark}%B{mark}%Y" for mark in "-/ "},
    r"[A-Za-z]{3,9} \d\d?, \d{4}": "%B %d, %Y",
    r"\d{8}": "%Y%m%d",
}
_CLOCKS = {"": "", r"T\d{6}": "T%H%M%S"} | {
    rf"{gap}\d\d?:\d\d{seconds}{half}": f"{gap}{hour}:%M{seconds_format}{half_format}"
    for gap in ("T", " ", ", ", ":")
    for seconds, seconds_format in {"": "", r":\d\d": ":%S", r":\d\d\.\d+": ":%S%.f"}.items()
    for half, hour, half_format in (("", "%H", ""), (" [AaPp][Mm]", "%I", " %p"))
}
_ZONES = {"": "", "Z": "Z", " UTC": " UTC", " GMT": " GMT"} | {
    rf"{gap}[+-]\d\d(?::?\d\d)?": f"{gap}%#z" for gap in ("", " ")
}
_PARTS = (_DATES, _CLOCKS, _ZONES)
TEXT_TIME = "^" + "".join(f"({'|'.join(part)})" for part in _PARTS) + "$"
COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by their number of digits


def format_of(value: str, *, month_first: bool) -> str:
    """The --time-format that reads this value."""
    form = form_of(value.strip(), month_first)
    return form[1] if form else "%m/%d/%Y" if month_first else "%d/%m/%Y"


def form_of(value: str, month_first: bool) -> tuple[str, str] | None:
    """(the pattern of times written like this one, their format)"""
    match = re.match(TEXT_TIME, value)
    if match is None:
        return None
    forms = [
        next(form for form in part.items() if re.fullmatch(form[0], written))
        for part, written in zip(_PARTS, match.groups(), strict=True)
    ]
    patterns, formats = zip(*forms, strict=True)
    return f"^{''.join(patterns)}$", "".join(formats).format(*(("%m", "%d") if month_first else ("%d", "%m")))
