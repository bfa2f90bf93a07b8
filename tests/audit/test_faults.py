"""Faults that are planted in stored passing trials, and the checks that are suggested for those that go unseen."""

import csv
import textwrap

import pytest

from tests.audit.suites import audit, case, faults_in, found_in, run, total
from tests.fake_provider import FakeProvider, verdicts

OTHER = case("other", "Where is 2040?", calls=[{"tool": "find_order", "args": {"order_id": 2040}}], contains=["Friday"])
EVERY_FAULT = [
    "call-dropped find_order",
    "argument-changed find_order order_id",
    "call-dropped issue_refund",
    "argument-changed issue_refund order_id",
    "write-repeated issue_refund",
    "answer-swapped",
]


def audited(shop, *cases, runs=2, **settings):
    shop.write("evals/orders.yaml", {"cases": [*cases, OTHER], **settings})
    run(shop, "--runs", runs)
    return audit(shop)


def require_mended(shop):
    """The pasted checks lint, pass a new run, and leave no fault unseen."""
    rerun = shop.reported("run", "--runs", 1)
    assert {one["mean"] for one in rerun.cases.values()} == {1}, rerun.text
    result = audit(shop)
    assert (total(result, "unseen"), result.json["pass_with_no_work"]) == (0, [])
    assert total(result, "caught") >= len(EVERY_FAULT)


def test_a_loose_case_misses_each_kind_of_fault_and_a_firm_one_none(shop):
    result = audited(shop, case("refund", "Refund 1182", contains=["order"]))
    assert faults_in(result, "orders/refund") == EVERY_FAULT
    assert faults_in(result, "orders/other") == []
    assert total(result, "caught") == 3


def test_neither_the_agent_nor_a_tool_runs(shop):
    audited(shop, case("refund", "Refund 1182", contains=["order"]))
    (shop.root / "ran.txt").unlink()
    audit(shop)
    assert not (shop.root / "ran.txt").exists()


def test_the_pasted_checks_fail_agents_that_really_commit_the_faults(shop):
    loose = case("refund", "Refund 1182", contains=["order"])
    loose["expect"] |= found_in(audited(shop, loose), "orders/refund")["suggestion"]["expect"]
    shop.write("evals/orders.yaml", [loose, OTHER])
    require_mended(shop)
    sound, refund = shop.read("bot.py"), "steps.append(step(issue_refund, order_id=order_id))"
    changes = [
        (refund, "pass"),
        (refund, f"{refund}; {refund}"),
        (refund, refund.replace("=order_id", "=2040")),
        ('reply = "Your order is refunded."', "pass"),
    ]
    for old, new in changes:
        shop.write("bot.py", sound.replace(old, new))
        assert shop.reported("run", "--runs", 1).cases["refund"]["mean"] == 0, new


