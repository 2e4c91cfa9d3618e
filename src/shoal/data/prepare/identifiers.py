"""Telling numbers that name a row, a class or a day from those that measure something."""

import re

import numpy as np

_PEOPLE = "customer|cust|user|client|account|member|employee|emp|patient|student|subject|person"
_THINGS = f"{_PEOPLE}|order|product|item|store|row"
#: Names that no quantity has.
_SURE = re.compile(
    rf"\b(id|uid|uuid|guid|ssn|sku|isbn|ean|iban|plz|({_THINGS})id)\b"
    r"|\b(zip|zipcode|postcode|code|identifier)$|(编号|編號|编码|序号|代码|学号|工号|账号|卡号|单号|邮编)$"
)
#: Names that a count may have too, as "visit number" and "has phone" do. Counts take few values.
_LIKELY = re.compile(
    r"(\b(no|num|number|numero|numéro|número|key|ref|phone|telephone|tel|mobile|fax)|nummer|nr|#|[号號]码?|电话)$"
    rf"|^(index|idx|unnamed 0|n°|(credit )?card|{_THINGS})$|^n° "
)
_MOMENT = re.compile(r"\b(timestamp|time|date|datetime|epoch|ts|at|created|updated)\b")
#: Names whose last word is a day, unlike "day sales" and "salary at start".
_DAY = re.compile(
    r"^(date|fecha|data) (of|de|di|du)\b|^(day|start|end|signup|date \w+)$|(?<!to )\bdate$|(datum|日期)$"
    r"|\b(datetime|timestamp|dt|dob|birth(day|date)|since|until|on|at|fecha|born|joined|created|updated|hired)$"
)
_CLASSES = re.compile(r"((true|actual|known) )?(label|class|target|segment|group|outcome|category)")
#: As a spreadsheet counts days, 1927 and 2064.
_SERIAL_DAYS = 10_000, 60_000
_FEW_ROWS = 5
_MANY_VALUES = 100
_MOST_CODES = 50


def why_an_identifier(name: str, values: np.ndarray, leading_zeros: bool) -> str | None:
    """The reason, if a column is an identifier. `values` are its leading whole numbers, in order.

    Being unique is no reason: incomes are unique.
    """
    words, distinct = _words(name), len(np.unique(values))
    is_varied = distinct > _MANY_VALUES or distinct == len(values)
    if leading_zeros:
        return "an identifier: it has leading zeros"
    if counts_up(values):
        return "an identifier: it counts up one by one"
    if (_SURE.search(words) and (distinct > 2 or is_varied)) or (_LIKELY.search(words) and is_varied):
        return "an identifier, by its name"
    return None


def are_dates(name: str, values: np.ndarray) -> bool:
    """Whether numbers are days as 20240131 or months as 202401; or, under a fitting name, a clock's count."""
    words = _words(name)
    return len(values) > 0 and (
        _are_days(values)
        or (not (values % 1).any() and _are_days(100 * values + 1))
        or bool(_MOMENT.search(words) and _are_moments(values))
        or bool(_DAY.search(words) and _are_serial_days(values))
    )


def names_classes(name: str) -> bool:
    return bool(_CLASSES.fullmatch(_words(name)))


def names_codes(name: str) -> bool:
    words = _words(name)
    return names_classes(name) or bool(_SURE.search(words) or _LIKELY.search(words))


def are_category_codes(name: str, values: np.ndarray) -> bool:
    """Whether an identifier names a few stores or regions, which may tell a class, rather than people."""
    is_few = len(np.unique(values)) <= min(len(values) / 10, _MOST_CODES)
    return is_few and not re.search(rf"\b({_PEOPLE}) ?(id|no|number)?$", _words(name))


def counts_up(values: np.ndarray) -> bool:
    """Whether nearly every step is 1, or -1, as in a list with few deletions, but not in days that recur."""
    steps, distinct = np.diff(values), len(np.unique(values))
    is_long = len(values) >= _FEW_ROWS and distinct > min(len(values) / 2, _MANY_VALUES)
    return is_long and bool(max(np.mean(steps == 1), np.mean(steps == -1)) >= 0.9)


def _words(name: str) -> str:
    """A name as lower-case words: "CustomerID" and "客户ID" both end in the word "id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[\u3040-\u9fff])(?=[A-Za-z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+°?|#", spaced)).lower()


def _are_days(values: np.ndarray) -> bool:
    """Such as 20240131."""
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    fits = (year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool((fits & (values % 1 == 0)).all())


def _are_serial_days(values: np.ndarray) -> bool:
    return bool(values.min() > _SERIAL_DAYS[0] and values.max() < _SERIAL_DAYS[1])


def _are_moments(values: np.ndarray) -> bool:
    """Seconds, or thousandths and so on of them, since 1970 that fall between 1990 and 2065."""
    return any(6.3e8 * unit < values.min() and values.max() < 3e9 * unit for unit in (1, 1e3, 1e6, 1e9))
