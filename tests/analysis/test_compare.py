import pytest

from proctor.analysis.compare import compare
from tests.fake_provider import FakeProvider

AGENT = "def answer(text):\n    return 'no' if text in {broken} else 'yes'\n"


def run(workspace, broken=(), first_input="0", suites=("orders",)):
    workspace.agent(AGENT.format(broken=list(broken)))
    cases = [{"id": f"c{n}", "input": str(n) if n else first_input, "expect": {"contains": ["yes"]}} for n in range(20)]
    for suite in suites:
        workspace.write(f"evals/{suite}.yaml", {"cases": cases})
    return workspace.reported("run", "--runs", 5).json["id"]


def tables(workspace, first, second):
    return workspace.reported("compare", workspace.write("a.csv", first), workspace.write("b.csv", second))


def test_two_runs_are_paired_by_case(workspace):
    first, second = run(workspace, ["1"]), run(workspace, ["2", "3", "4"])
    result = workspace.reported("compare", first, second)
    assert result.json["difference"]["mean"] == pytest.approx(-0.1)
    assert [change["case"] for change in result.json["lower"]] == ["orders/c2", "orders/c3", "orders/c4"]
    assert [change["case"] for change in result.json["higher"]] == ["orders/c1"]
    assert result.code == 0
    assert result.text == workspace.proctor("compare").text
    assert "lower on these very cases" in result.text


def test_edited_and_new_cases_are_left_out_in_plain_sight(workspace):
    first, second = run(workspace), run(workspace, ["other"], first_input="other", suites=("orders", "more"))
    result = workspace.reported("compare", first, second)
    assert result.json["cases"] == 19
    assert result.json["edited"] == ["orders/c0"]
    assert result.json["difference"]["mean"] == 0
    assert "20 cases scored only in the second" in result.text


def test_a_table_pairs_with_a_run_by_bare_id(workspace):
    table = workspace.write("other.csv", "case,score\nc0,0\nc1,1\n")
    result = compare(table, run(workspace), workspace.root)
    assert result.cases == 2
    assert result.difference.mean == 0.5


def test_tables_need_no_project_and_an_empty_score_is_no_zero(workspace):
    result = tables(workspace, "case,trial,score\na,1,1\na,2,\nb,1,0.5\n", "Score;Case\nFAIL;a\n0,25;b\ntrue;c\n")
    assert result.json["first_mean"] == 0.75
    assert result.json["second_mean"] == 0.125
    assert result.json["errored"] == 1
    assert result.json["only_second"] == ["c"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("case,trial,score\na,1,4\n", "b.csv:2  The score is 4"),
        ("case,trial,score\na,1,nan\n", "cannot be read as a number"),
        ("case,trial,score\na,1,1\na,1,0\n", "is in row 2 too"),
        ("case,trial,score\n,1,1\n", "has no case"),
        ("case,trial,reward\na,1,1\n", 'no column "score"'),
        ("case,trial,score\nz,1,1\n", "No case is scored in both"),
        ("case,trial,score\n", "no scores"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(workspace, second, message):
    result = tables(workspace, "case,trial,score\na,1,1\n", second)
    assert result.code == 2
    assert message in result.text


def test_the_judge_cannot_compare_tables(workspace):
    result = workspace.proctor("compare", "a.csv", "b.csv", "--judge")
    assert result.code == 2
    assert "holds only scores" in result.text


@pytest.mark.parametrize(("verdict", "code"), [('{"reason": "It is first.", "better": "A"}', 0), ("No idea.", 3)])
def test_the_judges_preference_joins_the_scores_and_its_failure_is_an_error(workspace, verdict, code):
    run(workspace)
    run(workspace, ["1"])
    with FakeProvider(verdict) as fake:
        roles = '\n[roles]\njudge = "local:judge"\n'
        workspace.write("proctor.toml", workspace.read("proctor.toml") + fake.toml("local") + roles)
        result = workspace.reported("compare", "--judge")
    assert result.code == code
    assert result.json["difference"]["mean"] == pytest.approx(-0.05)
    assert (result.json["pairwise"]["error"] is None) == (code == 0)


def test_held_out_cases_count_in_the_figures_but_are_not_named(workspace):
    cases = [{"id": f"c{n}", "input": str(n), "expect": {"contains": ["yes"]}} for n in range(20)]
    workspace.write("evals/orders.yaml", {"held_out": 0.5, "cases": cases})
    for broken in ([], [case["input"] for case in cases]):
        workspace.agent(AGENT.format(broken=broken))
        ran = workspace.reported("run").cases
    shown = {case["key"] for case in ran.values() if not case.get("held_out")}
    result = workspace.reported("compare").json
    assert 0 < len(shown) < result["cases"] == 20
    assert {change["case"] for change in result["lower"]} == shown


def test_the_cases_that_moved_most_come_with_both_replies(workspace):
    run(workspace, ["1"]), run(workspace, ["2", "3", "4", "5"])
    result = workspace.reported("compare")
    assert [bool(change["second_reply"]) for change in result.json["lower"]] == [True, True, True, False]
    assert 'trials\n    first   yes\n    second  no\n            [contains: lacks "yes" in "no"]\n' in result.text
    assert result.json["higher"][0]["first_reply"]["text"] == "no"


def test_long_replies_are_shown_from_where_they_differ_and_stay_text(workspace):
    workspace.write("evals/a.yaml", [{"id": "a", "input": "Hi", "expect": {"contains": ["Tuesday"]}}])
    for end in ("on Tuesday", "some day\\n::error::x \\x1b[2J"):
        workspace.agent(f"def answer(text): return 'Hello. ' * 100 + '{end}'")
        workspace.proctor("run")
    text = workspace.proctor("compare").text
    assert "Hello. on Tuesday" in text
    assert "Hello. some day ::error::x \\x1b[2J" in text


def test_a_case_that_was_held_out_since_shows_no_reply(workspace):
    run(workspace), run(workspace, [str(n) for n in range(20)])
    workspace.replace("evals/orders.yaml", '"cases"', '"held_out": 0.9, "cases"')
    held_out = {case["key"] for case in workspace.reported("list").json["suites"][0]["cases"] if case["held_out"]}
    shown = {change["case"] for change in workspace.reported("compare").json["lower"] if change["first_reply"]}
    assert shown
    assert shown.isdisjoint(held_out)
