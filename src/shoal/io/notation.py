"""How a table wrote its values. A model keeps this, since a few new rows may not show it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    #: The user's own marks for no value.
    missing: tuple[str, ...] = ()
    decimal_comma: bool = False
    #: Columns whose numbers had a % sign.
    percents: tuple[str, ...] = ()
    #: Columns of categories, which stay text even where all the new cells look like numbers, as 01 does.
    codes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not all(isinstance(word, str) for word in (*self.missing, *self.percents, *self.codes)):
            raise ValueError("its marks for no value, or its column names, are not text")

    def missing_numbers(self) -> list[float]:
        from shoal.io.numbers import numbers_among  # Arrow is slow to import, and arrays seldom need it.

        return list(numbers_among(self.missing).to_pylist())
