"""A text file as people save it reads as the clean one does, or the message names the cause."""

import csv
import io

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shoal.io.tables import ReadOptions, open_table

HEADER = "id,name,income,age\n"
ROWS = [
    "1,Ann Lee,52000.5,31\n",
    "2,Bob,1200.25,45\n",
    "3,Cy,-830,28\n",
    "4,Di,1234567.75,\n",
    "5,Ed,999,39\n",
]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VALUES = {
    "id": [1, 2, 3, 4, 5],
    "name": ["Ann Lee", "Bob", "Cy", "Di", "Ed"],
    "income": [52000.5, 1200.25, -830, 1234567.75, 999],
    "age": [31, 45, 28, None, 39],
}


def values(path, exact=(), **options):
    table = open_table(path, ReadOptions(**options))
    return pa.concat_tables(table.batches([column.name for column in table.columns], exact)).to_pydict()


def between(line):
    return HEADER + "".join(ROWS[:2]) + line + "".join(ROWS[2:])


SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("52000", "52.000").replace("1234567", "1.234.567"),
    "thousands spaces": EUROPEAN.replace("52000", "52\xa0000").replace("1234567", "1\u202f234\u202f567"),
    "thousands commas": CLEAN.replace("52000.5", '"52,000.5"').replace("1234567.75", '"12,34,567.75"'),
    "swiss": CLEAN.replace("52000", "52'000"),
    "currency": CLEAN.replace("52000.5", '"$52,000.50"').replace("-830", "-$830").replace("999", "999 €"),
    "accountant": CLEAN.replace("-830", "(830)"),
    "minus after": CLEAN.replace("-830", "830-"),
    "typographic": CLEAN.replace("-830", "−830").replace("999", "９９９"),
    "exponent": CLEAN.replace("999", "9.99E+02"),
    "spaces around": CLEAN.replace(",", " , "),
    "space before quote": CLEAN.replace(",", ", ").replace("52000.5", '"52,000.5"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    **{
        f"gap {gap}": CLEAN.replace("75,", f"75,{gap}")
        for gap in ["NA", "n/a", "#N/A", "-", "NULL", "#DIV/0!"]
    },
    "title": "Customers, spring\n\n" + CLEAN,
    "padded title": "Customers,,,\n,,,\n" + CLEAN,
    "export details": "Exported by,Ann\nRows,5\n\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "group names": "Who,,Figures,\n" + CLEAN,
    "units": HEADER + ",,EUR,years\n" + BODY,
    "underlined": HEADER + "--,----,------,---\n" + BODY,
    "blank row": between("\n  \n"),
    "separator rows": between(",,,\n=======\n") + ",,,\n,,,\n",
    "header again": between(HEADER),
    "comments": "# made by a script\n" + between("# checked up to here\n"),
    "commented header": "#" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": HEADER + BODY.replace("\n", ",\n"),
    "margin": "".join("," + line for line in CLEAN.splitlines(True)),
    "code fence": "```csv\n" + CLEAN + "```\n",
    "total": CLEAN + "Total,,1287937.5,143\n",
    "total with an average": CLEAN + ",合计,1287937.50,35.75\n",
    "total without a label": CLEAN + ",,1287938,143\n",
    "total and mean": CLEAN + "Total,,1287937.5,143\nMean,,257587.5,35.75\n",
    "footnotes": CLEAN + "\nSource: the shop\nPrinted in May\n",
    "total and footnote": CLEAN + "Total,,1287937.5,143\nSource,,,\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_reads_as_the_clean_file(saved, form):
    assert values(saved(SAVED_AS[form])) == VALUES


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_byte_order_mark_declares_the_encoding(saved, encoding):
    assert values(saved(CLEAN, encoding=encoding)) == VALUES


def test_another_encoding_is_asked_for_and_not_guessed(saved):
    path = saved("收入,âge\n1,2\n", encoding="gb18030")
    with pytest.raises(ValueError, match="--encoding"):
        open_table(path)
    assert values(path, encoding="gb18030") == {"收入": [1], "âge": [2]}


