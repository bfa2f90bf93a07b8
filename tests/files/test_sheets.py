import datetime
import re
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.errors import SetupError
from proctor.files.sheets import Row, Sheet, csv_text, read_sheet

CLEAN = [{"id": "a", "max_steps": "3", "input": "Où, and when?"}, {"id": "b", "max_steps": "", "input": "x\ny"}]


def read(tmp_path, content, needs=("id", "input"), name="t.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sheet(tmp_path / name, needs, name)


def workbook(tmp_path, merge=None, known=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(tmp_path / "t.xlsx")
    return read_sheet(tmp_path / "t.xlsx", ["id", "input"], "t.xlsx", known=known)


@pytest.mark.parametrize(
    "content",
    [
        'id,max_steps,input\na,3,"Où, and when?"\nb,,"x\ny"\n',
        '\ufeffid,max_steps,input\r\na,3,"Où, and when?"\r\nb,,"x\r\ny"',
        'sep=;\nid;max_steps;input\na;3;Où, and when?\nb;;"x\ny"\n',
        '```csv\nid,max_steps,input\na,3,"Où, and when?"\nb,,"x\ny"\n```\n',
        'id\tmax_steps\tinput\na\t3\tOù, and when?\nb\t\t"x\ny"\n',
        '"id";"max_steps";"input"\n"a";"3";"Où, and when?"\n"b";"";"x\ny"\n',
        'Cases, March\n\n ID , Max Steps ,INPUT,\n,,,\na, 3, "Ou\u0300,\xa0and when?",\n  \nb,,"x\ny",\n,,,\n',
        ',id,max_steps,input\n0,a,3,"Où, and when?"\n,id,max_steps,input\n1,b,,"x\ny"\n',
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    assert [row.cells for row in read(tmp_path, content).rows] == CLEAN


def test_a_row_is_numbered_by_the_line_it_starts_on(tmp_path):
    assert [row.number for row in read(tmp_path, 'Title\n\nid,input\na,"x\ny"\nb,z\n').rows] == [4, 6]


def test_one_column_may_hold_unquoted_commas(tmp_path):
    assert read(tmp_path, "input\nHello, there\n", ["input"]).rows[0].cells == {"input": "Hello, there"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv  The sheet has no header"),
        ("Title\nid;question\na;b\n", 't.csv:2  The header has no column "input".\n  Its columns are "id", "question"'),
        ("id,input,Input\n", 't.csv:1  The column "Input" is a duplicate'),
        ("id,input\na,Hello, there\n", 't.csv:2  "there" is in a column that has no heading'),
        ('id,input\na,"Hello\nb,there\n', "t.csv:2  A cell's quotes do not close"),
        ("id,input\na,Où\n".encode("cp1252"), "t.csv:2  The file's encoding is not UTF-8"),
    ],
)
def test_an_unreadable_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(SetupError) as error:
        read(tmp_path, content)
    assert message in str(error.value)


def test_a_workbook_gives_its_cells_as_text(tmp_path):
    rows = [["Title"], [], [None, "ID", "Input"], [None, 1182, datetime.date(2024, 3, 5)], [None, 0.1 + 0.2, True]]
    sheet = workbook(tmp_path, notes=[["Read me"]], hidden=[["id", "input"], ["old", "x"]], cases=rows)
    assert sheet.rows == [Row(4, {"id": "1182", "input": "2024-03-05"}), Row(5, {"id": "0.3", "input": "true"})]


def test_a_cell_merged_down_holds_for_each_row(tmp_path):
    sheet = workbook(tmp_path, "C2:C3", cases=[["id", "input", "excludes"], ["a", "x", "secret"], ["b", "y"]])
    assert [row.cells["excludes"] for row in sheet.rows] == ["secret", "secret"]


def test_a_second_sheet_of_cases_is_not_silently_ignored(tmp_path):
    with pytest.raises(SetupError, match='"one" and "two"'):
        workbook(tmp_path, one=[["id", "input"], ["a", "x"]], two=[["id", "input"], ["b", "y"]])


@pytest.mark.parametrize(
    ("header", "known"),
    [(["id", "inptu"], ()), (["Id", "Question", "Calls", "Owner", "Due"], ("id", "input", "calls"))],
)
def test_a_second_sheet_with_a_wrong_header_is_named(tmp_path, header, known):
    with pytest.raises(SetupError, match=r't.xlsx:2  The sheet "two" looks like .* no column "input"'):
        workbook(tmp_path, known=known, one=[["id", "input"], ["a", "x"]], two=[["More"], header, ["b", "y"]])


def test_sheets_of_notes_and_of_other_data_are_passed_over(tmp_path):
    notes = [["Column", "Meaning"], ["id", "A name"], ["input", "What is said"], ["Cases", "=COUNTA(one!A:A)"]]
    others = {"notes": notes, "staff": [["id", "name"], [1, "Jo"]]}
    assert len(workbook(tmp_path, known=("id", "input"), one=[["id", "input"], ["a", "x"]], **others).rows) == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["id", "input", "excludes"], ["a", "x", '="Tues"&"day"']], 't.xlsx:2  The formula under "excludes" has no'),
        ([["id", "input"], ["a", "x"], [], ["=A2", "=B2"]], 't.xlsx:4  The formula under "id" has no'),
        ([["id", "input", "=Z1"], ["a", "x"]], "t.xlsx:1  The formula has no"),
    ],
)
def test_a_formula_without_a_result_is_not_an_empty_cell(tmp_path, rows, message):
    with pytest.raises(SetupError, match=message):
        workbook(tmp_path, notes=[["Read me"]], cases=rows)


