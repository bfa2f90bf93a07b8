import pytest

from proctor.board.trials import call_tables, in_pages, judge_sentences
from proctor.cases import Case, Expect, Selection
from proctor.checks.tools import Call
from proctor.results.trial import Outcome, Trial
from proctor.transcripts.transcript import Message, ToolCall, Transcript


def rows(expect, *calls, values=None):
    case = Case(id="a", input="?", expect=expect)
    selection = Selection("s/a", "s", case, "bot", None, False, "h", has_placeholders=bool(values))
    turns = [Transcript([Message("assistant", calls=list(calls))])]
    [table] = call_tables(selection, Trial("s/a", 1, Outcome("failed", 0.0), turns=turns, values=values or {}))
    return [(row.expected and row.expected.tool, row.position, row.wrong, row.note) for row in table.rows]


def test_calls_are_paired_one_to_one_as_the_check_pairs_them():
    expect = Expect(calls=["search", Call("search", {"q": "a"})])
    made = ToolCall("search", {"q": "a"}), ToolCall("search", {"q": "b"})
    assert rows(expect, *made) == [("search", 2, False, ""), ("search", 1, False, "")]


def test_near_misses_missing_and_forbidden_calls_are_told_apart():
    expect = Expect(calls=[Call("track", {"id": 12}), "notify"], never_calls=["refund"])
    assert rows(expect, ToolCall("log"), ToolCall("track", {"id": 1}), ToolCall("refund")) == [
        ("track", 2, True, "id was 1, expected 12"),
        ("notify", None, True, ""),
        (None, 1, False, ""),
        (None, 3, True, "forbidden"),
    ]


@pytest.mark.parametrize(
    ("order", "steps", "misplaced"),
    [
        ("relaxed", "b a c", ["a", "b"]),
        ("strict", "a c b", ["b", "c"]),
        ("unordered", "b a c", []),
        ("relaxed", "ba c", []),
        ("relaxed", "b a b c", []),
    ],
)
def test_calls_are_marked_where_the_check_minds_their_order(order, steps, misplaced):
    selection = Selection(
        "s/a", "s", Case(id="a", input="?", expect=Expect(calls=list("abc"), order=order)), "bot", None, False, "h"
    )
    turns = [Transcript([Message("assistant", calls=list(map(ToolCall, step))) for step in steps.split()])]
    [table] = call_tables(selection, Trial("s/a", 1, Outcome("failed", 0.0), turns=turns))
    assert [(row.expected.tool, row.note) for row in table.rows if row.wrong] == [
        (tool, "out of order") for tool in misplaced
    ]


def test_the_bases_trials_are_on_the_first_page_however_many_the_change_has():
    trials = [Trial("s/a", n, Outcome("failed", 0.0), control=n > 25) for n in range(1, 29)]
    first, second = in_pages(trials)
    assert [trial.number for trial in first if trial.control] == [26, 27, 28]
    assert [trial.number for trial in second] == [21, 22, 23, 24, 25]


def test_an_empty_list_of_calls_allows_none():
    assert rows(Expect(calls=[]), ToolCall("log")) == [(None, 1, True, "not expected")]


def test_placeholders_stand_for_what_they_did_in_that_trial():
    expect = Expect(calls=[Call("track", {"id": "${order}"})])
    assert rows(expect, ToolCall("track", {"id": 7}), values={"order": 7}) == [("track", 1, False, "")]


def test_the_judges_reason_is_split_by_criterion():
    said = judge_sentences('judged by b, since a was down; not met "Is kind": Curt; rude.; met "Has a day": Tuesday.')
    assert [(one.criterion, one.met, one.text) for one in said] == [
        ("", False, "judged by b, since a was down"),
        ("Is kind", False, "Curt; rude."),
        ("Has a day", True, "Tuesday."),
    ]
