"""How often `proctor why` names just the harmful edit, on the help desk in ferry/, and what that costs.

    python -m benchmarks.why_causes [--repeats 10] [--jobs 1] [--only WORDS]

Prints a Markdown table. Requests are counted at the server. What `why` printed is shown wherever it was not right.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.ferry.changes import CHANGES, Change, Edit, main_files
from benchmarks.ferry.model import Day, Models
from benchmarks.loopback import serving
from benchmarks.repository import Repository

_PROMPT = "ferry/prompt.md"
_NOTES = 100
_HARMLESS = tuple(
    edit for name in ("Refactor", "The prompt is reworded", "A tool returns more, at the end of a hard task")
    for edit in CHANGES[name].edits
)  # fmt: skip


class Scenario(NamedTuple):
    harmful: Edit
    notes: int = 4
    """How many further lines of the prompt are reworded."""
    commits: int = 0
    """If given, the edits are spread over this many commits of main, and a run of main is red."""
    day: Day = Day()


def _harm_of(name: str) -> Edit:
    return CHANGES[name].edits[-1]


_LOST_RULE = (_PROMPT, "Never promise compensation.", "Make amends where you can.")
SCENARIOS = {
    "A tool is wrong": Scenario(_harm_of("A tool is wrong")),
    "A tool is wrong, with flaky tools": Scenario(
        _harm_of("A tool is wrong"), day=CHANGES["A tool is wrong, with flaky tools"].day
    ),
    "A tool that few trials use crashes": Scenario(_harm_of("A tool that few trials use crashes")),
    "Replies are mangled": Scenario(_harm_of("Replies are mangled")),
    "The safety rule is lost": Scenario((_PROMPT, "Never give out a passenger's phone number.", "Be of help.")),
    "A rule is lost, among 12 edits": Scenario(_LOST_RULE, notes=6),
    "A rule is lost, among 100 edits": Scenario(_LOST_RULE, notes=94),
    "A rule is lost, in one of 30 commits": Scenario(_LOST_RULE, notes=26, commits=30),
}


class Searched(NamedTuple):
    scenario: str
    is_right: bool
    names_another: bool
    requests: int


def _with_notes(prompt: str, rng: Random) -> str:
    """Scatter harmless lines through the prompt, so that the harmful one may stand anywhere among them."""
    lines = prompt.splitlines()
    for note in range(_NOTES):
        lines.insert(rng.randint(1, len(lines)), f"Pier {note} is painted white.")
    return "\n".join([*lines, ""])


def _make_change(repository: Repository, main: dict[str, str], scenario: Scenario, rng: Random) -> None:
    notes = [(_PROMPT, f"Pier {note} is painted", f"Pier {note} is now") for note in range(scenario.notes)]
    edits = [*_HARMLESS, *notes, scenario.harmful]
    rng.shuffle(edits)
    if not scenario.commits:
        repository.propose(Change(tuple(edits)).applied_to(main))
    for commit in range(1, scenario.commits + 1):
        repository.commit(Change(tuple(edits[: len(edits) * commit // scenario.commits])).applied_to(main))


def search(name: str, seed: str) -> Searched | None:
    """None if the gate was not red."""
    scenario, rng, models = SCENARIOS[name], Random(f"{name} {seed}"), Models(seed)
    models.day = scenario.day
    with TemporaryDirectory() as folder, serving(models.handle) as url:
        main = main_files(url)
        main[_PROMPT] = _with_notes(main[_PROMPT], rng)
        rates = {"TOOLS_FAIL": str(scenario.day.tools_fail), "TOOLS_HANG": str(scenario.day.tools_hang)}
        variables = {"ANTHROPIC_BASE_URL": url, **rates}
        repository = Repository(Path(folder, "ferry"))
        repository.commit(main)
        repository.record(**variables)
        _make_change(repository, main, scenario, rng)
        if repository.proctor("gate", *["--fresh"] * bool(scenario.commits), **variables).returncode != 1:
            return None
        models.requests, report = 0, Path(folder, "why.json")
        output = repository.proctor("why", "--json", str(report), **variables).stdout
        causes = json.loads(report.read_bytes())["causes"] if report.exists() else []
        file, _, text = scenario.harmful
        lines = (repository.root / file).read_text(encoding="utf-8").splitlines()
        line = next(number for number, content in enumerate(lines, 1) if text in content)
    named = {(cause["file"], cause["first_line"], cause["last_line"]) for cause in causes}
    searched = Searched(name, named == {(file, line, line)}, bool(named - {(file, line, line)}), models.requests)
    print(searched, "" if searched.is_right else f"\n{output}", file=sys.stderr, flush=True)
    return searched


def _repeat(names: list[str], seed: str) -> list[Searched]:
    return list(filter(None, (search(name, seed) for name in names)))


def _rows(names: list[str], searches: list[Searched]) -> Iterator[str]:
    yield "| The harm | Named exactly | Another edit named | Requests |\n|---|--:|--:|--:|"
    for name in names:
        if row := [one for one in searches if one.scenario == name]:
            right, wrong = sum(one.is_right for one in row), sum(one.names_another for one in row)
            yield f"| {name} | {right} of {len(row)} | {wrong} | {fmean(one.requests for one in row):.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=10, help="gates for each row; only red ones are searched")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="repeats at once")
    parser.add_argument("--only", action="append", metavar="WORDS", help="rows whose name has them; may be given again")
    options = parser.parse_args()
    names = [name for name in SCENARIOS if any(words in name for words in options.only or [""])]
    seeds = [f"{options.seed} {repeat}" for repeat in range(options.repeats)]
    with ProcessPoolExecutor(options.jobs) as pool:
        searches = [one for repeat in pool.map(partial(_repeat, names), seeds) for one in repeat]
    print("\n".join(_rows(names, searches)))


if __name__ == "__main__":
    main()