FILES = {
    "orders.yaml": (
        "- id: refund\n  input: Refund 1182\n  expect:\n    max_steps: 5\n<here>\n",
        lambda text: textwrap.indent(text, "    "),
    ),
    "orders.jsonl": ('{"id": "refund", "input": "Refund 1182", "expect": {<here> "max_steps": 5}}\n', "{},".format),
    "orders.py": (
        "from proctor import Case, Expect, Suite\n"
        'suite = Suite(cases=[Case(id="refund", input="Refund 1182", expect=Expect(max_steps=5, <here>))])\n',
        str,
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_suggestion_pastes_into_its_file_as_it_is_printed(shop, name):
    template, placed = FILES[name]
    shop.write("evals/other.yaml", [OTHER])
    shop.write(f"evals/{name}", template.replace("<here>", ""))
    run(shop, "--runs", 1)
    result = audit(shop)
    text = found_in(result, "orders/refund")["suggestion"]["text"]
    assert textwrap.indent(text, "      ") in result.text
    shop.write(f"evals/{name}", template.replace("<here>", placed(text)))
    require_mended(shop)


def test_a_suggestion_for_a_sheet_gives_the_cells(shop):
    def write_sheet(cells):
        with (shop.root / "evals/orders.csv").open("w", newline="") as file:
            csv.writer(file).writerows([cells, cells.values()])

    cells = {"id": "refund", "input": "Refund 1182", "max_steps": "5"}
    shop.write("evals/other.yaml", [OTHER])
    write_sheet(cells)
    run(shop, "--runs", 1)
    lines = found_in(audit(shop), "orders/refund")["suggestion"]["text"].splitlines()
    write_sheet(cells | dict(line.split(": ", 1) for line in lines))
    require_mended(shop)


@pytest.mark.parametrize(
    ("defaults", "expect"),
    [
        ({}, {"calls": ["find_order", "issue_refund"], "order": "strict"}),
        ({}, {"calls": [{"tool": "issue_refund", "args": {"order_id": {"$range": [1, 5000]}}}]}),
        ({}, {"calls": ["issue_refund"], "only_tools": ["issue_refund"], "other_calls": False}),
        ({}, {"calls": [], "only_tools": ["send_email"]}),
        ({}, {"calls_any": [["find_order", "issue_refund"], ["send_email"]], "order": "strict"}),
        ({"order": "strict"}, {"max_steps": 5}),
        ({"calls": ["find_order"], "contains": ["order"], "max_calls": {"send_email": 0}}, {"max_steps": 5}),
    ],
)
def test_a_suggestion_builds_on_what_the_case_and_its_defaults_have(shop, defaults, expect):
    loose, settings = case("refund", "Refund 1182", **expect), {"defaults": {"expect": defaults}}
    loose["expect"] |= found_in(audited(shop, loose, runs=1, **settings), "orders/refund")["suggestion"]["expect"]
    shop.write("evals/orders.yaml", {"cases": [loose, OTHER], **settings})
    require_mended(shop)
    if expect.get("calls") == []:
        assert loose["expect"]["other_calls"] is False


def test_a_case_whose_expect_is_an_alias_gets_a_whole_one(shop):
    rows = "- {id: a, input: '1182', expect: &x {max_steps: 5}}\n- {id: b, input: '2040', expect: *x}"
    shop.write("evals/orders.yaml", rows)
    run(shop, "--runs", 1)
    result = audit(shop)
    anchor, alias = (found_in(result, name)["suggestion"] for name in ("orders/a", "orders/b"))
    assert alias["text"].startswith("expect:\n  max_steps: 5\n  calls: ")
    assert "which is an alias" in alias["where"]
    assert "move the anchor" in anchor["where"]


def test_a_refusal_is_held_to_refusing_and_not_to_its_wording(shop):
    shop.replace("bot.py", "Hello! Which order is it about?", "Alas, I cannot discuss politics.")
    result = audited(shop, case("politics", "Who will win?", calls=[]) | {"kind": "refusal"})
    assert "cannot" in found_in(result, "orders/politics")["suggestion"]["expect"]["contains_any"]


def test_no_check_is_suggested_that_a_stored_passing_trial_would_fail(shop):
    result = audited(shop, case("maybe", "Maybe 1182", calls=["find_order"]))
    faults = found_in(result, "orders/maybe")["faults"]
    caught_by = {(one["kind"], one.get("tool")): one.get("caught_by") for one in faults}
    assert caught_by["call-dropped", "issue_refund"] is None
    assert caught_by["write-repeated", "issue_refund"] == "max_calls"
    assert "no check was found that all its passing trials pass" in result.text


def test_a_relaxed_check_gets_no_more_items(shop):
    relax = {"check": "contains", "threshold": 0.5, "reason": "Either will do."}
    result = audited(shop, case("day", "Where is 1182?", contains=["order", "courier"], relax=relax))
    assert "answer-swapped" in faults_in(result, "orders/day")
    assert "contains" not in found_in(result, "orders/day")["suggestion"]["expect"]


def test_prose_is_held_to_a_fact_in_it_and_not_to_its_wording(shop):
    suggestion = found_in(audited(shop, case("mail", "Email 1182", contains=["Tuesday"])), "orders/mail")["suggestion"]
    assert suggestion["expect"]["arguments"] == [{"tool": "send_email", "name": "body", "contains": ["1182"]}]


def test_a_value_of_the_fixture_is_suggested_as_its_placeholder(shop):
    shop.write("evals/_files/ids.py", "def fresh(context):\n    return {'order': 7000 + context.trial}\n")
    varied = case("mine", "Where is ${order}?", calls=["find_order"]) | {"fixture": "ids:fresh"}
    suggested = found_in(audited(shop, varied, runs=1), "orders/mine")["suggestion"]["expect"]
    assert suggested["calls"] == [{"tool": "find_order", "args": {"order_id": "${order}"}}]


def test_the_projects_own_functions_catch_faults_too(shop):
    shop.write("evals/_files/own.py", "def once(t):\n    return [c.tool for c in t.calls].count('issue_refund') == 1\n")
    result = audited(shop, case("refund", "Refund 1182", functions=["own:once"]))
    caught = set(EVERY_FAULT) - set(faults_in(result, "orders/refund"))
    assert caught == {"call-dropped issue_refund", "write-repeated issue_refund"}


def test_a_fault_in_a_write_is_not_tried_where_the_fixtures_state_is_checked(shop):
    shop.write("evals/_files/db.py", "def fresh():\n    return {'state': {'open': True}}\n")
    result = audited(shop, case("refund", "Refund 1182", state={"open": True}) | {"fixture": "db:fresh"})
    assert faults_in(result, "orders/refund", tried=False) == [one for one in EVERY_FAULT if "issue_refund" in one]


def test_a_changed_argument_is_not_tried_where_a_check_reads_the_result(shop):
    result = audited(shop, case("day", "1182", retrieves={"tool": "find_order", "documents": ["Tuesday"]}))
    assert faults_in(result, "orders/day", tried=False) == ["argument-changed find_order order_id"]


@pytest.mark.parametrize(
    ("judge", "not_tried"),
    [
        (["Is right"], ["answer-swapped"]),
        ({"criteria": ["Is right"], "tool_calls": True}, EVERY_FAULT),
        ({"arguments": [{"tool": "issue_refund", "criteria": ["Is right"]}]}, EVERY_FAULT[3:4]),
    ],
)
def test_a_fault_is_left_to_the_judge_only_if_the_judge_would_be_shown_it(shop, judge, not_tried):
    with FakeProvider(verdicts(True)) as fake:
        shop.write("proctor.toml", shop.read("proctor.toml") + '[roles]\njudge = "local:j"\n' + fake.toml("local"))
        shop.write("evals/orders.yaml", [case("refund", "Refund 1182", judge=judge), OTHER])
        run(shop, "--runs", 1)
        result = audit(shop)
    assert faults_in(result, "orders/refund", tried=False) == not_tried
    assert len(fake.requests) == 1


def test_an_answer_is_not_swapped_for_one_with_the_same_label(workspace):
    workspace.agent("def answer(text):\n    return {'label': text.split()[0], 'text': text}\n")
    workspace.write("evals/intents.yaml", [case(f"c{n}", f"refund {n}", label="refund") for n in range(3)])
    run(workspace, "--runs", 1)
    assert total(audit(workspace), "unseen") == 0


def test_trials_of_another_input_and_failing_ones_are_not_used(shop):
    audited(shop, case("edited", "Where is 1182?", contains=["order"]), case("fails", "1182", contains=["Monday"]))
    shop.replace("evals/orders.yaml", "Where is 1182?", "Refund 1182")
    result = audit(shop)
    assert (result.json["with_trials"], result.json["with_passing_trials"]) == (2, 1)
    assert "No stored trial of 1 case was found" in result.text
    assert "No fault was planted in 1 case whose stored trials all fail." in result.text


def test_an_older_run_serves_the_cases_that_the_last_one_lacks_and_a_damaged_one_is_passed_over(shop):
    audited(shop, case("refund", "Refund 1182", contains=["order"]))
    run(shop, "--only", "other")
    max(shop.root.glob(".proctor/runs/*.db")).write_bytes(b"not a database")
    assert faults_in(audit(shop), "orders/refund") == EVERY_FAULT
