"""Checks of parameters and stored arrays, whose messages name the value and the way out."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name}={value!r} must be a whole number of at least {least}")
    return int(value)


def check_number(
    name: str, value: Any, least: float = 0.0, most: float = math.inf, above: bool = False
) -> float:
    """A finite number from `least` to `most`; with `above`, `least` itself is refused."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (is_number and least <= value <= most) or (above and value == least):
        limits = f"{'exceed' if above else 'be at least'} {least:g}" + f" and be at most {most:g}" * (
            most < math.inf
        )
        raise ValueError(f"{name}={value!r} is out of range: {name} must {limits}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | int | None) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown; choose from {', '.join(map(repr, choices))}")


def check_array(name: str, value: Any, shape: tuple[int | None, ...], dtype: Any = np.float64) -> None:
    """Require a finite array of that type and shape, in which None allows any length but zero."""
    if not isinstance(value, np.ndarray) or value.dtype != dtype:
        raise ValueError(f"{name} must be an array of {np.dtype(dtype)}")
    fits = value.ndim == len(shape) and all(
        length > 0 if needed is None else length == needed
        for length, needed in zip(value.shape, shape, strict=True)
    )
    if not fits:
        raise ValueError(f"{name} has the shape {value.shape}, but {shape} is needed".replace("None", "any"))
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        raise ValueError(f"{name} holds NaN or infinity")


def check_enough_rows(name: str, k: int, n_rows: int) -> None:
    if k > n_rows:
        raise ValueError(
            f"{name}={k} exceeds the rows in the data (n_samples={n_rows}); choose {n_rows} or fewer"
        )


def seed_from(random_state: Any) -> int:
    """One integer from any `random_state`. None draws from NumPy's global state, as in scikit-learn."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int((random_state or np.random).randint(2**63, dtype=np.int64))
    return check_count("random_state", random_state, least=0)
