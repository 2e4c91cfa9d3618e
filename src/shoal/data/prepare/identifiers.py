"""Telling whole numbers that name a row, or a day, from those that measure something."""

import re

import numpy as np

_THINGS = "customer|cust|user|client|order|product|account|member|employee|emp|patient|student|item|store|row"
#: Names that no quantity has.
_SURE = re.compile(
    rf"\b(id|uid|uuid|guid|ssn|sku|isbn|ean|iban|plz|({_THINGS})id)\b"
    r"|\b(zip|zipcode|postcode|code|identifier)$|(编号|編號|编码|序号|代码|学号|工号|账号|卡号|单号|邮编)$"
)
#: Names that a count may have too, as "visit number" and "has phone" do. Counts take few values.
_LIKELY = re.compile(
    r"(\b(no|num|number|numero|numéro|número|key|ref|phone|telephone|tel|mobile|fax)|nummer|nr|#|[号號]码?|电话)$"
    r"|^(index|idx|row|unnamed 0|n°)$|^n° "
)
_MOMENT = re.compile(r"\b(timestamp|time|date|datetime|epoch|ts|at|created|updated)\b")
_FEW_ROWS = 5
_MANY_VALUES = 100


def why_not_a_quantity(name: str, values: np.ndarray, leading_zeros: bool) -> str | None:
    """The reason, if a column is an identifier or a date. `values` are its leading whole numbers, in order.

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
    if len(values) and (_are_days(values) or (_MOMENT.search(words) and _are_moments(values))):
        return "dates"
    return None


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
    return bool(
        ((year >= 1900) & (year < 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all()
    )


def _are_moments(values: np.ndarray) -> bool:
    """Seconds, or thousandths and so on of them, since 1970 that fall between 1990 and 2065."""
    return any(6.3e8 * unit < values.min() and values.max() < 3e9 * unit for unit in (1, 1e3, 1e6, 1e9))
