"""What a gate decides and pays with main's kept answers and with --fresh, on the pull requests in ferry/changes.py.

    python -m benchmarks.reuse_verdicts [--repeats 10] [--jobs 1] [--only WORDS] [--reuse-only] [--keep FOLDER]

Prints a Markdown table. Requests are counted at the server. Each repeat records main anew, which is not counted, and
its pull requests share that record, as a team's do.
"""

import argparse
import re
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.ferry.changes import CHANGES, PACKAGE, main_files
from benchmarks.ferry.model import Day, Models
from benchmarks.loopback import serving
from benchmarks.repository import Repository


class Gated(NamedTuple):
    change: str
    is_fresh: bool
    code: int
    requests: int
    output: str

    @property
    def is_right(self) -> bool:
        """A harmful change must be stopped by a verdict, and not by a mistake in the set-up."""
        return self.code in (1, 3) if CHANGES[self.change].is_harmful else self.code == 0


def play(names: list[str], seed: str, modes: tuple[bool, ...] = (False, True)) -> Iterator[Gated]:
    """Gate each change once in each mode, where True is --fresh."""
    models, repositories = Models(seed), dict[Day, Repository]()
    with TemporaryDirectory() as folder, serving(models.handle) as url:

        def install(files: dict[str, str], day: Day) -> dict[str, str]:
            """Take the dependency out of the files, and return the variables that a command needs."""
            packages = Path(folder, "packages")
            shutil.rmtree(packages, ignore_errors=True)
            packages.mkdir()
            (packages / PACKAGE).write_text(files.pop(PACKAGE), encoding="utf-8")
            models.day, models.requests = day, 0
            rates = {"TOOLS_FAIL": str(day.tools_fail), "TOOLS_HANG": str(day.tools_hang)}
            return {"ANTHROPIC_BASE_URL": url, "PYTHONPATH": str(packages), **rates}

        for name in names:
            change = CHANGES[name]
            if not (repository := repositories.get(change.recorded_on)):
                repository = repositories[change.recorded_on] = Repository(Path(folder, f"main-{len(repositories)}"))
                variables = install(files := main_files(url), change.recorded_on)
                repository.commit(files)
                repository.record(**variables)
            for is_fresh in modes:
                variables = install(files := change.applied_to(main_files(url)), change.day)
                repository.propose(files)
                # An earlier gate's verdicts would spare this one some requests to the judge.
                shutil.rmtree(repository.root / ".proctor" / "cache", ignore_errors=True)
                gate = repository.proctor("gate", *(["--fresh"] if is_fresh else []), **variables)
                yield Gated(name, is_fresh, gate.returncode, models.requests, gate.stdout)


def measure(names: list[str], modes: tuple[bool, ...], keep: Path | None, seed: str) -> list[Gated]:
    gates = []
    for gate in play(names, seed, modes):
        gates.append(gate)
        title = f"{gate.change}{', fresh' if gate.is_fresh else ''} ({seed})"
        print(f"{title}: exit code {gate.code}, {gate.requests} requests", file=sys.stderr, flush=True)
        if keep and not (gate.is_right and gate.code != 3):
            keep.mkdir(parents=True, exist_ok=True)
            (keep / (re.sub(r"\W+", "-", title) + "txt")).write_text(gate.output, encoding="utf-8")
    return gates


def print_row(title: str, gates: list[Gated]) -> None:
    cells = [title]
    for is_fresh in (False, True):
        if of_the_mode := [gate for gate in gates if gate.is_fresh == is_fresh]:
            stopped, errors = (sum(gate.code in codes for gate in of_the_mode) for codes in ((1, 2, 3), (2, 3)))
            cells.append(f"{stopped} of {len(of_the_mode)}" + (f" ({errors} by an error)" if errors else ""))
            cells.append(f"{fmean(gate.requests for gate in of_the_mode):.0f}")
    print(f"| {' | '.join(cells)} |")


def print_table(gates: list[Gated]) -> None:
    print("| Pull request | Stopped | Requests | Stopped, `--fresh` | Requests, `--fresh` |\n|---|--:|--:|--:|--:|")
    for is_harmful, title in ((False, "**All clean**"), (True, "**All harmful**")):
        of_the_kind = [gate for gate in gates if CHANGES[gate.change].is_harmful == is_harmful]
        for name in dict.fromkeys(gate.change for gate in of_the_kind):
            print_row(name, [gate for gate in of_the_kind if gate.change == name])
        if of_the_kind:
            print_row(title, of_the_kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=10, help="gates for each cell")
    parser.add_argument("--seed", type=int, default=0, help="of the models; the tools and the order of requests vary")
    parser.add_argument("--jobs", type=int, default=1, help="repeats at once")
    parser.add_argument("--only", action="append", metavar="WORDS", help="rows whose name has them; may be given again")
    parser.add_argument("--reuse-only", action="store_true", help="leave out the gates with --fresh")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the output of wrong or errored gates there")
    options = parser.parse_args()
    names = [name for name in CHANGES if any(words in name for words in options.only or [""])]
    if options.repeats < 1 or not names:
        parser.error("--repeats and --only leave nothing to measure")
    modes = (False,) if options.reuse_only else (False, True)
    seeds = [f"{options.seed} {repeat}" for repeat in range(options.repeats)]
    with ProcessPoolExecutor(options.jobs) as pool:
        print_table([gate for gates in pool.map(partial(measure, names, modes, options.keep), seeds) for gate in gates])


if __name__ == "__main__":
    main()