def test_what_was_left_out_is_told(saved):
    notes = open_table(saved("Customers\n" + CLEAN + "Total,,1287937.5,143\n\nSource: shop\n")).notes
    assert [note.partition(": ")[2] for note in notes] == [
        "skipped line 1 above the data ('Customers')",
        "left out line 8, a total of the rows above",
        "skipped the text from line 10 on ('Source: shop')",
    ]


@pytest.mark.parametrize(
    "last", ["6,Total Oil,5,40\n", "6,Flo,1287937.5,143\n", ",Flo,,\n", "6,Flo,1287000,20\n"]
)
def test_a_last_customer_is_no_total_or_footnote(saved, last):
    assert len(values(saved(CLEAN + last))["id"]) == 6


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("1.5 2\n  3\t4  \n", ["x0", "x1"], 2),
        ("1,5;2,5\n3,5;4,5\n", ["x0", "x1"], 2),
        ("1,5 2,5\n3,5 4,5\n", ["x0", "x1"], 2),
        ("1,2,\n3,4,\n", ["x0", "x1"], 2),
        (",,3\n1,2,3\n4,5,6\n7,8,9\n", ["x0", "x1", "x2"], 4),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", ["x0", "x1", "x2"], 2),
        ("1\n2\n3\n", ["x0"], 3),
        ("0,1\n0,2\n1,2\n", ["x0", "x1"], 3),
        ("annual income\n1.5\n2\n", ["annual income"], 2),
        ("a b\n1 2\n", ["a", "b"], 1),
        ("0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n", ["0", "1", "2"], 2),
        ("country,2019,2020\nPeru,5,6\nChad,7,9\n", ["country", "2019", "2020"], 2),
        ("id,2019,2020\n1,5,6\n2,7,9\n", ["id", "2019", "2020"], 2),
        ("id,450,455.5\n1,5,6\n2,7,9\n", ["id", "450", "455.5"], 2),
        ("ann,NA\nbob,2\ncy,3\n", ["x0", "x1"], 3),
        ("By,Ann\nRows,2\nname,a,b\nAl,5,6\nBo,7,9\nCy,1,1\nDi,2,2\n", ["name", "a", "b"], 4),
        ('order,note,a\n#1,"two\nlines",5\n#2,x,7\n', ["order", "note", "a"], 2),
        ("1,2\n0.5,7\n3,1.5\n", ["x0", "x1"], 3),
        (",a\n0,5\n1,7\n", ["column 1", "a"], 2),
        ('"a" "b"\n"r1" 5 6\n"r2" 7 9\n', ["column 1", "a", "b"], 2),
        ("a,a,b\n1,2,3\n", ["a", "a_2", "b"], 1),
        ('"net\nincome",b\n1,2\n3,4\n', ["net income", "b"], 2),
        ("#,a\n1,5\n2,7\n", ["#", "a"], 2),
        ("order,a\n#1001,5\n#1002,7\n", ["order", "a"], 2),
        ("a,b\n#N/A,5\n2,7\n3,8\n", ["a", "b"], 3),
        ("colour,size\nred,big\nblue,small\n", ["colour", "size"], 2),
    ],
)
def test_header_or_not(saved, text, names, n_rows):
    found = values(saved(text))
    assert (list(found), len(found[names[0]])) == (names, n_rows)


