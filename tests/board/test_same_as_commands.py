"""The pages say what the commands said, for real runs against the loopback provider."""

import re
import signal
from dataclasses import replace

import pytest

from proctor.board.addresses import compare_page, run_page, suite_page
from proctor.results.run import Comparison
from proctor.store.runs import RunStore
from tests.board.endings import answers_well, stalled_run, write_suite
from tests.board.exporting import exported, page_text
from tests.board.records import case, catalog_of, run, suite
from tests.fake_provider import Fail, Say

ROUTES = ["--route", "local:good", "--route", "local:weak", "--route", "local:last", "--runs", 1]


def rows_of(page):
    return [page_text(row, "tr") for row in re.findall(r"<tr[ >].*?</tr>", page, re.DOTALL)]


def swept_rows(workspace):
    return [row.partition(" ")[2] for row in rows_of(exported(workspace)["models.html"]) if "local:" in row]


def printed_rows(result):
    return [" ".join(line.split()) for line in result.text.splitlines() if line.startswith("  local:")]


def start_alike(rows, printed):
    return len(rows) == len(printed) and all(map(str.startswith, rows, printed))


@pytest.mark.parametrize("broken", ["weak", "last"])
@pytest.mark.parametrize("fault", [Fail(503), Say("wrong")], ids=["down", "failing every hard check"])
def test_a_sweep_with_a_broken_route_has_the_rows_of_the_command(workspace, fake, broken, fault):
    workspace.proctor("sweep", *ROUTES)
    fake.answer = lambda request: fault if request.model == broken else answers_well(request)
    printed = printed_rows(workspace.proctor("sweep", *ROUTES))
    rows = swept_rows(workspace)
    assert len(printed) == 3
    assert start_alike(rows, printed), rows
    assert rows[-1].startswith(f"local:{broken} ")


def test_an_incomplete_route_has_the_reason_that_the_command_gives(workspace, fake):
    """The route also fails a case, which is its run's headline."""
    fake.answer = lambda request: Say("wrong") if "input0x" in request.last else Fail(503)
    printed = workspace.proctor("sweep", "--route", "local:weak", "--runs", 1).text
    reason = re.search(r"ERROR  (local:weak: .*HTTP 503.*)", printed)[1]
    assert reason in page_text(exported(workspace, "--transcripts")["models.html"], "main")
    assert "local:weak: Too many of its trials errored." in exported(workspace)["models.html"]


def test_a_sweep_that_is_killed_is_incomplete_until_it_is_resumed(workspace, fake):
    with stalled_run(workspace, fake, 8, "sweep", *ROUTES):
        pass
    files = exported(workspace)
    assert "did not end" in page_text(files["index.html"], "main")
    assert "it has not run local:weak, local:last" in files["models.html"]
    printed = printed_rows(workspace.finish("sweep", "--resume"))
    assert len(printed) == 3
    assert start_alike(swept_rows(workspace), printed)


def test_a_route_that_is_swept_later_is_told_from_the_earlier_ones(workspace, fake):
    workspace.proctor("sweep", *ROUTES)
    workspace.proctor("sweep", "--route", "local:weak", "--runs", 1)
    rows = [(row.split()[0], "earlier sweep" in row) for row in swept_rows(workspace)]
    assert rows == [("local:weak", False), ("local:good", True), ("local:last", True)]


def test_a_sweep_of_one_case_does_not_take_the_place_of_a_whole_one(workspace, fake):
    whole = printed_rows(workspace.proctor("sweep", *ROUTES))
    narrow = printed_rows(workspace.proctor("sweep", "--route", "local:weak", "--only", "id0x"))
    assert start_alike(swept_rows(workspace), narrow + whole)
    assert "1 chosen case" in exported(workspace)["models.html"]


def test_a_sweep_that_the_budget_stops_is_incomplete_until_it_is_resumed(workspace, fake):
    # The second route gets through every case once, and so has a score and no error.
    workspace.write("proctor.toml", workspace.read("proctor.toml") + "[budget]\ncalls = 31\n")
    printed = printed_rows(workspace.proctor("sweep", *ROUTES[:-1], 2, "--concurrency", 1))
    assert printed[1].endswith(" 7/7, incomplete")
    assert start_alike(swept_rows(workspace), printed)
    assert "it has not run local:last" in exported(workspace)["models.html"]
    workspace.replace("proctor.toml", "calls = 31", "calls = 1000")
    printed = printed_rows(workspace.proctor("sweep", "--resume"))
    assert len(printed) == 3
    assert start_alike(swept_rows(workspace), printed)
    assert not re.search("incomplete|earlier sweep", exported(workspace)["models.html"])


def test_a_red_gate_that_was_not_recorded_heads_the_overview_and_the_grid(workspace, fake):
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.replace("bot.py", "BROKEN = False", "BROKEN = True")
    gate = workspace.proctor("gate")
    files = exported(workspace)
    assert gate.text.startswith(f"FAIL  {page_text(files['index.html'], 'h1')}")
    assert "orders is failing" in files["index.html"]
    assert "proctor why" in files["index.html"]
    assert "6 newly broken" in files[suite_page("orders")]


