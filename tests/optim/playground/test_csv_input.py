"""Parsing of uploaded CSV files."""

import pytest

from optim.playground.csv_input import parse_points

from .samples import CSV_TEXT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "at least 4"),
        ("1 2 a", "3 columns"),
        ("x,y,kind\n12 cm,1,0\n14 cm,2,1", "line 2 needs two numbers"),
        (CSV_TEXT + "1,2,3,cat", "line 14 needs 3 columns"),
        ("1,5;2;a\n1.200;2;b", "line 2 needs two numbers such as -1234,5"),
        ("1\t2\ta\n1,200\t2\tb", "line 2"),
        (CSV_TEXT + "1,,cat", "line 14"),
        (CSV_TEXT + "1,nan,cat", "point 13"),
        (CSV_TEXT + "1,2,", "point 13"),
        (CSV_TEXT.replace("dog", "cat"), "2 to 20 classes"),
    ],
)
def test_parse_points_rejects_invalid_file(text, message):
    with pytest.raises(ValueError, match=message):
        parse_points(text)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{x},{y},{label}"),
        ("\n \nx,y,kind", '{x}, {y}, "{label}"\n  \n,,'),
        ("x,y,kind,", "{x},{y},{label},"),
        ("kind,x,y", "{label},{x},{y}"),
        ("", "{x}\t{label}\t{y}"),
        ("x;y;kind", "{x};{y};{label}"),
        ("x, in m;y, in m;kind", "{x};{comma};{label}"),
        (",0,1,2", "7,{x},{y},{label}"),
    ],
)
def test_parse_points_accepts_common_csv_dialects(header, row):
    points, labels = [[1, 0.5], [2, -1.25], [3, 1500.5], [4, 2]], ["a", "b", "a", "b"]
    lines = [
        row.format(x=x, y=y, comma=str(y).replace(".", ",").replace("-", "−"), label=label)
        for (x, y), label in zip(points, labels, strict=True)
    ]
    x, y = parse_points("\r\n".join([header, *lines]))
    assert (x.tolist(), y.tolist()) == (points, labels)