def test_options_settle_the_header(saved):
    assert values(saved("7,9\n1,2\n"), header=True) == {"7": [1], "9": [2]}
    assert values(saved("ann,bob\ncy,di\n"), header=False) == {"x0": ["ann", "cy"], "x1": ["bob", "di"]}
    assert values(saved("1,2\n3,4\na,b\n5,6\n"), skip=2) == {"a": [5], "b": [6]}
    assert values(saved("a:b\n1:2\n"), delimiter=":") == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        ("# Directed graph\n# Nodes: 3\n# FromNodeId\tToNodeId\n0\t1\n0\t2\n1\t2\n", [0, 0, 1]),
        ("% sym unweighted\n% 3 3\n0 1\n0  2\n# more\n1\t2\n", [0, 0, 1]),
        ("source,target\nann,bob\nann,cy\n", ["ann", "ann"]),
        ("follower followee\nann bob\nann cy\n", ["ann", "ann"]),
        ("ann bob\nann cy\nNA null\n", ["ann", "ann", "NA"]),
        ("u17\tu9\nu3\tu4\n", ["u17", "u3"]),
        ("#art #oil 2\n#art #ink 1\n", ["#art", "#art"]),
        ("ann,bob,0.5\ncy,di,2\n", ["ann", "cy"]),
        (f"{2**53 + 1} 1\n{2**63 - 1} 2\n", [2**53 + 1, 2**63 - 1]),
        (f"{2**64 + 1} 1\n5 2\n", [str(2**64 + 1), "5"]),
        ("007 1\n7 2\n", ["007", "7"]),
        ("".join(f"{i} 0\n" for i in range(400)) + "x 0\n", [*map(str, range(400)), "x"]),
    ],
)
def test_edge_lists_keep_their_ids(saved, small_pieces, text, sources):
    table = open_table(saved(text, "edges.txt"))
    name = table.columns[0].name
    found = pa.concat_tables(table.batches([name], exact=[name]))[name].to_pylist()
    assert [(type(each), each) for each in found] == [(type(each), each) for each in sources]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("a;b\n1.234;0,5\n5.678;1\n", [1234, 5678]),
        ("a;b\n1.234;0.5\n5.678;1\n", [1.234, 5.678]),
        ("a;b\n1,234;1\n0,678;1\n", [1.234, 0.678]),
        ('a,b\n"1,234",1\n"5,678",1\n', [1234, 5678]),
        ('a,b\n"1,234",1\n"5,6",1\n"0,25",1\n', [1.234, 5.6, 0.25]),
        ("a\tb\n1.234\t1\n5.678\t1\n", [1.234, 5.678]),
        ("a,b\n12%,1\n50 %,1\n", [0.12, 0.5]),
        ("a,b\nTRUE,1\nfalse,1\n", [1, 0]),
    ],
)
def test_the_rest_of_the_file_settles_a_doubtful_number(saved, text, meant):
    assert values(saved(text))["a"] == meant


def test_a_number_that_stays_doubtful_needs_the_option(saved):
    path = saved("a;b\n7;1\n1,234;2\n")
    with pytest.raises(ValueError, match=r"line 3, column 'a': '1,234' .* --decimal"):
        values(path)
    assert values(path, decimal=",")["a"] == [7, 1.234]
    assert values(path, decimal=".")["a"] == [7, 1234]


