"""Tables as people save them."""

import io

import numpy as np
import pandas as pd
import pytest
from formats.writers import rows, vectors

from kdcli import KdcliError
from kdcli.files.sheets import read_rows
from kdcli.formats.tables.delimited import Lines

POINTS = [[1.5, 2.25, -3.0], [4.0, 1250.5, 6.125], [-7.25, 8.5, 9.0]]
CSV, SPACED = rows(POINTS, between=","), rows(POINTS)
EUROPEAN = CSV.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame(POINTS, columns=list("xyz"))


def numbered(text, form):
    return "".join(form.format(at, line) for at, line in enumerate(text.splitlines(), 1))


def savetxt(**options):
    np.savetxt(file := io.StringIO(), np.c_[[7, 8, 9], POINTS], **options)
    return file.getvalue()


SAME_POINTS = {
    "order.csv": FRAME[["z", "x", "y"]].rename(columns=str.upper).to_csv(index=False),
    "units.csv": "X (mm), Y [mm], Z (mm)\n" + CSV.replace(",", " , "),
    "numbered.csv": FRAME.set_axis(["x1", "x2", "x3"], axis=1).assign(y="cat").to_csv(),
    "other_names.csv": "east,north,height\n" + CSV,
    "title.csv": "Scan 3, left side\nExported;2024-05-01\n\nx,y,z\n" + CSV,
    "padded_title.csv": "My points,,\n,,\n" + CSV + ",,\n,,\n",
    "title.xyz": "Scan number 3\ngrid of 10 x 10 cells\n" + SPACED,
    "comments.csv": "# a, b; c\nx,y,z\n" + CSV.replace("\n", " # seen, twice\n# note\n"),
    "commented_row.csv": "name,x,y,z\n" + numbered(CSV, "p{},{}\n") + "#p4,1,2,3\n",
    "european.csv": "\ufeffsep=;\r\nx;y;z\r\n" + EUROPEAN.replace("\n", "\r\n"),
    "european_bare.csv": EUROPEAN,
    "european_quoted.csv": numbered(EUROPEAN.replace(";", '","'), '"{1}"\n'),
    "european.xyz": EUROPEAN.replace(";", " "),
    "european.tsv": EUROPEAN.replace(";", "\t"),
    "quotes.csv": FRAME.assign(note='a "b", c\nd').to_csv(index=False, quoting=1),
    "latin.csv": FRAME.assign(näme="é 5").to_csv(index=False, sep="\t").encode("cp1252"),
    "trailing.csv": "x,y,z,\n" + CSV.replace("\n", ",\n", 2),
    "offset.csv": ",,,\n" + numbered(CSV, ",{1}\n"),
    "aligned.xyz": SPACED.replace(" ", "\t\t", 2).replace(" ", "\t"),
    "typeset.csv": CSV.replace("-", "\u2212").replace("9.0", "0.9D+01"),
    "pandas.csv": FRAME.to_csv(),
    "pandas_unnamed.csv": pd.DataFrame(POINTS).to_csv(),
    "pandas_unnamed.tsv": pd.DataFrame(POINTS, [5, 2, 9]).to_csv(sep="\t"),
    "pandas_twice.csv": pd.read_csv(io.StringIO(pd.DataFrame(POINTS).to_csv())).to_csv(),
    "pandas_spaces.txt": FRAME.to_csv(sep=" "),
    "r.csv": '"","V1","V2","V3"\n' + numbered(CSV, '"{}",{}\n'),
    "r2.csv": '"";"V1";"V2";"V3"\n' + numbered(EUROPEAN, '"{}";{}\n'),
    "r.txt": '"a" "b" "c"\n' + numbered(SPACED, '"{}" {}\n'),
    "r_bare.tsv": "V1\tV2\tV3\n" + numbered(SPACED, "{} {}\n").replace(" ", "\t"),
    "savetxt.txt": savetxt(header="label x y z"),
    "savetxt.csv": savetxt(header="columns: label x y z", delimiter=","),
    "row_numbers.csv": "#,a,b,c\n" + numbered(CSV, "{},{}\n"),
    "unlike_header.txt": "n,x,y,z\n" + numbered(SPACED, "{} {}\n"),
    "landmarks.pts": f"version: 1\nn_points: 3\n{{\n{SPACED}}}\n",
    "colours.xyz": SPACED.replace("\n", " 255 0 0\n"),
    "two_scans.pts": "1\n" + SPACED.replace("\n", "\n2\n", 1),
}
FAULTS = {
    "ragged.csv": ("1,2,3\n4,5\n6,7,8\n", "line 2 has 2 fields"),
    "ragged_first.csv": ("1,2\n4,5,6\n6,7,8\n", "line 2 has 3 fields but line 1 has 2"),
    "ragged.xyz": ("1 2 3 9\n4 5 6\n6 7 8 9\n", "line 2"),
    "slip.csv": ("1,2,3x\n" + CSV, "line 1, column 3"),
    "letter.csv": ("l.5,2\n1,2\n3,4\n", "line 1, column 1"),
    "word.csv": ("one,2\n1,2\n3,4\n", "line 1 mixes"),
    "wrapped.csv": ('"1,2"\n"4,5"\n', "one quoted cell"),
    "missing.csv": ("x,y\n1,2\n3,\n", "line 3, column y"),
    "missing_first.csv": ("NA,NA,NA\n" + CSV, "line 1"),
    "failed.csv": (CSV + "#N/A,1,2\n", "line 4"),
    "nan.xyz": (SPACED + "nan 0 0\n", "line 4, column 1: 'nan'"),
    "header_or_point.csv": (pd.DataFrame(POINTS).to_csv(index=False), "line 1: '0,1,2' is ambig"),
    "split_decimals.csv": ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2 has 4 fields"),
    "one_column.csv": ("x\n1,5\n7,5\n", "line 2 has 2 fields"),
    "short_header.csv": ("x,y,z\n5,1,2,3\n9,4,5,6\n", "name every column"),
    "thousands.tsv": ("1,250\t3\n4\t5\n", "decimals or thousands"),
    "both_marks.csv": ("1,25;3.5\n4;5\n", "decimals or thousands"),
    "twice.csv": ("x,X,y\n1,2,3\n", "two columns"),
    "gap.csv": ("x,yy,z\n1,2,3\n", "no y"),
    "second_header.csv": (f"x,y,z\n{CSV}x,y,z\n{CSV}", "line 5"),
    "total.csv": ("name,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "line 4"),
    "quote.csv": ('x,y,note\n1,2,"a\n3,4,b\n', "line 2: a quote"),
    "cut.pts": ("4\n" + SPACED, "4 points but the file ends after 3"),
    "labels.csv": ("file,label\na.obj,cat\n", "--glob"),
    "classes.csv": ("file,label\na.obj,1\nb.obj,2\n", "--glob"),
    "header.csv": ("x,y,z\n", "no rows"),
}


@pytest.mark.parametrize("name", SAME_POINTS)
def test_the_way_a_table_is_saved_does_not_change_its_points(name, read):
    assert read(name, SAME_POINTS[name]).vertices.tolist() == POINTS


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named(name, refusal):
    content, cause = FAULTS[name]
    assert cause in refusal(name, content)


def test_up_to_three_unnamed_columns_are_coordinates(read):
    assert read("a.csv", "1, 2.5\n3, 4\n5, 6\n").vertices.tolist() == [[1, 2.5], [3, 4], [5, 6]]
    assert read("a.txt", "2\n0.5\n1\n").vertices.tolist() == [[2], [0.5], [1]]


@pytest.mark.parametrize(
    "numbers",
    [
        range(12),
        range(101, 113),
        range(120, 0, -10),
        [*range(1, 5), *range(6, 14)],
        [*range(1, 12), 1],
        [*range(1, 7), *range(1, 7)],
    ],
)
def test_a_column_that_counts_the_rows_is_not_taken_for_x(numbers, read, refusal):
    points = [[round(9 * np.cos(n / 2)), round(9 * np.sin(n / 2))] for n in range(12)]
    text = "".join(f"{n},{x},{y}\n" for n, (x, y) in zip(numbers, points, strict=True))
    assert "--columns 2,3" in refusal("a.csv", text)
    assert read("a.csv", text, columns="2,3").vertices.tolist() == points
    assert read("a.csv", text, columns="all").dimension == 3
    assert read("a.csv", "x,y,z\n" + text).dimension == 3


def test_grids_and_typed_paths_step_along_x(read):
    heights = [[x, y, (x * y) % 7] for y in range(6) for x in range(6)]
    for points in (heights, [[n, n % 2, 0] for n in range(9)]):
        text = "".join(f"{x},{y},{z}\n" for x, y, z in points)
        assert read("a.csv", text).vertices.tolist() == points


def test_weights_normals_and_a_note_of_the_rest(read):
    shape = read("a.csv", "NY,weight,colour,y,x,nx\n1,-2,red,4,3,0\n")
    assert (shape.vertices.tolist(), shape.normals.tolist()) == ([[3, 4]], [[0, 1]])
    assert (shape.weights.tolist(), shape.notes) == ([-2], ("ignored the column colour",))


def test_a_blank_line_divides_polylines_but_not_in_a_spreadsheet(read):
    text = "\n0 0\n1 0\n# no break\n1 2\n \n\n5 5\n4 5\n\n"
    for name in ("a.polyline", "a.txt"):
        for content in (text, text.replace("# no break\n", "")):
            assert vectors(read(name, content, kind="curve")).tolist() == [[1, 0], [0, 2], [-1, 0]]
    assert read("a.csv", "0,0\n1,0\n\n1,2\n", kind="curve").count == 2


def test_ids_gather_polylines_and_weights_become_means(read, refusal):
    text = "id,x,y,weight\nb,0,0,1\na,5,5,1\nb,1,0,3\na,5,4,7\nc,9,9,1\n"
    shape = read("a.csv", text, kind="curve")
    assert (vectors(shape).tolist(), shape.weights.tolist()) == ([[1, 0], [0, -1]], [2, 4])
    assert "1 polyline" in shape.notes[0]
    assert "line 3 has no id" in refusal("a.csv", text.replace("a,5,5", ",5,5"), kind="curve")


def test_a_name_may_start_as_a_comment_does(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text(
        'file,label\n#12.obj,cat\n# lost, it seems\n#aside\n"%a,b.obj",dog\nc.obj,cat\n'
    )
    names = [fields[0] for _, fields in read_rows(path)]
    assert names == ["file", "#12.obj", "%a,b.obj", "c.obj"]


def test_small_tables_of_text(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes('\ufeff# by eye\r\nfile;label;\r\n;;\r\n"a;1.obj"; chat, noir ;\r\n'.encode())
    assert read_rows(path) == [(2, ["file", "label"]), (4, ["a;1.obj", "chat, noir"])]
    path.write_bytes(b"a.obj,caf\xe9\n")
    with pytest.raises(KdcliError, match="line 1 is not UTF-8"):
        read_rows(path)


@pytest.mark.parametrize("seed", range(5))
def test_lazy_lines_are_the_lines(seed):
    random = np.random.default_rng(seed)
    size = random.choice([0, 1, 1000])
    text = "".join(random.choice(["\n", "é", "1"], size, p=random.dirichlet([0.5, 1, 1])))
    lines, expected = Lines(text.encode()), text.split("\n")
    assert (len(lines), list(lines), lines[-1]) == (len(expected), expected, expected[-1])
    for start, stop in random.integers(len(expected), size=(10, 2)):
        assert (lines[start], lines[start:stop]) == (expected[start], expected[start:stop])
