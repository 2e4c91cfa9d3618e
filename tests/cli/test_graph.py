from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest

EDGES = [*combinations(range(5), 2), *combinations(range(5, 13), 2), (4, 5)]
EXPECTED = [1] * 5 + [0] * 8


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{}\t{}"),
        ("# Nodes: 13\n# FromNodeId ToNodeId\n", "{} {}"),
        ("source,target,weight\n", "{},{},0.5"),
        ("% sym unweighted\n% 39 13 13\n", "{} {} "),
        ("Source,Target,Type\n", "{},{},Undirected"),
        ("%%MatrixMarket matrix coordinate pattern symmetric\n% A remark\n\n13 13 39\n", "{} {}"),
        ("%%MatrixMarket matrix coordinate real general\r\n13 13 39\r\n", "{} {} .5"),
        ("", "{:.3e} {:.3e}"),
    ],
)
def test_edge_lists_as_people_publish_them(command, head, line):
    Path("edges.txt").write_text(head + "".join(line.format(*edge) + "\n" for edge in EDGES))
    found = command.json("graph edges.txt -k 2 -o out.csv")
    assert pd.read_csv("out.csv").to_dict("list") == {"id": [*range(13)], "cluster": EXPECTED}
    assert (found["sizes"], found["edges"]) == ([8, 5], len(EDGES))


def test_named_columns_text_ids_and_a_lone_vertex(command):
    rows = [(2020, f"v{a:02}", f"v{b:02}") for a, b in [*EDGES, (13, 13)]]
    pd.DataFrame(rows, columns=["year", "caller", "called"]).to_csv("calls.csv", index=False)
    line = "graph calls.csv -k 2 --columns caller,called -o out.csv --report r.html"
    assert "1 vertex has no edge" in command.warnings(line)
    assert pd.read_csv("out.csv")["cluster"].tolist() == [*EXPECTED, -1]
    assert "calls.csv" in Path("r.html").read_text()


def test_row_numbers_are_no_vertices(command):
    pd.DataFrame(EDGES, columns=["a", "b"]).to_csv("edges.csv")
    assert "from 'a' to 'b', with no similarity" in command("graph edges.csv -k 2 -o out.csv")
    assert pd.read_csv("out.csv")["cluster"].tolist() == EXPECTED


def test_names_without_a_header_and_ids_that_look_alike(command):
    Path("edges.txt").write_text("".join(f"v{a} v{b}\n" for a, b in EDGES) + "V1 v2\n")
    found = command.json("graph edges.txt -k 2")
    assert (found["sizes"], found["edges"]) == ([8, 6], len(EDGES) + 1)
    assert "'V1' and 'v1'" in found["notes"][-1]


@pytest.mark.parametrize("flags", ["", "--columns a,b"])
def test_ids_with_a_decimal_point_stay_as_typed(command, flags):
    ids = [f"9912.{number}" for number in range(1, 14)]
    Path("edges.csv").write_text("a,b\n" + "".join(f"{ids[a]},{ids[b]}\n" for a, b in EDGES))
    assert "count as typed" in command(f"graph edges.csv -k 2 -o out.csv {flags}")
    found = pd.read_csv("out.csv", dtype={"id": str}, index_col="id")["cluster"]
    assert found.to_dict() == dict(zip(ids, EXPECTED, strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coordinate real general\n2 3 2\n1 3 1\n2 1 1\n", "2 by 3"),
        ("array real general\n2 2\n0\n1\n1\n0\n", "coordinate"),
        ("coordinate complex general\n2 2 1\n1 2 1 1\n", "coordinate"),
        ("coordinate real general\n% and no more\n", "rows, columns and entries"),
    ],
)
def test_a_matrix_market_file_that_is_no_graph(command, text, message):
    Path("m.mtx").write_text(f"%%MatrixMarket matrix {text}")
    assert message in command.refuses("graph m.mtx -k 2")


def test_bad_edges_are_named(command):
    Path("edges.csv").write_text("src,dst,weight\n1,2,1\n2,3,-4\n")
    assert "line 3" in command.refuses("graph edges.csv -k 2")
    Path("edges.csv").write_text("src,dst\n1,2\n2,3\n")
    assert "-k 9" in command.refuses("graph edges.csv -k 9")
    assert "is an input file" in command.refuses("graph edges.csv -k 2 -o edges.csv")
