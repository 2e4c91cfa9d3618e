import os
from pathlib import Path

import numpy as np
import pytest
from samples import B

FILES = {
    "ok.csv": "a,b,city\n1,7,x\n9,2,y\n4,4,x\n",
    "empty.csv": "",
    "word.csv": "a,b\n1,7\n9,2\n4,lots\n3,3\n",
    "inf.csv": "a,b\n1,7\n9,inf\n4,4\n",
    "gap.txt": "1 7\n9 nan\n4 4\n",
    "text.csv": "id,name\n17,Ann\n5,Bo\n",
}


@pytest.mark.parametrize(
    ("line", "causes"),
    [
        ("none.csv -k 2", ["none.csv does not exist"]),
        ("empty.csv -k 2", ["empty.csv is empty"]),
        ("ok.csv -k 4", ["-k 4", "3 rows"]),
        ("ok.csv -k 0", ["-k 0"]),
        ("ok.csv -k 5-2", ["-k 5-2"]),
        ("word.csv -k 2", ["line 4", "'b'", "'lots'", "--exclude"]),
        ("inf.csv -k 2", ["line 3", "'b'", "infinity"]),
        ("gap.txt -k 2", ["line 2", "NaN", "--scale"]),
        ("text.csv -k 2", ["id (an identifier", "name (text)"]),
        ("ok.csv -k 2 --columns a,citi", ["did you mean 'city'"]),
        ("ok.csv -k 2 --columns a,city", ["'city' holds text"]),
        ("ok.csv -k 2 --columns a,a", ["more than once"]),
        ("ok.csv -k 2 --keep nope", ["'nope'"]),
        ("ok.csv -k 2 -m 2", ["-m does not apply"]),
        ("ok.csv -k 2 --method fuzzy -m 1", ["must exceed 1"]),
        ("ok.csv -k 2 --method gmm --metric cosine", ["--metric does not apply"]),
        ("ok.csv -k 2 --threshold 0.3", ["--threshold needs"]),
        ("ok.csv -k 2 --sample 1", ["--sample 1"]),
        ("ok.csv -k 2 --memory lots", ["'lots'"]),
        ("ok.csv -k 2 --init ok.csv", ["not a shoal model"]),
        ("ok.csv -k 2 -o ok.csv", ["is an input file"]),
        ("ok.csv -k 2 --report word.csv", ["named like a table"]),
        ("ok.csv -k 2 --encoding hex", ["not an encoding"]),
        ("ok.csv -k 2 -o -", ["standard output"]),
        ("ok.csv -k 2 --skip 2 --header", ["only one row"]),
        ("ok.csv -k 2 --model ok.csv", ["is an input file"]),
        ("ok.csv -k 2 --report out.csv", ["would both be"]),
        ("ok.csv -k 2 --model nowhere/m.shoal", ["no folder nowhere"]),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(command, line, causes):
    files = FILES | {"out.csv": "old", "m.shoal": "old"}
    for name, text in files.items():
        Path(name).write_text(text)
    message = command.refuses(f"cluster -o out.csv --model m.shoal {line}")
    assert [cause for cause in causes if cause not in message] == [], message
    assert {name: Path(name).read_text() for name in os.listdir()} == files


@pytest.mark.parametrize("flag", ["-o old.csv", "--model old.shoal", "--report old.html"])
def test_a_full_disk_leaves_the_old_file(command, full_disk, flag):
    np.save("b.npy", B)
    old = Path(flag.split()[1])
    command(f"cluster b.npy -k 2 {flag}")
    before = old.read_bytes()
    with full_disk():
        message = command.refuses(f"cluster b.npy -k 40 {flag}")
    assert f"cannot write {old}" in message
    assert (old.read_bytes(), sorted(os.listdir())) == (before, ["b.npy", old.name])
