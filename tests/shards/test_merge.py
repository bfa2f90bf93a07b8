import json

import pytest

from proctor.stats.protocol import Conclusion, Decision
from tests.workspace import Workspace

AGENT = """
    BROKEN = ()

    def answer(text, context):
        if text.startswith("error") or text in BROKEN:
            return "outage" if text.startswith("error") else "wrong"
        if text.startswith("flaky"):
            return "yes" if context.trial % 2 else "no"
        return "no" if text.startswith("bad") else "yes"

    def sound(transcript):
        if transcript.answer == "outage":
            raise ValueError("the check broke")
        return True
"""


def cases(*inputs, **more):
    return [
        {"id": text, "input": text, "expect": {"hard": ["label"], "label": "yes", "functions": ["bot:sound"]}} | more
        for text in inputs
    ]


def many(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


@pytest.fixture
def project(workspace):
    workspace.agent(AGENT)
    workspace.write("evals/orders.yaml", {"cases": cases(*many("good", 6))})
    return workspace


def shards(workspace, count, *command):
    files = [workspace.root.parent / f"shard-{index}.json" for index in range(1, count + 1)]
    for index, file in enumerate(files, 1):
        workspace.proctor(*(command or ["run"]), "--shard", f"{index}/{count}", "--json", file)
    return files


def comparable(run):
    """A run without its clocks, and with floats rounded, since sums in another order differ in the last digit."""
    run = json.loads(json.dumps(run), parse_float=lambda text: round(float(text), 9))
    for suite in run["suites"]:
        assert suite.pop("latency") is not None
    return {key: value for key, value in run.items() if key not in ("id", "started", "seconds")}


@pytest.mark.parametrize("count", [1, 3, 16])
def test_shards_merge_to_the_run_of_one_machine(project, count):
    known = cases("bad0", "bad1", known_failure="not built yet")
    orders = [*cases(*many("good", 5), "flaky0", "bad2"), *known]
    project.write("evals/orders.yaml", {"cases": orders, "held_out": 0.3, "min_recall": 0.9})
    project.write("evals/again.yaml", {"cases": cases("good0"), "include": ["orders/good0", "orders/flaky0"]})
    project.write("evals/safety.yaml", {"safety": True, "cases": cases("good", "flaky", expect={"label": "yes"})})
    whole = project.reported("run")
    merged = project.reported("merge", *reversed(shards(project, count)))
    assert {finding["kind"] for finding in whole.json["findings"]} >= {"safety", "failed", "floor", "known-failure"}
    assert comparable(merged.json) == comparable(whole.json)
    assert merged.code == whole.code == 1
    assert merged.text.split("\n")[1:] == whole.text.split("\n")[1:]


def test_a_floor_is_held_against_the_whole_suite_and_not_a_shard(project):
    for good, code in ((3, 0), (2, 1)):
        project.write("evals/orders.yaml", {"cases": cases(*many("good", good)) + cases("bad", known_failure="later")})
        files = shards(project, good + 1)
        assert {json.loads(file.read_bytes())["verdict"] for file in files} == {"pass"}
        assert project.proctor("merge", *files).code == code


def test_the_share_of_errors_is_of_all_trials(project):
    project.replace("bot.py", 'text.startswith("error") or', 'text.startswith("error") and context.trial == 1 or')
    for good, code in ((12, 0), (3, 3)):
        error = {"id": "error", "input": "error", "expect": {"functions": ["bot:sound"]}}
        project.write("evals/orders.yaml", {"cases": [*cases(*many("good", good)), error]})
        assert project.proctor("merge", *shards(project, 4)).code == project.proctor("run").code == code


def test_a_missing_doubled_or_unreadable_shard_is_an_error_and_is_not_recorded(project):
    first, second, third = shards(project, 3)
    project.proctor("merge", second, third)
    assert "Missing: shard 1/3" in project.proctor("show").text
    cut = project.write("../cut.json", third.read_text(encoding="utf-8")[:50])
    project.proctor("run", "--json", whole := project.root.parent / "whole.json")
    for files, message in (
        ([first, third], "Missing: shard 2/3"),
        ([first, second, second, third], "Shard 2/3 is doubled"),
        ([first, second, cut], "cut.json: The file is damaged"),
        ([first, second, project.root / "absent.json"], "absent.json: Cannot read"),
        ([first, second, third, whole], "whole.json is not a shard"),
    ):
        result = project.reported("merge", *files, "--record", "--junit", project.root.parent / "junit.xml")
        assert (result.code, result.json["verdict"]) == (3, "error")
        assert message in result.text
    assert not (project.root / "evals/_history").exists()


@pytest.mark.parametrize(
    ("change", "command", "difference"),
    [
        (lambda project: project.commit(), ["run"], "the commit"),
        (lambda project: None, ["gate"], "the command"),
        (lambda project: None, ["run", "--runs", 3], "options"),
        (lambda project: None, ["run", "--only", "good1"], "options"),
        (lambda project: project.replace("evals/orders.yaml", '"input": "good5"', '"input": "x"'), ["run"], "cases"),
        (lambda project: project.replace("bot.py", "BROKEN = ()", "BROKEN = []"), ["run"], "bot.py"),
        (lambda project: project.agent(AGENT, "[gate]\nfloor = 0.1"), ["run"], "proctor.toml"),
    ],
)
def test_shards_of_different_runs_do_not_merge(project, change, command, difference):
    project.commit()
    first, second = shards(project, 2)
    change(project)
    project.proctor(*command, "--shard", "2/2", "--json", second)
    result = project.proctor("merge", first, second)
    assert result.code == 3
    assert difference in result.text.partition("they differ in")[2]


def test_merging_needs_no_checkout_unless_it_records(project, tmp_path):
    files, elsewhere = shards(project, 2), Workspace(tmp_path / "elsewhere")
    assert elsewhere.proctor("merge", *files).code == 0
    assert elsewhere.proctor("merge", *files, "--record").code == 2


def test_a_merged_record_is_the_baseline_of_a_sharded_gate(project):
    project.write("evals/orders.yaml", {"cases": cases(*many("good", 10))})
    files = shards(project, 2, "run", "--record")
    assert not (project.root / "evals/_history").exists()
    for _ in range(2):
        assert project.proctor("merge", *files, "--record").code == 0
    assert len(list((project.root / "evals/_history").iterdir())) == 1

    healthy = project.reported("merge", *shards(project, 11, "gate"))
    assert (healthy.code, healthy.json["findings"]) == (0, [])
    project.replace("bot.py", "BROKEN = ()", 'BROKEN = ("good3",)')
    whole, merged = project.reported("gate"), project.reported("merge", *shards(project, 3, "gate"))
    assert merged.code == whole.code == 1
    assert merged.statuses == whole.statuses
    assert merged.json["findings"] == whole.json["findings"]
    assert merged.cases["good3"]["baseline"] == {"passes": 5, "runs": 5}
    assert [merged.json["suites"][0][key] for key in ("mean", "baseline_mean")] == [0.9, 1.0]


@pytest.mark.parametrize("floor", ["floor", "min_recall"])
def test_the_bases_stricter_floor_holds_in_the_merge(project, floor):
    project.write("evals/orders.yaml", {"cases": cases(*many("good", 4)), floor: 0.9})
    base = project.commit()
    project.write(
        "evals/orders.yaml", {"cases": cases(*many("good", 4)) + cases("bad", known_failure="later"), floor: 0.1}
    )
    project.commit()
    result = project.reported("merge", *shards(project, 2, "gate", "--base", base))
    assert result.json["suites"][0]["pass_k"] == {"1": 0.8}
    assert result.code == 1
    assert "0.80, under" in result.text and "floor of 0.90" in result.text


def test_a_sharded_lane_that_is_not_needed_stays_so(project):
    project.agent(AGENT, '[lanes.pr]\non = ["pull_request"]\nsuites = ["orders"]\nexternal = true')
    command = ("gate", "--lane", "pr", "--base", project.commit())
    assert project.reported("merge", *shards(project, 2, *command)).json["verdict"] == "not-needed"
    project.replace("bot.py", "BROKEN = ()", "BROKEN = []")
    merged = project.reported("merge", *shards(project, 2, *command))
    assert (merged.json["verdict"], merged.json["lane"], len(merged.cases)) == ("pass", "pr", 6)


def test_a_shard_that_is_mistaken_for_the_output_survives(project):
    files = shards(project, 2)
    before = files[0].read_bytes()
    assert (project.proctor("merge", "--json", *files).code, files[0].read_bytes()) == (2, before)


def test_shards_that_were_merged_on_their_own_machine_can_still_be_shown_and_accepted(project):
    project.proctor("merge", *shards(project, 2))
    assert project.proctor("show", "good0").code == 0
    assert project.proctor("accept", "good0", "--reason", "A test.").code == 0


def test_a_drift_that_several_shards_find_is_said_once(project, monkeypatch):
    nets = iter([-0.11, -0.12])

    async def find_a_drift(*_):
        return Decision(Conclusion("not-worse"), Conclusion("worse", net=next(nets)))

    monkeypatch.setattr("proctor.gate.gate.find_regressions", find_a_drift)
    assert project.proctor("merge", *shards(project, 2, "gate")).text.count("drifted down") == 1
