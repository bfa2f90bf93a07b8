import msgspec

from proctor.baselines.held_out import UNNAMED
from proctor.baselines.history import record
from proctor.board.models_page import failovers_by_day, latest_sweeps
from proctor.results.causes import Cause, Pairs
from proctor.transcripts.transcript import ModelUse
from tests.board.records import case, catalog_of, run, suite


def test_damaged_and_newer_files_are_named_and_the_rest_show(workspace):
    runs = [run(day) for day in range(12)]
    for name, content in {
        runs[2].id + "x": "<<<<<<< HEAD",
        runs[8].id + "x": '{"format": 99}',
        runs[9].id + "x": msgspec.to_builtins(run(20, suite(case("11", soft=(1.0,))))),
    }.items():
        workspace.write(f"evals/_history/{name}.json", content)
    catalog = catalog_of(workspace, *runs)
    assert [problem.file for problem in catalog.problems] == [f"evals/_history/{runs[n].id}x.json" for n in (2, 8, 9)]
    assert [entry.source.name for entry in catalog.entries] == [f"{one.id}.json" for one in runs]


def test_a_refresh_sees_new_repaired_and_deleted_runs(workspace):
    first, second, third = run(0), run(1), run(2)
    workspace.write(f"evals/_history/{second.id}.json", "{")
    catalog = catalog_of(workspace, first)
    assert not catalog.refresh()
    record(workspace.root, second)
    record(workspace.root, third)
    (workspace.root / f"evals/_history/{first.id}.json").unlink()
    assert catalog.refresh()
    assert [entry.run.id for entry in catalog.entries] == [second.id, third.id]
    assert catalog.problems == []


def test_runs_on_the_data_branch_are_read_again_once_they_have_left_memory(workspace, monkeypatch):
    monkeypatch.setattr("proctor.board.catalog._CASES_KEPT", 0)
    runs = [run(day, suite(case("1", str(day)))) for day in range(5)]
    branch = catalog_of(workspace, *runs).project.config.ci.data_branch
    workspace.commit()
    workspace.git("branch", branch)
    workspace.git("rm", "-r", "evals")
    catalog = catalog_of(workspace)
    assert catalog.whole(catalog.entries) == runs


def test_a_run_that_is_recorded_and_local_shows_once_with_its_reasons(workspace):
    both = run(0, suite(case("0", reason="said no")))
    catalog = catalog_of(workspace, both, local=[both])
    assert [entry.recorded for entry in catalog.entries] == [True]
    assert catalog.whole(catalog.entries) == [both]


def test_failovers_are_summed_by_day_and_route_without_shards(workspace):
    uses = [ModelUse("agent", "p:a", calls=6), ModelUse("agent", "p:b", calls=2, failovers=2)]
    runs = run(0, uses=uses), run(0.5, uses=uses), run(0.6, uses=uses, shard=(1, 2)), run(1, uses=uses)
    rows = failovers_by_day(catalog_of(workspace, *runs).entries)
    assert [(row.day.day, row.route, row.calls, row.share) for row in rows] == [
        (2, "p:b", 2, 0.25),
        (1, "p:b", 4, 0.25),
    ]


def test_a_sweep_sets_only_complete_routes_on_the_same_cases_against_each_other(workspace):
    def swept(day, route, *cases, case_set="new"):
        return run(day, suite(*cases, route=route, case_set=case_set, latency=1.0), command="sweep")

    runs = [swept(0, "p:old", case_set="old"), swept(1, "p:down", case("1", runs=5, errors=4))]
    [sweep] = latest_sweeps(catalog_of(workspace, local=[*runs, swept(2, "p:weak", case("10"))]))
    assert [row.point.result.route for row in sweep.rows] == ["p:weak", "p:down"]
    assert [point.result.route for _, _, point in sweep.by_latency.places] == ["p:weak"]


def test_a_cause_in_a_suites_file_does_not_quote_a_held_out_case(workspace):
    def cause(file):
        return Cause(file=file, first_line=1, last_line=1, diff="+id: a", cases=["orders/a"], evidence=Pairs())

    red = run(0, suite(case("0", held_out=True)), causes=[cause("evals/orders.yaml"), cause("bot.py")])
    catalog = catalog_of(workspace, local=[red])
    [shown] = catalog.whole(catalog.entries)
    assert [(one.diff, one.cases) for one in shown.causes] == [("", [UNNAMED]), ("+id: a", [UNNAMED])]
