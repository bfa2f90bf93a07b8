"""Evidence is given only where chance would not give it."""

import random
from datetime import UTC, datetime
from itertools import combinations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.contrast.edits import as_lines, diff_lines, edits
from proctor.contrast.groups import contrast_of, contrasts_of, for_a_report
from proctor.contrast.habits import habits
from proctor.contrast.pair import marked
from proctor.contrast.sides import CaseSides
from proctor.models.answers.kept import Moment
from proctor.models.formats import format_of
from proctor.results.trial import Outcome, SeenRequest, Told, Trial
from proctor.stats.exact import fisher_lower_tail, stratified_lower_tail
from proctor.traffic.conversation import Conversations
from proctor.traffic.notes import RequestNotes
from proctor.transcripts.transcript import Message, ToolCall, Transcript

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


def trial(*tools, system="Be brief.", result="fine", args=None, at=NOON, then=()):
    """It calls the tools one after another. `then` is what its model is told after the first of them."""
    calls = [ToolCall(tool, args or {}, result) for tool in tools]
    moment = Moment(at, at, at, 0)
    requests = [SeenRequest(moment, calls=calls[step : step + 1]) for step in range(len(calls) + 1)]
    requests[0].told = [Told("system", "", system)]
    if then:
        requests[1].told = [Told("system", "", then)]
    turn = Transcript([Message("assistant", calls=[call]) for call in calls])
    return Trial("s/a", 1, Outcome("passed", 1.0, tools=tuple(dict.fromkeys(tools))), turns=[turn], requests=requests)


def contrast(base, change):
    return contrast_of("regressed", [CaseSides("s/a", base, change)])


def test_sides_that_differ_only_by_chance_seldom_give_any_evidence():
    draw = random.Random(1)

    def noisy():
        tools = draw.choices("abcd", k=draw.randint(0, 3))
        system = "Examples: " + " ".join(draw.sample("pqrstu", 2))
        return trial(*tools, system=system, result=draw.choice(["yes", "no"]), args={"n": draw.randint(1, 2)})

    sizes = [(draw.randint(1, 6), draw.randint(1, 9)) for _ in range(400)]
    found = [contrast([noisy() for _ in range(n)], [noisy() for _ in range(m)]) for n, m in sizes]
    assert sum(bool(one.habits or one.diffs) for one in found) <= 0.05 * len(found)


def test_a_single_pair_is_too_few():
    found = contrast([trial("a", result="yes")], [trial("a", result="no")])
    assert (found.told, found.diffs) == ("unclear", [])


def test_single_pairs_that_differ_each_in_their_own_way_do_not_add_up():
    cases = [CaseSides(f"s/{n}", [trial("a", result=n)], [trial("a", result=n + 100)]) for n in range(20)]
    assert contrast_of("regressed", cases).told == "unclear"


def test_the_next_minute_is_no_difference_and_another_time_zone_is():
    base = [trial(system="It is 12:00.")] * 4
    assert not contrast(base, [trial(system="It is 12:01.", at=NOON + 60)] * 4).diffs
    assert contrast(base, [trial(system="It is 13:01.", at=NOON + 60)] * 4).diffs


def test_an_id_that_each_side_draws_once_is_not_given_as_a_difference():
    ids = "5b1f0c7e-3a52-4c0e-9d57-0e1f2a3b4c5d", "0d9e8f7a-6b5c-4d3e-8f21-a0b1c2d3e4f5"
    assert contrast(*([trial(system=f"Session {id}")] * 6 for id in ids)).told == "unclear"


def test_what_follows_from_another_call_is_not_what_the_model_was_told_differently():
    found = contrast([trial("track", "tell")] * 6, [trial("transfer", "tell", then="You answer FAQs.")] * 9)
    assert (found.told, found.diffs) == ("alike", [])
    assert [(habit.action, str(habit.base), str(habit.change)) for habit in found.habits] == [
        ("call track first", "6 of 6", "0 of 9"),
        ("call transfer first", "0 of 6", "9 of 9"),
    ]


def test_a_trial_that_stops_after_its_first_call_still_made_it_first():
    found = contrast([trial("transfer", "look_up")] * 6, [trial("transfer")] * 7)
    assert [(habit.action, str(habit.base), str(habit.change)) for habit in found.habits] == [
        ("call look_up", "6 of 6", "0 of 7")
    ]


def test_an_edit_to_the_first_prompt_does_not_hide_one_to_the_prompt_after_a_handoff():
    base = [trial("transfer", "look_up", system="Be helpful.", then="Look it up.")] * 6
    [diff] = contrast(base, [trial("transfer", system="Be friendly.", then="Guess.")] * 7).diffs
    assert diff.lines == ["- Look it up.", "+ Guess.", "- Be helpful.", "+ Be friendly."]


def test_a_prompt_after_a_handoff_is_compared_wherever_a_guardrails_request_fell():
    def guarded(place, prompt):
        made = trial("transfer", then=prompt)
        made.requests.insert(place, SeenRequest(made.requests[0].at, [Told("system", "", "Is it safe?")]))
        return made

    base = [guarded(place, "Look it up.") for place in (0, 0, 0, 0, 0, 1)]
    [diff] = contrast(base, [guarded(place, "Guess.") for place in (0, 1, 1, 1, 1, 1)]).diffs
    assert diff.lines == ["- Look it up.", "+ Guess."]


