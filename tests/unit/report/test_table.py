import re

import pytest

from mome.report.table import Column, Number, Table

TABLE = Table(
    "example",
    "Example",
    [Column("name", "Name", "text"), Column("map", "mAP", "percent"), Column("auc", "AUC")],
    [
        ["a|b_5%", Number.over([70, 80]), Number(0.5, interval=[0.4, 0.6])],
        ["c", None, Number(-0.00001)],
    ],
    ["A note."],
)


def test_markdown():
    assert TABLE.markdown(3, "About.").splitlines()[4:] == [
        "| Name    |        mAP |                  AUC |",
        "| ------- | ---------: | -------------------: |",
        r"| a\|b_5% | 75.0 ± 7.1 | 0.500 [0.400, 0.600] |",
        "| c       |            |                0.000 |",
        "",
        "- A note.",
    ]


def test_csv_has_one_number_to_a_field():
    assert TABLE.csv(2, "generated").splitlines() == [
        "name,map,map_sd,auc,auc_low,auc_high,data",
        "a|b_5%,75,7,0.50,0.40,0.60,generated",
        "c,,,0.00,,,generated",
    ]


def test_latex_escapes_text():
    assert r"a\textbar{}b\_5\% & 75.0 $\pm$ 7.1 &" in TABLE.latex(3, "About.")


def test_a_mean_skips_what_could_not_be_measured():
    assert Number.over([None]) is None
    assert Number.over([1, None, 3]) == Number(2, pytest.approx(2**0.5))


def test_latex_marks_the_best_and_keeps_notes_out_of_the_caption():
    columns = [
        TABLE.columns[0],
        Column("map", "mAP", "percent", "higher"),
        Column("auc", "AUC", better="retrain"),
    ]
    numbers = {"Original": (90, 1), "A": (70, 0.1), "B": (60, 0.56), "Retrain": (65, 0.5)}
    rows = [[name, *map(Number, own)] for name, own in numbers.items()]
    text = Table("t", "Title", columns, rows, ["A note."], [1, 2, 3], 3).latex(2, "About.")
    assert r"Name & mAP $\uparrow$ & AUC $\approx$ \\" in text
    assert re.findall(r"(\w+) &.*\\textbf\{(.*?)\}", text) == [("A", "70"), ("B", "0.56")]
    assert "\\caption{Title.}\n" in text
    assert text.index("A note.") > text.index(r"\end{tabular}")
