import bz2
import csv
import gzip
import io
import lzma

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgsplits import DgsplitsError
from dgsplits._utils.tables import load_table, read_table, read_text

CLEAN = "id,prediction\na/é.png,007\nb.png,NA\n"
FORMS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": ("sep=;\n" + CLEAN.replace(",", ";")).encode("cp1252"),
    "title and blanks": 'My results,\n\n ID , Prediction ,\n"a/e\u0301.png", 007,\n,,\nb.png ,NA,\n'.encode(),
    "pandas index": ",id,prediction\n0,a/é.png,007\n1,b.png,NA\n".encode(),
    "joined with cat": "id,prediction\na/é.png,007\nid,prediction\nb.png,NA".encode(),
    "fenced": f"```csv\n{CLEAN}```\n".encode(),
    "fenced json": '```\n#\n{"id": "a/é.png", "prediction": "007"}\n{"id": "b.png", "prediction": "NA"}\n```'.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "json lines": '{"id": "a/é.png", "prediction": "007"}\n\n{"prediction": "NA", "id": "b.png"}'.encode("utf-8-sig"),
    "json array": '[{"id": "a/é.png", "prediction": "007"},\n{"id": "b.png", "prediction": "NA"}]'.encode(),
    "R's write.table": '"id" "prediction"\n"1" "a/é.png" "007"\n"7" "b.png" "NA"\n'.encode(),
    "trailing spaces": '"id" "prediction"  \n"1" "a/é.png" "007"  \n"7" "b.png" "NA" \n'.encode(),
    "R with tabs": "id\tprediction\n1\ta/é.png\t007\n2\tb.png\tNA\n".encode(),
    "NumPy's savetxt": "# id prediction\na/é.png 007\nb.png NA\n".encode(),
    "aligned": "     id prediction\na/é.png        007 \n\n  b.png         NA\n".encode(),
    "json of columns": '{"id": ["a/é.png", "b.png"], "prediction": ["007", "NA"]}'.encode(),
    "R's boxed json": '{"id": ["a/é.png"], "prediction": ["007"]}\n{"id": ["b.png"], "prediction": ["NA"]}'.encode(),
}
FRAME = pd.DataFrame({"id": ["a/é.png", "b.png"], "prediction": ["007", "NA"]}, index=[5, 2])
FORMS |= {orient: FRAME.to_json(orient=orient).encode() for orient in ("columns", "index", "split", "table")}


def read(tmp_path, content):
    (tmp_path / "table").write_bytes(content)
    return read_table(tmp_path / "table", ["id", "prediction"]).drop("line").rows()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == [("a/é.png", "007"), ("b.png", "NA")]


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_typed_values_become_text(tmp_path, write):
    write(pd.DataFrame({"x": [[1]], "Prediction": [3], "id": pd.Categorical(["a"])}), buffer := io.BytesIO())
    assert read(tmp_path, buffer.getvalue()) == [("a", "3")]