def test_a_formula_among_the_notes_needs_no_result(tmp_path):
    assert workbook(tmp_path, cases=[["id", "input", "#"], ["a", "x", "=ROW()"]]).rows[0].cells["#"] == ""


@pytest.mark.parametrize(
    ("cell", "calculated", "text"),
    [
        ('t="str"><f>A1</f><v>Hi</v>', True, "Hi"),
        ('t="str"><f>A1</f><v></v>', True, ""),
        ("><f>A1</f><v>0</v>", True, "0"),
        ("><f>A1</f><v>0</v>", False, None),
        ('t="str"><f>A1</f>', True, None),
    ],
)
def test_a_formula_gives_its_saved_result_unless_that_is_a_stand_in(tmp_path, cell, calculated, text):
    book = openpyxl.Workbook()
    book.calculation.fullCalcOnLoad = not calculated
    for row in (["id", "input"], ["a", "=A1"]):
        book.active.append(row)
    book.save(tmp_path / "first.xlsx")
    with zipfile.ZipFile(tmp_path / "first.xlsx") as first, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as saved:
        for name in first.namelist():
            saved.writestr(name, re.sub('(?<=<c r="B2").*?(?=</c>)', f" {cell}", first.read(name).decode()))
    if text is None:
        with pytest.raises(SetupError, match="no saved result"):
            read_sheet(tmp_path / "t.xlsx", ["id"])
    else:
        assert read_sheet(tmp_path / "t.xlsx", ["id"]).rows[0].cells["input"] == text


def test_a_value_in_a_far_corner_is_refused_before_the_grid_is_made(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["AB1000000"] = "id", "stray"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(SetupError, match="column AB and row 1000000"):
        read_sheet(tmp_path / "t.xlsx", ["id"])


@pytest.mark.parametrize("separator", ",;\t")
def test_a_csv_file_of_too_many_cells_is_refused_though_its_rows_are_short(tmp_path, separator):
    header = separator.join(["id", "input", *(f"c{number}" for number in range(4998))])
    with pytest.raises(SetupError, match="2,001 rows of up to 5,000 columns: over 10,000,000 cells"):
        read(tmp_path, header + f"\na{separator}b" * 2000)


def test_separators_in_quotes_and_empty_rows_do_not_count_as_cells(tmp_path):
    long = ',"",' * 3000 + "\nx" * 3000
    assert len(read(tmp_path, f'id,input\na,"{long}"\nb,c' + "\n," * 5000).rows) == 2


def test_with_no_column_to_look_for_a_faulty_row_is_not_read_with_another_separator(tmp_path):
    assert read(tmp_path, "a;b\n1,5;2", needs=()).rows[0].cells == {"a": "1,5", "b": "2"}
    with pytest.raises(SetupError, match="no heading"):
        read(tmp_path, "a,b\n1,2,3", needs=())


def test_text_named_as_a_workbook_is_refused(tmp_path):
    with pytest.raises(SetupError, match="not a workbook"):
        read(tmp_path, "id,input\n", name="t.xlsx")


def number(text, separator=",", whole=False):
    return Sheet("t", {}, 1, [], separator, {}).number(Row(2, {"n": text}), "n", whole=whole)


@pytest.mark.parametrize(
    ("text", "value"),
    [("0,5", 0.5), ("0,125", 0.125), ("1.234", 1.234), ("85 %", 0.85), ("1,234.5", 1234.5), ("1.234,5", 1234.5),
     ("1 234", 1234), ("1,234,567", 1234567), ("１２", 12), ("1e3", 1000), ("\u22122", -2)],
)  # fmt: skip
def test_a_number_that_has_one_reading_is_read(text, value):
    assert number(text) == value


@pytest.mark.parametrize("arguments", [("1,234",), ("1.234", ";"), ("1.000", ",", True), ("2.5", ",", True), ("nan",)])
def test_any_other_number_is_refused(arguments):
    with pytest.raises(SetupError, match="t:2  n is"):
        number(*arguments)


def test_written_text_is_never_a_formula_or_a_number():
    written = csv_text([["=1+1", "@x", "-x", "007", "12e345", "3-4", -1.5, "plain"]])
    assert written == "'=1+1,'@x,'-x,'007,'12e345,'3-4,-1.5,plain\r\n"


@given(st.text("'=+-@0e1,;\"\na", max_size=8).map(str.strip))
def test_written_text_reads_back(tmp_path_factory, text):
    written = csv_text([["id", "input"], ["a", text]]).encode("utf-8-sig")
    assert read(tmp_path_factory.getbasetemp(), written).rows[0].cells["input"] == text
