import numpy as np
import pandas as pd
import pytest
from samples import B, rng

from shoal.data.prepare.copies import near_copies

N = 200
r = rng(0)
BASE = {"height": r.normal(170, 9, N).round(1), "spend": r.gamma(2, 50, N).round(2)}
UNIQUE = r.choice(np.arange(20_000, 90_000), N, replace=False)
FEW = r.integers(0, 6, N)


def reason(command, name, values, flags=""):
    pd.DataFrame({**BASE, name: values}).to_csv("t.csv", index=False)
    found = command.json(f"cluster t.csv -k 1 {flags}")
    assert (name in found["columns"]) != (name in found["left_out"])
    return found["left_out"].get(name)


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("x", np.arange(N) + 1001, "counts up"),
        ("x", np.delete(np.arange(N + 3), [5, 50, 70]), "counts up"),
        ("x", r.permutation(N), "counts up"),
        ("x", [f"{value:06}" for value in UNIQUE], "leading zeros"),
        *[(name, UNIQUE, "by its name") for name in ("CustomerID", "userid", "Order No.", "客户编号", "zip")],
        ("store_id", FEW, "by its name"),
        ("InvoiceNo", [*UNIQUE[1:], "C536379"], "by its name"),
        ("joined", 20240101 + FEW, "dates"),
        ("created_at", 1_700_000_000 + UNIQUE, "dates"),
        ("joined", pd.date_range("2024-01-01", periods=N), "dates"),
        ("joined", 44_000 + UNIQUE % 900, "dates"),
        ("Order Date", 44_000.25 + UNIQUE % 900, "dates"),
        ("period", 202401 + FEW, "dates"),
        ("card", 4 * 10**15 + UNIQUE, "by its name"),
        ("label", FEW, "known classes"),
        ("weight", [f"{value} kg" for value in UNIQUE], f"a unit, such as '{UNIQUE[0]} kg'"),
        ("children", np.where(FEW < 5, FEW.astype(str), "5+"), "'5+' is not a number"),
        ("x", 7, "constant"),
        ("x", np.where(np.arange(N) % 3, UNIQUE, np.nan), "34% empty"),
        ("x", np.nan, "empty"),
        ("x", (BASE["height"] / 2.54).round(1), "near-copy of height"),
        ("x", np.r_[1e6, 500 - BASE["spend"][1:]], "near-copy of spend"),
        ("x", np.where(np.arange(N) % 3, UNIQUE.astype(str), "lots"), "line 2: 'lots'"),
    ],
)
def test_what_is_left_out_and_why(command, name, values, why):
    assert why in reason(command, name, values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[(name, UNIQUE) for name in ("income", "amount_paid", "number_of_visits", "price index", "bid")],
        *[(name, FEW) for name in ("no of children", "education_num", "rating")],
        ("day", np.arange(N) % 30 + 1),
        *[(name, 20_000 + UNIQUE % 9000) for name in ("salary", "spend to date", "sales per day", "target")],
        ("has_id", FEW % 2),
        ("birth year", 1950 + UNIQUE % 50),
        ("x", np.where(np.arange(N) % 4, UNIQUE, np.nan)),
        ("x", BASE["height"] + r.normal(0, 4, N)),
    ],
)
def test_what_is_kept(command, name, values):
    assert reason(command, name, values) is None


def test_flags_override_the_choice(command):
    assert reason(command, "id", np.arange(N), "--columns height,id") is None
    assert reason(command, "x", [*UNIQUE[1:], "lots"], "--exclude x") == "by --exclude"


def test_far_apart_groups_do_not_make_columns_copies(command):
    rows = B[:, 2:] + 1000 * (np.arange(600) % 2)[:, None]
    pd.DataFrame(rows, columns=["a", "b"]).to_csv("t.csv", index=False)
    assert command.json("cluster t.csv -k 2")["columns"] == ["a", "b"]


def test_a_sorted_file_is_judged_by_all_its_rows(command):
    late = (np.arange(60_000) >= 59_990).astype(int)
    pd.DataFrame({"a": rng(0).random(60_000), "late": late}).to_parquet("t.parquet", row_group_size=1000)
    assert command.json("cluster t.parquet -k 1")["columns"] == ["a", "late"]


def test_numbered_columns_are_one_vector_only_if_they_share_a_unit(command):
    rows = rng(0).normal(size=(100, 40))
    for factor, scaled in [(1, False), (1000, True)]:
        pd.DataFrame(rows * [factor, *[1] * 39]).add_prefix("e").to_csv("t.csv", index=False)
        cost = command.json("cluster t.csv -k 1")["cost"]
        assert cost == pytest.approx(4000 if scaled else 100 * rows.var(axis=0).sum())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_number_for_no_value_is_named_and_can_be_declared(command, suffix):
    frame = pd.DataFrame(BASE)
    for name, mark in [("gaps", np.nan), ("marks", -999)]:
        changed = frame.assign(height=frame["height"].mask(FEW == 0, mark))
        getattr(changed, f"to_{suffix}")(f"{name}.{suffix}", index=False)
    assert "--missing -999" in command(f"cluster marks.{suffix} -k 2")
    declared = command.json(f"cluster marks.{suffix} -k 2 --missing -999 --model m.shoal")
    assert declared == command.json(f"cluster gaps.{suffix} -k 2")
    assert command.json(f"predict m.shoal marks.{suffix} -o out.csv")["added"] == ["cluster", "filled"]
    command(f"cluster gaps.{suffix} -k 2 --model m.shoal")
    assert "height = -999" in command(f"predict m.shoal marks.{suffix} -o out.csv")


def test_copies_are_found_among_many_columns_with_gaps():
    rows = rng(0).normal(size=(100, 700))
    rows[:, 300], rows[:, 699], rows[:, 256] = -3 * rows[:, 2], rows[:, 301] + 9, rows[:, 255]
    rows[rows[:, 2] > 0.6, 2] = rows[:25, 300] = rows[::5, 699] = np.nan
    assert near_copies(rows, list(range(700))) == {256: 255, 300: 2, 699: 301}
