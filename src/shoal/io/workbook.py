"""Excel and OpenDocument workbooks. A sheet is read whole, since it holds a million rows at most."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal.io.cells import Grid
from shoal.io.header import Row
from shoal.io.numbers import Cells
from shoal.io.sheets import SheetFile
from shoal.io.sources import Location
from shoal.io.table_file import ReadOptions, listed

if TYPE_CHECKING:
    from fastexcel import ExcelReader


class WorkbookFile(SheetFile):
    accepts = frozenset({"sheet", "skip", "header", "decimal"})
    line_word = "row"

    def __init__(self, location: Location, options: ReadOptions) -> None:
        import fastexcel

        super().__init__(location, options)
        with location.open() as stream:
            try:
                self._cells = self._read(fastexcel.read_excel(stream.read()))
            except fastexcel.FastExcelError as error:
                cause = str(error).splitlines()[0]
                raise ValueError(
                    f"{self.name} is damaged, locked by a password or no workbook: {cause}"
                ) from error
        top = [column[: (options.skip or 0) + 300].to_pylist() for column in self._cells]
        leading = [Row(i + 1, list(row)) for i, row in enumerate(zip(*top, strict=True))]
        self._find_table(leading, ".", consult=False)

    def _all_rows(self) -> Iterator[Grid]:
        if self._width:
            columns = [column[self._last_heading_line :] for column in self._cells]
            lines = np.arange(len(columns[0])) + self._last_heading_line + 1
            yield Grid(columns, lines, np.full(len(lines), self._width))

    def _read(self, book: ExcelReader) -> list[Cells]:
        name = self._sheet_name(book)
        text, numbers = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_arrow().columns
            for dtype in ("string", "float")
        )
        return [self._as_text(*pair) for pair in zip(text, numbers, strict=True)]

    def _as_text(self, text: pa.Array, numbers: pa.Array) -> Cells:
        # The reader rounds numbers to nine decimals when it makes text of them.
        plain = pc.match_substring_regex(text, r"^-?\d+(\.\d+)?$")
        shown = pc.if_else(plain, text, None).cast(pa.float64())
        text = pc.if_else(pc.not_equal(shown, numbers).fill_null(False), numbers.cast("string"), text)
        if self.options.decimal == ",":
            text = pc.if_else(numbers.is_valid(), pc.replace_substring(text, ".", ","), text)
        # It also gives every date a time, and every time a date.
        text = pc.replace_substring_regex(text, r"^1899-12-3[01] (\d\d:)", r"\1")
        text = pc.replace_substring_regex(text, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")
        return text.fill_null("")

    def _sheet_name(self, book: ExcelReader) -> str:
        names, wanted = book.sheet_names, self.options.sheet
        if not names:
            raise self.location.damaged("it has no sheets")
        if wanted is not None:
            numbered = {str(number): name for number, name in enumerate(names, 1)}
            known = numbered | {name.casefold(): name for name in names}
            if str(wanted).casefold() not in known:
                raise ValueError(f"{self.name} has no sheet {wanted!r}; it has {listed(names)}")
            return known[str(wanted).casefold()]
        if len(names) == 1:
            return names[0]
        sheets = (book.load_sheet(name, header_row=None, n_rows=5) for name in names)
        # A cover page or a list of contents is one column of text.
        tables = (s.name for s in sheets if s.visible == "visible" and s.width > 1 and s.height > 1)
        name = next(tables, names[0])
        self.note(f"read the sheet {name!r} of {listed(names)}; choose another with --sheet")
        return name