def test_an_old_run_that_is_rescored_stays_behind_the_newest_commit(workspace, fake):
    workspace.replace("bot.py", "BROKEN = False", "BROKEN = True")
    workspace.commit()
    old = workspace.reported("run", "--record", "--runs", 1).json["id"]
    workspace.replace("bot.py", "BROKEN = True", "BROKEN = False")
    newest = workspace.commit()
    workspace.proctor("run", "--record", "--runs", 1)
    assert workspace.proctor("rescore", old, "--record").code == 1
    files = exported(workspace)
    assert page_text(files["index.html"], "h1") == "6 cases passed"
    assert "The suite passes; orders got better" in files["index.html"]
    assert newest[:7] in next(row for row in rows_of(files[suite_page("orders")]) if "±" in row)


def test_an_agent_that_is_renamed_with_its_prompt_edited_has_the_diff(workspace, fake):
    workspace.write("prompt.md", "Be kind.\n")
    workspace.replace("proctor.toml", "[agents.bot]\n", '[agents.bot]\nprompt = "prompt.md"\n')
    first = workspace.reported("run", "--runs", 1).json["id"]
    workspace.write("prompt.md", "Be brief.\n")
    workspace.replace("proctor.toml", "[agents.bot]", "[agents.helper]")
    second = workspace.reported("run", "--runs", 1).json["id"]
    assert "- Be kind. + Be brief." in page_text(exported(workspace)[compare_page(first, second)], "main")


def test_a_gates_untouched_cases_and_its_cost_beside_the_baseline_are_shown(workspace, fake):
    write_suite(workspace, 3)
    workspace.proctor("run", "--record")
    workspace.commit()
    gate = workspace.reported("gate", "--verbose")
    untouched = re.search(r"3 of 3 cases are untouched.*", gate.text)[0]
    cost = re.search(r"the agent, for one trial.*\(baseline .*", gate.text)[0]
    files = exported(workspace)
    for page in ("index.html", run_page(gate.json["id"])):
        assert untouched in page_text(files[page], "main")
        assert cost in page_text(files[page], "main")
    assert files[run_page(gate.json["id"])].count('["untouched"]') == 3


def test_a_comparison_with_a_gate_calls_regressed_what_the_gate_does(workspace):
    before = run(0, suite(*(case("11110", name) for name in ("soft", "late", "unlucky"))))
    cases = [
        case("10", "soft", runs=7, passes=2, status="regressed"),
        case("11110", "late", runs=20, passes=6, status="regressed"),
        case("0", "unlucky", runs=6, passes=5, status="flaky"),
    ]
    gate = run(1, suite(*cases), command="gate", verdict="fail", comparison=Comparison())
    catalog_of(workspace, before, gate)
    regressed, lower = page_text(exported(workspace)[compare_page(before.id, gate.id)], "main").split(" Lower ")
    assert "Regressed 2 cases" in regressed
    assert "orders/soft 0.80 → 0.50 4/5 → 1/2 −0.30 regressed 2/7 with reruns" in regressed
    assert "orders/unlucky 0.80 → 0.00 4/5 → 0/1 −0.80 flaky 5/6 with reruns" in lower
    assert "0 cases scored the same" in lower


def test_a_rise_in_spending_is_not_put_on_a_suite_that_spends_as_before(workspace, fake):
    workspace.write("evals/greet.json", {"cases": [{"id": "hi", "input": "Hi", "expect": {"contains": ["right"]}}]})
    workspace.proctor("run", "--record")
    workspace.commit()
    fake.answer = lambda request: (
        replace(answers_well(request), tokens=(900, 5)) if request.last.startswith("input") else answers_well(request)
    )
    assert "Spending rose" in workspace.proctor("gate", "--fresh").text
    overview = exported(workspace)["index.html"]
    assert page_text(overview, "h2") == "orders has a warning"
    assert re.findall(r'"sign warn">Spent in (\w+)', overview) == ["orders"]


def test_a_case_that_stops_passing_has_regressed_though_its_score_was_low(workspace):
    before, after = case("11111", soft=(0.5,) * 5), case("00000")
    first, second = run(0, suite(before)), run(1, suite(after))
    catalog_of(workspace, first, second)
    assert "Regressed 1 case" in page_text(exported(workspace)[compare_page(first.id, second.id)], "main")


def test_resuming_is_offered_only_for_the_run_that_it_would_go_on_with(workspace, fake):
    with stalled_run(workspace, fake, 3, "run"):
        pass
    [killed] = RunStore(workspace.root).ids(unfinished_too=True)
    workspace.proctor("gate")
    assert "proctor run --resume" in exported(workspace)[run_page(killed)]
    workspace.proctor("run", "--only", "id0x")
    assert "--resume" not in exported(workspace)[run_page(killed)]


def test_a_gate_that_is_killed_before_its_reruns_does_not_read_as_whole(workspace, fake):
    workspace.proctor("run", "--record")
    workspace.commit()
    workspace.replace("bot.py", "BROKEN = False", "BROKEN = True")
    with stalled_run(workspace, fake, 6, "gate", "--fresh") as process:
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert ". 6 trials ended, 6 failed." in page_text(exported(workspace)["index.html"], "main")