def test_an_argument_or_an_order_can_set_the_sides_apart():
    found = contrast([trial("find", args={"limit": 5})] * 5, [trial("find", args={"limit": 1})] * 5)
    assert [habit.action for habit in found.habits] == ["call find with limit 5", "call find with limit 1"]
    found = contrast([trial("a", "ask", "pay")] * 5, [trial("a", "pay", "ask")] * 5)
    assert [habit.action for habit in found.habits] == ["call ask before pay", "call pay before ask"]


def test_sides_that_have_their_trials_in_different_cases_show_no_habit():
    one, other = CaseSides("s/a", [trial("a")] * 20, [trial("a")]), CaseSides("s/b", [trial("b")], [trial("b")] * 20)
    assert habits([one, other]) == []


def test_a_flaky_case_is_grouped_by_the_failure_that_it_shares():
    def failing(*ways):
        trials = [trial() for _ in ways]
        for one, checks in zip(trials, ways, strict=True):
            one.outcome = Outcome("failed", 0.0, failed_checks=checks)
        return trials

    shared, slip = ("contains",), ("calls", "contains")
    change = {"a": failing(slip, slip, shared), "b": failing(shared), "c": failing(*[slip] * 9, shared)}
    outcomes = {key: [one.outcome for one in trials] for key, trials in change.items()}
    groups = contrasts_of("regressed", outcomes, lambda key: CaseSides(key, [trial()], change[key]))
    assert [(group.cases, group.failed_checks) for group in groups] == [(["a", "b"], shared), (["c"], slip)]


def test_a_report_quotes_a_few_short_lines_of_a_long_diff():
    old, new = ("\n".join(f"{'word ' * 100}{word} {n}{' more' * 100}" for n in range(50)) for word in ("old", "new"))
    [diff] = for_a_report(contrast([trial(system=old)] * 3, [trial(system=new)] * 4), may_quote=True).diffs
    assert (len(diff.lines), diff.more) == (12, 88)
    assert max(map(len, diff.lines)) <= 110
    assert diff.lines[1].startswith("+ ...") and " new 0 " in diff.lines[1]


TEXTS = st.lists(st.sampled_from(["a", "b c", " ", "\n", "\r", "{", "12:30", "é"]), max_size=12).map("".join)


@given(TEXTS, TEXTS)
def test_edits_turn_one_text_into_the_other(old, new):
    old, new = as_lines(old), as_lines(new)
    rebuilt = old
    for edit in reversed(edits(old, new)):
        rebuilt = rebuilt[: edit.start] + new[edit.new_start : edit.new_end] + rebuilt[edit.end :]
    assert rebuilt == new
    assert bool(diff_lines(old, new, edits(old, new))) == (old != new)
    assert "".join(piece for piece, _ in marked(old, new)) == old


def test_the_stratified_test_agrees_with_counting_every_split():
    assert stratified_lower_tail([(1, 5, 4, 6)]) == pytest.approx(fisher_lower_tail(1, 5, 4, 6))
    sums = [sum(a) + sum(b) for a in combinations([1, 1, 0, 0, 0], 2) for b in combinations([1, 1, 1, 0], 2)]
    assert stratified_lower_tail([(0, 2, 2, 3), (1, 2, 2, 2)]) == pytest.approx(sum(n <= 1 for n in sums) / len(sums))


TOOL = {"name": "find", "description": "Find it."}
ASKED = {"role": "user", "content": "Hi"}
REQUESTS = {
    "/v1/chat/completions": {
        "messages": [{"role": "system", "content": "Be brief."}, ASKED],
        "tools": [{"type": "function", "function": TOOL}],
    },
    "/v1/responses": {"instructions": "Be brief.", "input": "Hi", "tools": [TOOL]},
    "/v1/messages": {"system": [{"type": "text", "text": "Be brief."}], "messages": [ASKED], "tools": [TOOL]},
    "/v1beta/models/m:generateContent": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
        "tools": [{"functionDeclarations": [TOOL]}],
    },
    "/model/m/converse": {
        "system": [{"text": "Be brief."}],
        "messages": [{"role": "user", "content": [{"text": "Hi"}]}],
        "toolConfig": {"tools": [{"toolSpec": TOOL}]},
    },
}


@pytest.mark.parametrize("path", REQUESTS)
def test_every_protocol_is_noted_alike_and_nothing_twice(path):
    body = REQUESTS[path] | {"model": "m", "max_tokens": 9}
    notes, turn, asked = RequestNotes(), Conversations(), format_of(path).read_request(path, body)
    for _ in range(2):
        notes.add(asked, msgspec.json.encode(body), turn.begin(asked), turn)
    first, second = notes.requests()
    assert {(told.where, told.name): told.text for told in first.told} == {
        ("model", ""): "m",
        ("system", ""): "Be brief.",
        ("tool", "find"): '{"description":"Find it."}',
        ("setting", "max_tokens"): "9",
        ("message", ""): "Hi",
    }
    assert second.told == []
