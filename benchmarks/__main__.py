"""Run benchmark tables: `python -m benchmarks [NAME ...] [--quick] [--publish]`."""

import argparse
import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

from benchmarks._chart import draw_chart
from benchmarks.harness import TABLES

HERE = Path(__file__).parent
DOCS = HERE.parent / "docs"


def publish(name, text):
    """Put a table between its markers in the docs, or at the end if it is new."""
    section = f"<!-- {name} -->\n{text}\n<!-- /{name} -->"
    path = DOCS / ("survey.md" if name.startswith("survey") else "benchmarks.md")
    page, found = re.subn(
        f"<!-- {name} -->.*<!-- /{name} -->", lambda _: section, path.read_text(), flags=re.DOTALL
    )
    path.write_text(page if found else f"{page}\n{section}\n")


def main():
    for module in pkgutil.iter_modules([str(HERE)]):
        if not module.name.startswith("_"):
            importlib.import_module(f"benchmarks.{module.name}")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"tables, or how their names begin: {', '.join(TABLES)}")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="smaller data, for daily use")
    size.add_argument("--publish", action="store_true", help="write the tables into the docs")
    options = parser.parse_args()
    starts = tuple(start for start in options.names or [""] if start not in TABLES)
    names = [name for name in TABLES if name in options.names or name.startswith(starts)]
    if not names:
        parser.error(f"no such table; choose from {', '.join(TABLES)}")
    if len(names) > 1:  # A process each, so that no table inherits another's threads or JVM.
        flags = ["--quick"] * options.quick + ["--publish"] * options.publish
        sys.exit(max([subprocess.call([sys.executable, "-m", "benchmarks", name, *flags]) for name in names]))
    text = TABLES[names[0]](options.quick).markdown()
    print(text, end="\n\n", flush=True)
    if options.publish:
        publish(names[0], text)
        draw_chart(DOCS)


if __name__ == "__main__":
    main()