@pytest.mark.parametrize(
    ("name", "kind"), [("best.pth.tar", "checkpoint"), ("model.safetensors", "checkpoint"), ("p.RDS", "R's objects")]
)
def test_saved_objects_are_not_called_workbooks_or_text(tmp_path, name, kind):
    (tmp_path / name).write_bytes(b"PK\x03\x04")
    with pytest.raises(DgsplitsError, match=kind):
        read_table(tmp_path / name, ["id"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\r\n", "is empty"),
        (b"id,prediction\n", "no rows"),
        (b"name,guess\na,b\n", "Found: 'name', 'guess'"),
        (b"id,prediction,Prediction\na,b,c\n", "2 columns named"),
        (b"id,prediction\na,b\nc,d,e\n", "line 3: 3 values"),
        (b'id,prediction\n"a,b\nc,d\n', "quotes"),
        (b'id\tprediction\tnote\na\tb\t"Best\nc\td\tok\n', "line 2: a quote opens"),
        (b'id,note,prediction\na,",b\nc,",d\n', "swallows the rows up to line 3"),
        (b'{"id": "a", "prediction": [0.1, 0.9]}', "one value"),
        (b'{"id": "a", "prediction": 1}\n{"id": ', "not valid JSON"),
        (b"PK\x03\x04workbook", "Save the rows as CSV"),
        ("id,prediction\na,b\n".encode("utf-16-le"), "not text"),
        (b"id,prediction\na,\0\nb,c\n", "not text"),
        (bz2.compress(CLEAN.encode())[:-9], "damaged bzip2"),
        (lzma.compress(CLEAN.encode())[:20] + bytes(40), "damaged xz"),
        (b"\x28\xb5\x2f\xfd\0", "Zstandard"),
        (b"PAR1 cut short", "Parquet"),
        (b"ARROW1 cut short", "Feather"),
        (b"id,prediction\nx,a,b\ny,c,d\n", "row names too"),
        (b"id prediction\na b\nc sea lion\n", "line 3: 3 values"),
        (b"id note prediction\na b c\nd e\n", "line 3: a value is missing"),
        (b"Each id has a prediction\nin this folder\n", "needs a header"),
        (b'{"id": ["a", "b"], "prediction": [1]}', "same rows"),
        (b'{"columns": ["id", "prediction"], "data": [["a"]]}', "a value for each"),
    ],
)
def test_ambiguous_or_broken_tables_name_the_cause(tmp_path, content, cause):
    with pytest.raises(DgsplitsError, match=cause):
        read(tmp_path, content)


def test_a_stata_file_is_named(tmp_path):
    FRAME.to_stata(tmp_path / "p.dta")
    with pytest.raises(DgsplitsError, match=r"Stata.*CSV"):
        read_table(tmp_path / "p.dta", ["id"])


CELL = st.text("ab1,;|\t\"' é", min_size=1, max_size=6).map(lambda text: f"x{text}y")


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_comes_back(tmp_path_factory, rows, delimiter):
    csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerows([("id", "prediction"), *rows])
    assert read(tmp_path_factory.getbasetemp(), buffer.getvalue().encode()) == rows


def test_nan_is_blank_and_a_note_may_span_lines(tmp_path):
    assert read(tmp_path, b'{"id": "a", "prediction": NaN}') == [("a", None)]
    assert read(tmp_path, b'id,prediction,note\na,b,"one,\ntwo"\nc,d,\n') == [("a", "b"), ("c", "d")]


WESTERN = ["café", "Müller", "São", "œuf", "“x”", "€", "ß", "µm", "dog", "7"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@given(data=st.data())
def test_short_files_are_never_misread(tmp_path_factory, encoding, data):
    words = WESTERN if encoding == "cp1252" else [*WESTERN, "猫", "кот", "🐈"]
    text = "id\n" + "\n".join(data.draw(st.lists(st.sampled_from(words), min_size=1, max_size=3)))
    path = tmp_path_factory.getbasetemp() / "short"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_one_accent_at_the_end_of_a_long_file_is_seen(tmp_path):
    text = "id,prediction\n" + "a.png,dog\n" * 5000 + "b.png,café\n"
    assert read(tmp_path, text.encode())[-1] == ("b.png", "café")
    assert read(tmp_path, text.encode("cp1252"))[-1] == ("b.png", "café")


@given(st.lists(st.sampled_from(["a,b", " a , b ,", "", "a", "# note", ",b", "id,prediction", "a,b,c"]), max_size=6))
def test_a_quote_in_the_title_changes_no_row_or_line(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "table"

    def outcome(title):
        path.write_text("\n".join([title, "id,prediction", *lines]))
        try:
            return read_table(path, ["id", "prediction"]).rows()
        except DgsplitsError as error:
            return str(error)

    assert outcome("Results") == outcome('"Results"')


def test_a_column_named_line_and_the_columns_not_read(tmp_path):
    (tmp_path / "table").write_text(",path,Line,age\n\n0,a.png,HeLa,7\n")
    table = load_table(tmp_path / "table", ["path", "line"])
    assert table.values.rows() == [("a.png", "HeLa")]
    assert table.lines.to_list() == [3]
    assert table.other_columns == ["age"]