def test_what_is_learnt_of_each_column(saved):
    rows = "".join(
        f'00{i},{i}.5,2024-01-0{i},n{i},,"[1, {i}]",{"ten" if i == 3 else i}\n' for i in range(1, 7)
    )
    table = open_table(saved("code,x,day,name,blank,embedding,age\n" + rows))
    code, x, *_, embedding, age = table.columns
    assert [c.kind for c in table.columns] == [
        "number",
        "number",
        "date",
        "text",
        "empty",
        "vector",
        "number",
    ]
    assert (code.whole, code.leading_zeros, x.whole, x.leading_zeros) == (True, True, False, False)
    assert embedding.width == 2
    assert "line 4, column 'age': 'ten' is not a number" in age.stray
    assert table.sample["age"].to_pylist() == [1, 2, None, 4, 5, 6]
    assert table.column(" AGE") is age
    with pytest.raises(ValueError, match="did you mean 'name'"):
        table.column("nmae")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "no rows"),
        (HEADER, "no rows"),
        (between("9,Al,about 5,30\n"), "line 4, column 'income': 'about 5' is not a number"),
        (between('9,Al,"5,5",30\n'), "line 4, column 'income': '5,5' has another decimal mark"),
        (between("9,Al,1,200.5,30\n"), "line 4 has more cells"),
        (between("9,Al,30\n"), "line 4 has 3 of the table's 4 cells"),
        (CLEAN + "6,Fl", "line 7 has 2 of .* cut short"),
        (between('9,"Al,5,30\n'), "line 4 opens a quote"),
        (between('9,"Al,5,30\n8,Bo,5,30\n7,"Jo",5,30\n'), "line 4 opens a quote"),
        ("price\n1,5\n2,25\n", "--delimiter"),
        ("1 2 3\n4 5\n6 7 8\n", "line 2 has 2 of"),
    ],
)
def test_bad_files_name_the_cause(saved, text, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        values(saved(text))


def test_rows_may_leave_off_their_empty_last_cells(saved):
    assert values(saved("a,b,note\n1,2,hello\n3,4\n5,6,bye\n"))["b"] == [2, 4, 6]
    assert values(saved("a,b,c\n1,2,3\n3,4\n5,6\n7,8,9\n1,1,1\n"))["c"] == [3, None, None, 9, 1]


def test_quotes_that_enclose_no_tab_separated_cell_are_text(saved, small_pieces):
    texts = ["plain"] * 90 + ['"Big" deal', '"open', 'a 5" disk', "plain", '"never closed']
    rows = "".join(f"{i}\t{text}\n" for i, text in enumerate(['"two\nlines"', *texts]))
    assert values(saved("n\ttext\n" + rows))["text"] == ["two\nlines", *texts]


def long_table(n_rows=300):
    return "a;b\n" + "".join(f"{i};{i % 7}\n" for i in range(n_rows))


def test_every_row_of_a_large_file_is_checked(saved, small_pieces):
    table = open_table(saved(long_table() + "\nsome;3\n1;1\n"))
    assert not table.complete
    assert table.locate(301) == f"{table.name}, line 304"
    with pytest.raises(ValueError, match="line 303, column 'a': 'some'"):
        list(table.batches(["a"]))


def test_a_large_file_may_show_its_decimal_mark_or_its_values_late(saved, small_pieces):
    assert values(saved(long_table() + "2,5;1\n1,125;1\n"))["a"][-2:] == [2.5, 1.125]
    table = open_table(saved("a,b,c\n" + "1,,\n" * 400 + "2,x,5\n"))
    assert [column.kind for column in table.columns] == ["number", "text", "number"]


@pytest.mark.parametrize("n_rows", range(300, 380, 16))
def test_the_total_of_a_large_file(saved, small_pieces, n_rows):
    total = f"{sum(range(n_rows))};{sum(i % 7 for i in range(n_rows))}\n"
    assert values(saved(long_table(n_rows) + total))["a"] == list(range(n_rows))
    assert len(values(saved(long_table(n_rows) + "1" + total))["a"]) == n_rows + 1


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    texts=st.lists(st.text('ab ,;"\n\r#é', max_size=30), min_size=1, max_size=80),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_cells_are_what_the_csv_module_wrote(saved, small_pieces, texts, delimiter, newline):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, lineterminator=newline, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([["n", "text", "m"], *([7 * i, text, i] for i, text in enumerate(texts))])
    table = open_table(saved(out.getvalue()))
    assert pa.concat_tables(table.cells(["text"]))["text"].to_pylist() == texts


def test_marks_for_no_value_can_be_declared(saved):
    path = saved("a,b,city\n1,-999.0,Rome\nUnknown,2.5,unknown\n-9990,3,Oslo\n")
    assert values(path, missing=("-999", "unknown")) == {
        "a": [1, None, -9990],
        "b": [None, 2.5, 3],
        "city": ["Rome", None, "Oslo"],
    }


@pytest.mark.parametrize("group", [3, 12])
def test_nested_subtotals_are_left_out_but_not_a_firm_called_total(saved, small_pieces, group):
    amounts, lines = [7 * i % 23 + 1 for i in range(6 * group)], ["firm,sales,share"]
    for done, amount in enumerate(amounts, 1):
        lines.append(f"{'Total' if done == 5 else 'Acme'},{amount},0.5")
        for name, size in [("North Total", group), ("Subtotal:", 2 * group), ("Grand Total", 6 * group)]:
            lines += [f"{name},{sum(amounts[done - size : done])},0.5"] * (done % size == 0)
    assert values(saved("\n".join(lines)))["sales"] == amounts


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_are_counted_through_cells_that_span_them(saved, newline):
    text = 'a,note,more\n1,"x\n\ny","z\n"\n2,,\n3,"p\nq",\n4,,\n'
    table = open_table(saved(text.replace("\n", newline)))
    assert [table.locate(row).split()[-1] for row in range(4)] == ["2", "6", "7", "9"]
