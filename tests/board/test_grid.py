import pytest

from proctor.board.grid import behaviour_of, case_grid
from proctor.board.trends import find_trends
from tests.board.records import case, catalog_of, run, suite


@pytest.mark.parametrize(
    ("history", "behaviour"),
    [
        ("111 111 111", "steady"),
        ("111 111 000", "newly broken"),
        ("111 000 000", "newly broken"),
        ("111 000 000 000 000 000 000", "failing"),
        ("000", "failing"),
        ("111 101 111", "flaky"),
        ("111 000 111 000", "flaky"),
        ("000 000 111", "fixed"),
        ("111 000 111", "flaky"),
        ("000 000" + " 111" * 6, "steady"),
    ],
)
def test_a_case_is_told_by_its_latest_runs(history, behaviour):
    cells = [case(rounds) for rounds in history.split()]
    assert behaviour_of(cells, cells[-1]) == behaviour


def test_a_regression_that_the_gate_confirmed_is_newly_broken_though_it_mostly_passes():
    cells = [case("11111"), case("1", runs=30, passes=18, status="regressed")]
    assert behaviour_of(cells, cells[-1]) == "newly broken"


def test_an_edited_case_that_fails_did_not_break():
    cells = [case("111"), case("000", hash="edited")]
    assert behaviour_of(cells, cells[-1]) == "failing"


def test_a_case_that_only_loses_soft_marks_is_not_shown_as_steady():
    right, wrong = case("11", soft=(1.0, 0.5)), case("11", soft=(0.0, 0.0))
    assert behaviour_of([right], right) == "steady"
    assert behaviour_of([right, wrong], wrong) == "newly broken"


def test_errors_are_neither_passes_nor_failures():
    outage = case("", runs=3, errors=3)
    assert behaviour_of([case("111"), outage], outage) == "errored"
    assert behaviour_of([case("111"), outage, case("111")], case("111")) == "steady"


def test_broken_cases_come_first_and_held_out_ones_are_only_counted(workspace):
    def day(number, rounds):
        return run(number, suite(case("11", "fine"), case(rounds, "broke"), case(rounds, "secret", held_out=True)))

    catalog = catalog_of(workspace, day(0, "11"), day(1, "00"))
    grid = case_grid(catalog, find_trends(catalog.entries)[0].points)
    assert [row.case.id for row in grid.rows] == ["broke", "fine"]
    assert grid.held_out == 1
