"""Checks that leave the agent a choice: of sequences, of leaving a key out, and of how it writes a text."""

import pytest

from proctor import Call, ToolCall, Transcript
from proctor.checks.matchers import difference, matcher_faults
from tests.checks.test_tools import called, score

EITHER = [["find"], ["search", Call("open", {"id": 7})]]


@pytest.mark.parametrize(
    ("steps", "value"),
    [(["find"], 1), (["search", ToolCall("open", {"id": 7})], 1), (["search", "open"], 0.5), (["other"], 0), ([], 0)],
)
def test_one_of_the_sequences_is_enough(steps, value):
    assert score(called(*steps), calls_any=EITHER).value == value


def test_halves_of_two_sequences_do_not_make_one():
    assert score(called("a", "d"), calls_any=[["a", "b"], ["c", "d"]]).value == 0.5


def test_the_reason_is_about_the_closest_sequence():
    reason = score(called(ToolCall("open", {"id": 8})), calls_any=EITHER).reason
    assert reason == "no sequence fits; against number 2, the closest: never called search; open: id was 8, expected 7"


def test_the_options_of_calls_hold_for_each_sequence():
    assert score(called("find", "other"), calls_any=EITHER, order="strict").value == 0.5


def test_an_empty_sequence_allows_no_call():
    assert score(called(), calls_any=[["find"], []]).value == 1
    assert score(called("refund"), calls_any=[["find"], []]).value == 0


@pytest.mark.parametrize(
    ("expected", "fitting", "others"),
    [
        ({"$optional": False}, [{}, {"a": False}], [{"a": True}, {"a": None}, {"a": 0}]),
        ({"$absent": True}, [{}], [{"a": None}, {"a": ""}]),
        ({"$one_of": [{"$absent": True}, None]}, [{}, {"a": None}], [{"a": 1}]),
        ({"$phrase": {"$optional": "x"}}, [{}, {"a": "X"}], [{"a": "y"}]),
        ({"$not": 5}, [{"a": 4}], [{}, {"a": 5}]),
        ({"$phrase": "it's new york"}, [{"a": " It\u2019s  NEW\u00a0York"}], [{"a": "it's new york city"}, {}]),
        ({"$phrase": "new york"}, [{"a": "new\u200byork"}, {"a": "new yo\u200brk"}], [{"a": "newyork"}]),
        (
            {"$phrase": ["1", {"b": "x"}]},
            [{"a": ["1", {"b": "X"}]}],
            [{"a": [1, {"b": "x"}]}, {"a": ["1", {"B": "x"}]}],
        ),
        ({"$phrase": {"$not": "paris"}}, [{"a": "Rome"}], [{"a": "PARIS"}]),
        ({"$phrase": {"$contains": "paris"}}, [{"a": ["Rome", "PARIS"]}], [{"a": ["Rome"]}]),
    ],
)
def test_matchers_of_a_key(expected, fitting, others):
    assert [value for value in fitting + others if difference({"a": expected}, value) is None] == fitting


@pytest.mark.parametrize("inner", [{"$one_of": [{"b": 1}]}, {"$optional": {"b": 1}}, {"$phrase": {"b": 1}}])
def test_exact_holds_inside_a_choice(inner):
    assert difference({"a": inner}, {"a": {"b": 1}}, exact=True) is None
    assert difference({"a": inner}, {"a": {"b": 1, "c": 2}}) is None
    assert difference({"a": inner}, {"a": {"b": 1, "c": 2}}, exact=True)


def test_text_around_all_the_arguments_still_names_the_one_that_differs():
    assert difference({"$phrase": {"a": "x", "b": "y"}}, {"a": "X", "b": "z"}) == 'b was "z", expected "y"'


def test_a_call_can_be_forbidden_for_what_it_leaves_out():
    unconfirmed = [Call("delete", {"confirm": {"$absent": True}})]
    assert score(called("delete"), never_calls=unconfirmed).value == 0
    assert score(called(ToolCall("delete", {"confirm": True})), never_calls=unconfirmed).value == 1


def test_a_field_may_be_optional():
    assert score(Transcript(output={}), fields={"note": {"$optional": "a"}}).value == 1
    assert score(Transcript(output={"note": "b"}), fields={"note": {"$optional": "a"}}).value == 0


@pytest.mark.parametrize(
    "expected", [{"$optional": 1}, {"a": [{"$absent": True}]}, {"a": {"$absent": False}}, {"a": {"$phrase": 5}}]
)
def test_a_matcher_that_cannot_mean_what_it_says_is_a_fault(expected):
    assert len(list(matcher_faults(expected))) == 1
