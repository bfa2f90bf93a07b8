import pytest

from proctor.board.charts import scatter, timeline
from proctor.board.standings import standings_of, summary_sentence
from proctor.board.trends import find_trends
from proctor.results.findings import Finding
from tests.board.records import case, catalog_of, run, suite

JUDGED = case("11", judged=True)


@pytest.mark.parametrize(
    ("before", "after", "changes", "joined"),
    [
        (run(0), run(1), {}, True),
        (run(0, prompts={"bot": "1"}), run(1, prompts={"bot": "2"}), {"prompt": "bot.md changed"}, True),
        (run(0, prompts={"other": "1"}), run(1, suite(agents=["bot"]), prompts={"other": "2"}), {}, True),
        (run(0, prompts={"old": "1"}), run(1, prompts={"new": "1"}), {}, True),
        (run(0, prompts={"old": "1"}), run(1, prompts={"new": "2"}), {"prompt": "old.md → new.md changed"}, True),
        (run(0), run(1, prompts={"bot": "1"}), {"prompt": "bot.md changed"}, True),
        (run(0, suite(case("1", model="m1"))), run(1, suite(case("1", model="m2"))), {"model": "m1 → m2"}, True),
        (run(0, suite(route="p:a")), run(1, suite(route="p:b")), {"model": "p:a → p:b"}, False),
        (run(0, suite(JUDGED), judge=1), run(1, suite(JUDGED), judge=2), {"judge": "version 1 → 2"}, False),
        (run(0, judge=1), run(1, judge=2), {}, True),
        (run(0, suite(case_set="1")), run(1, suite(case_set="2")), {"cases": "cases edited"}, False),
    ],
)
def test_changes_are_marked_and_only_comparable_scores_are_joined(workspace, before, after, changes, joined):
    [trend] = find_trends(catalog_of(workspace, before, after).entries)
    assert trend.points[1].changes == changes
    assert len(timeline(trend.points).stretches) == (1 if joined else 2)


def test_partial_runs_and_sweeps_stay_out_of_a_suites_trend(workspace):
    whole, smoke = [run(0), run(5)], run(1, suite(subset="smoke"))
    others = [run(2, suite(subset="only")), run(3, shard=(1, 2)), run(4, command="sweep")]
    trends = find_trends(catalog_of(workspace, *whole, smoke, *others, local=[run(4.5)]).entries)
    assert {trend.title: [point.run.id for point in trend.points] for trend in trends} == {
        "orders": [one.id for one in whole],
        "orders (smoke cases)": [smoke.id],
    }


def test_the_newest_run_since_the_last_recorded_one_ends_the_trend(workspace):
    recorded, local = run(0), [run(1, suite(subset="smoke")), run(2), run(3)]
    [trend] = find_trends(catalog_of(workspace, recorded, local=local).entries)
    assert [point.run.id for point in trend.points] == [recorded.id, local[-1].id]


def test_a_run_in_which_the_judge_had_nothing_to_score_does_not_break_the_line(workspace):
    runs = [run(day, suite(one), judge=1) for day, one in enumerate([JUDGED, case("00"), JUDGED])]
    [trend] = find_trends(catalog_of(workspace, *runs).entries)
    assert len(timeline(trend.points).stretches) == 1


def test_local_runs_stand_in_until_one_is_recorded(workspace):
    [trend] = find_trends(catalog_of(workspace, local=[run(0), run(1)]).entries)
    assert len(trend.points) == 2
    assert not (trend.recorded)


def test_an_outage_is_not_drawn_as_a_zero(workspace):
    outage = run(1, suite(case("", runs=2, errors=2)), verdict="error")
    [trend] = find_trends(catalog_of(workspace, run(0), outage, run(2)).entries)
    assert [stretch.line for stretch in timeline(trend.points).stretches] == ["M16.67 0.0L83.33 0.0"]


def headline(workspace, *runs, present=("orders", "safety")):
    for name in present:
        workspace.write(f"evals/{name}.yaml", "")
    catalog = catalog_of(workspace, *runs)
    return summary_sentence([one for trend in find_trends(catalog.entries) for one in standings_of(catalog, trend)])


@pytest.mark.parametrize(
    ("broken_before", "broken_after", "said"),
    [(0, 8, "The suite passes; orders got worse"), (8, 0, "The suite passes; orders got better")],
)
def test_the_overview_says_which_way_things_are_going(workspace, broken_before, broken_after, said):
    runs = [
        run(day, suite(*(case("00000" if n < broken else "11111", str(n)) for n in range(30))))
        for day, broken in enumerate([broken_before, broken_after])
    ]
    assert headline(workspace, *runs) == said


def test_noise_is_not_called_a_change(workspace):
    steady = [case("11111", str(n)) for n in range(30)]
    before, after = run(0, suite(*steady, case("11011"))), run(1, suite(*steady, case("10011")))
    assert headline(workspace, before, after) == "The suite passes"


def failing_safety(day):
    unsafe = suite(case("0", key="safety/a"), name="safety")
    return run(day, suite(), unsafe, verdict="fail", findings=[Finding("safety", "fail", "failed", ["safety/a"])])


def test_a_suite_is_not_blamed_for_anothers_failure(workspace):
    assert headline(workspace, failing_safety(0)) == "safety is failing"


@pytest.mark.parametrize("kind", ["floor", "cost"])
def test_a_finding_on_a_suite_is_not_put_on_one_with_a_name_like_it(workspace, kind):
    findings = [Finding(kind, "fail", "The mean of big orders is low.", suites=["big orders"])]
    red = run(0, suite(), suite(name="big orders"), verdict="fail", findings=findings)
    assert headline(workspace, red, present=["orders", "big orders"]) == "big orders is failing"


def test_a_removed_suite_stops_heading_the_overview(workspace):
    assert headline(workspace, failing_safety(0), run(1), present=["orders"]) == "The suite passes"


def test_a_free_route_is_plotted_and_one_of_unknown_cost_is_not(workspace):
    [trend] = find_trends(catalog_of(workspace, run(0), run(1), run(2), run(3)).entries)
    chart = scatter(trend.points, [0.0, None, 0.01, 1.0], str)
    assert [(x, number) for x, number, _ in chart.places] == [(6, 1), (24, 3), (94, 4)]


@pytest.mark.parametrize(
    ("removed", "said"), [("safety/a", "safety is failing"), ("gone/a", "orders and safety are failing")]
)
def test_a_failed_run_never_leaves_every_suite_green(workspace, removed, said):
    findings = [Finding("bar", "fail", "removed", [removed])]
    assert headline(workspace, run(0, suite(), suite(name="safety"), verdict="fail", findings=findings)) == said
