import pytest

from proctor.curate import review
from proctor.curate.decisions import Decision, decide
from proctor.errors import Conflict, SetupError
from proctor.files.yaml_writer import comments_in
from tests.curate.shop import cases, offer, shop, waiting

DAY = {"contains": ["Tuesday"]}
TYPED = "# Why\nid: a\ninput: | # as sent\n  Order #7\n\n  é\nexpect: {contains: ['# 7']}  # the day\n# The end\n"


def act(project, name, action, **edits):
    return decide(project, Decision(name, review.look_at(project, name).candidate.version, action, **edits))


def files(workspace):
    return {path: path.read_bytes() for path in (workspace.root / "evals").rglob("*") if path.is_file()}


@pytest.mark.parametrize("order", ["abc", "cba", "bac"])
@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("s.yaml", "cases:\r\n\r\n- id: x\r\n  input: x\r\n\r\n- id: y\r\n  input: y\r\n  # on y\r\n# last\r\n"),
        ("s.yaml", "cases: []  # none yet\nfloor: 0.5\n"),
        ("s.json", '{"cases": [\n  {"id": "x", "input": "x"}\n]}'),
        ("s.json", "[]"),
        ("s.jsonl", '{"id": "x", "input": "x"}\n'),
        ("s.csv", 'id,input,source,contains\r\nx,"x\r\ny",,z\r\n'),
    ],
)
def test_keeps_that_are_undone_in_any_order_leave_the_file_as_it_was(workspace, file, content, order):
    project = shop(workspace)
    (workspace.root / "evals" / file).write_bytes(content.encode())
    before = files(workspace)
    for id in "abc":
        offer(workspace, id, f"Two\nlines of {id}", DAY, suite="s")
    undo = {id: act(project, f"s/{id}", "keep") for id in "abc"}
    for id in order:
        decide(project, undo[id])
    assert files(workspace) == before
    assert len(waiting(workspace)) == 3


def test_undoing_a_keep_removes_the_files_that_it_made(workspace):
    project = shop(workspace)
    workspace.write("evals/_files/ours.txt", "Ours")
    before, attachments = files(workspace), {"new.txt": "New", "ours.txt": "Ours"}
    offer(workspace, "a", "Read", DAY, suite="new", case={"files": list(attachments)}, attachments=attachments)
    decide(project, act(project, "new/a", "keep"))
    assert files(workspace) == before


@pytest.mark.parametrize("edit", ["Apples and pears", "Apples  # checked with sales"])
def test_a_case_that_was_edited_in_its_suite_is_not_taken_out(workspace, edit):
    project = shop(workspace)
    offer(workspace, "a", "Apples", DAY)
    undo = act(project, "orders/a", "keep")
    workspace.replace("evals/orders.yaml", "Apples", edit)
    with pytest.raises(Conflict, match="edited or moved since it was kept"):
        decide(project, undo)
    assert edit in workspace.read("evals/orders.yaml")


def test_a_keep_that_lint_refuses_saves_none_of_its_edits(workspace):
    project = shop(workspace)
    offer(workspace, "a", "Apples", DAY)
    with pytest.raises(SetupError, match="no check"):
        act(project, "orders/a", "keep", text="{id: a, input: Pears}")
    assert waiting(workspace)[0].case["input"] == "Apples"


@pytest.mark.parametrize("source", ["", "source: synthetic\n"])
def test_comments_go_into_the_suite_and_out_again(workspace, source):
    project = shop(workspace)
    before = workspace.read("evals/orders.yaml")
    offer(workspace, "a", "Apples", DAY)
    undo = act(project, "orders/a", "keep", text=TYPED.replace("id: a\n", f"id: a\n{source}"))
    assert comments_in(workspace.read("evals/orders.yaml"))[2:] == ["# Why", "# as sent", "# the day", "# The end"]
    assert cases(workspace)["a"].input == "Order #7\n\né\n"
    decide(project, undo)
    assert workspace.read("evals/orders.yaml") == before


def test_a_comment_that_the_file_cannot_hold_is_not_dropped_in_silence(workspace):
    project = shop(workspace)
    workspace.write("evals/s.json", [])
    offer(workspace, "a", "Apples", DAY, suite="s")
    with pytest.raises(SetupError, match='cannot hold the comment "# Why"'):
        act(project, "s/a", "keep", text=TYPED)


def test_the_terminal_does_not_keep_what_was_not_on_screen(workspace, monkeypatch):
    project, answers = shop(workspace), iter("kq")
    offer(workspace, "a", "Apples", DAY)

    def answer_after_anothers_edit(*_, **__):
        review.add_checks(project, "a", {"contains": ["Monday"]})
        return next(answers)

    monkeypatch.setattr("click.prompt", answer_after_anothers_edit)
    assert "has been edited since it was shown" in workspace.proctor("review").text
    assert list(cases(workspace)) == ["late"]


def test_the_terminal_points_out_a_misspelt_label(workspace):
    shop(workspace)
    workspace.write("evals/s.yaml", [{"id": "x", "input": "Money back", "expect": {"label": "refund"}}])
    offer(workspace, "a", "Apples", {"label": "refund"}, suite="s")
    assert 'Did you mean "refund"?' in workspace.proctor("review", "--relabel", "a", "refnud").text
