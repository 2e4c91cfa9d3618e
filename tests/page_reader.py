"""The words and tables of an HTML page."""

from html.parser import HTMLParser
from pathlib import Path


class Page(HTMLParser):
    """`text[id]` is a section's text, and `rows[id]` its tables' rows. The heading's id is "top"."""

    def __init__(self, path):
        super().__init__()
        self.text, self.rows, self.tags = {"top": ""}, {}, set()
        self._section, self._in_cell = "top", False
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = {name: " ".join(text.split()) for name, text in self.text.items()}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "section":
            self._section = dict(attributes)["id"]
            self.text[self._section], self.rows[self._section] = "", []
        elif tag == "tr":
            self.rows[self._section].append([])
        elif tag in ("td", "th"):
            self.rows[self._section][-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.lasttag != "style":
            self.text[self._section] += data
        if self._in_cell:
            self.rows[self._section][-1][-1] += data
