import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.curate.destination import Destination
from proctor.errors import SetupError
from proctor.files.yaml_reader import parse_yaml
from proctor.files.yaml_writer import with_cases
from proctor.project.project import Project
from tests.curate.shop import cases, shop

NEW = {"id": "new", "input": "=Où?\nно", "source": "trace", "expect": {"contains": ["1e5", "no"], "max_steps": 2}}
OLD = "{id: old, input: é😀, expect: {equals: x}}"
OLD_JSON = '{"id": "old", "input": "\\ud83d\\ude00", "expect": {"equals": "x"}}'


def add(workspace, name, content):
    shop(workspace)
    (path := workspace.root / "evals" / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode())
    Destination(Project(workspace.root), "s").add([NEW])
    return path.read_bytes().decode()


def is_subsequence(old, new):
    rest = iter(new)
    return all(character in rest for character in old)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.yaml", f"# é top\ncases:\n    - {OLD}  # why\n\n# on the floor\nfloor: 0.5\n"),
        ("s.yaml", f"\ufeffcases:\r\n- {OLD}\r\n...\r\n"),
        ("s.yaml", f"---\n- {OLD}"),
        ("s.yaml", "cases:\n  - id: old\n    expect: &e {equals: x}\n    input: |\n      # text\n\nfloor: 0.5\n"),
        ("s.yaml", "defaults:\n  tags: &t [a]\ncases:\n  - id: old\n    input: x\n    tags: *t\nfloor: 0.5\n"),
        ("s.yaml", f"cases: [\n  {OLD},  # why\n]\n"),
        ("s.yaml", "cases:   # none yet\nfloor: 0.5\n"),
        ("s.yaml", "floor: 0.5 # no cases"),
        ("s.yaml", ""),
        ("s.json", f'{{\n\t"cases": [\n\t\t{OLD_JSON}\n\t],\n\t"floor": 0.5\n}}'),
        ("s.json", '{"cases": [], "floor": 0.5}'),
        ("s.json", '{"floor": 0.5}'),
        ("s.json", "[]"),
        ("s.jsonl", OLD_JSON),
        ("s.csv", "\ufeffMy cases\r\nID;Input;Equals;\r\nold;é;x;"),
        ("s/only.yaml", f"- {OLD}\n"),
    ],
)
def test_a_case_is_added_and_removed_and_nothing_else_in_the_file_changes(workspace, name, content):
    after = add(workspace, name, content)
    assert is_subsequence(content, after)
    assert ("\r\n" in after) == ("\r\n" in content)
    new = list(cases(workspace, "s").values())[-1]
    assert new.id == "new"
    assert new.input == NEW["input"]
    assert new.source == "trace"
    assert new.expect.contains == ["1e5", "no"]

    old = list(cases(workspace, "s").values())[:-1]
    Destination(Project(workspace.root), "s").remove(NEW, "")
    assert list(cases(workspace, "s").values()) == old
    assert is_subsequence(content, (workspace.root / "evals" / name).read_bytes().decode())


def test_a_case_goes_after_the_last_ones_comments_and_before_the_next_keys():
    text = "cases:\n  - id: a\n\n  - id: b\n    # on b\n\n# on the floor\nfloor: 0.5\n"
    assert with_cases(text, [{"id": "но"}], "\n", is_json=False) == text.replace("on b\n", "on b\n\n  - id: но\n")
    assert with_cases("cases: []  # x\n", [{"id": "c"}], "\n", is_json=False) == "cases:  # x\n  - id: c\n"


@given(
    st.text(st.sampled_from("a1e.:#- \n\r\t'\"|é\x85\x00\u2028\ufeff😀") | st.characters(codec="utf-8"), max_size=12)
)
def test_any_text_reads_back_from_yaml(text):
    case = {"id": "b", "input": text, "tags": [text], text or "key": text}
    twice = with_cases(with_cases("cases:\n  - id: a\n", [case], "\n", is_json=False), [case], "\n", is_json=False)
    assert parse_yaml(twice, "f")["cases"][1:] == [case, case] or "<<" in case


def test_a_file_whose_cases_would_change_is_left_alone(workspace):
    content = "- id: old\n  input: |\n    no line end"
    with pytest.raises(SetupError, match="would not read back"):
        add(workspace, "s.yaml", content)
    assert workspace.read("evals/s.yaml") == content


def test_a_python_suite_takes_new_cases_once_it_is_in_a_folder(workspace):
    source = "from proctor.cases import *\nsuite = Suite(cases=[Case(id='a', input='x', expect=Expect(equals='x'))])"
    with pytest.raises(SetupError, match="Move it into a folder evals/s/"):
        add(workspace, "s.py", source)
    (workspace.root / "evals/s.py").unlink()
    assert add(workspace, "s/s.py", source) == source
    assert set(cases(workspace, "s")) == {"a", "new"}


@pytest.mark.parametrize("name", ["../up", "_hidden", "smoke", "a/b", ""])
def test_a_new_suite_needs_a_name_that_would_be_found(workspace, name):
    with pytest.raises(SetupError, match="cannot name a suite"):
        Destination(shop(workspace), name)


def test_a_new_suite_records_its_agent_where_there_are_several(workspace):
    project = shop(workspace, '[agents.other]\nentry = "bot:answer"\n')
    with pytest.raises(SetupError, match="--agent"):
        Destination(project, "s")
    Destination(project, "s", "other").add([NEW])
    assert Project(workspace.root).selections["s/new"].agent == "other"
