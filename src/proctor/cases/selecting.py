"""Picks the cases that a run takes: by suite, by the smoke mark, by id, tag or kind, and by shard."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct, structs

from proctor.cases.selection import Selection, SuitePlan, selections_of
from proctor.errors import Problem, SetupError, suggest
from proctor.files.io import digest
from proctor.files.layout import EVALS
from proctor.text.display import one_line

SMOKE = "smoke"
"""Among the names of suites, this stands for the smoke cases of every suite that runs by default."""


class Narrowing(Struct, frozen=True, kw_only=True):
    """What picks some cases out of the suites. A case must fit one value of each field that has any."""

    only: Sequence[str] = ()
    """Ids, keys, "suite/id", or globs for any of those."""
    tags: Sequence[str] = ()
    kinds: Sequence[str] = ()
    failed: Sequence[str] = ()
    """The keys of an earlier run's failures, of which some may be gone by now."""

    def __bool__(self) -> bool:
        return any(structs.astuple(self))

    @property
    def arguments(self) -> list[str]:
        """As the command line has it."""
        given = (("--only", self.only), ("--tag", self.tags), ("--kind", self.kinds))
        words = [word for option, values in given for value in values for word in (option, value)]
        return [*words, "--failed"] if self.failed else words


def select_cases(
    suites: Mapping[str, SuitePlan],
    names: Sequence[str] = (),
    *,
    smoke: bool = False,
    narrowing: Narrowing | None = None,
    shard: tuple[int, int] | None = None,
    also_smoke: Collection[str] = (),
    also: Collection[str] = (),
) -> list[SuitePlan]:
    """Return the named suites, or all but those for the sweep, each cut down to the cases that are asked for.

    `also_smoke` has the keys of cases to treat as marked for smoke, and `also` the keys of cases to run whatever suite
    they are in. Selecting nothing is an error.
    """

    def is_smoke(item: Selection) -> bool:
        return bool(item.case.smoke) or item.key in also_smoke

    asked = [_suite_name(name, suites) for name in names]
    narrowing = narrowing or Narrowing()
    by_default = [name for name, suite in suites.items() if suite.settings.when != "sweep" or _names(narrowing, suite)]
    named = asked or by_default
    taken_whole = [] if smoke else named
    taken_for_smoke = [*named, *by_default] if SMOKE in asked else named

    chosen = []
    for name, suite in suites.items():
        if name in taken_whole or (also and all(item.key in also for item in suite.selections)):
            chosen.append(suite)
            continue
        part = [item for item in suite.selections if item.key in also or (name in taken_for_smoke and is_smoke(item))]
        # Any part of a suite counts as smoke, so that the parts are held to the floor together.
        chosen.append(structs.replace(suite, selections=part, subset="smoke"))

    needs_smoke = smoke or (SMOKE in asked and SMOKE not in suites)
    if needs_smoke and not any(is_smoke(item) for suite in chosen for item in suite.selections):
        raise SetupError.of("No selected case is marked as smoke.", "Mark some with `smoke: true`.")
    if narrowing:
        chosen = _narrowed(chosen, narrowing)
    if not any(suite.selections for suite in chosen):
        raise SetupError.of("There are no cases to run.", f"Add a suite under {EVALS}/.")
    if shard:
        chosen = _shard(chosen, *shard)
    return [suite for suite in chosen if suite.selections]


def _suite_name(name: str, suites: Mapping[str, SuitePlan]) -> str:
    """Find the suite that `name` means. It may be the suite's path, as a shell completes it."""
    path = Path(name)
    is_a_path = name not in suites and (path.parent.name == EVALS or path.suffix)
    found = path.stem if is_a_path else name
    if found not in suites and found != SMOKE:
        raise SetupError.of(f'There is no suite "{name}".', suggest(name, suites, "suites"))
    return found


def _names_of(suite: SuitePlan, selection: Selection) -> set[str]:
    return {selection.case.id, selection.key, f"{suite.name}/{selection.case.id}"}


def _names(narrowing: Narrowing, suite: SuitePlan) -> bool:
    """Whether a suite or one of its cases is asked for by name. A tag or a wide glob must not start a sweep's suite."""
    wanted = {*narrowing.only, *narrowing.failed}
    is_in_a_glob = any(reference.startswith(f"{suite.name}/") for reference in narrowing.only)
    return bool(wanted) and (is_in_a_glob or any(_names_of(suite, item) & wanted for item in suite.selections))


def _narrowed(suites: list[SuitePlan], narrowing: Narrowing) -> list[SuitePlan]:
    """Keep the cases that fit. A value that no case has is an error, since a run would pass without what it meant."""
    items = [(suite, item) for suite in suites for item in suite.selections]
    names = {name for suite, item in items for name in _names_of(suite, item)}
    tags = {tag for _, item in items for tag in item.case.tags or ()}
    kinds = {item.case.kind for _, item in items if item.case.kind}
    # A name that some case has is never read as a glob, so that an id may hold brackets.
    meant = {
        reference: {reference} if reference in names else {name for name in names if fnmatchcase(name, reference)}
        for reference in narrowing.only
    }
    problems = [
        Problem(f'No selected case {words} "{value}".', suggest(value, known, noun))
        for words, noun, known, unknown in (
            ("is", "cases", names, [reference for reference, found in meant.items() if not found]),
            ("has the tag", "tags", tags, [tag for tag in narrowing.tags if tag not in tags]),
            ("is of the kind", "kinds", kinds, [kind for kind in narrowing.kinds if kind not in kinds]),
        )
        for value in unknown
    ]
    if problems:
        raise SetupError(*problems)
    wanted, failed = set[str]().union(*meant.values()), set(narrowing.failed)

    def fits(suite: SuitePlan, item: Selection) -> bool:
        return (
            (not wanted or not wanted.isdisjoint(_names_of(suite, item)))
            and (not narrowing.tags or any(tag in narrowing.tags for tag in item.case.tags or ()))
            and (not narrowing.kinds or item.case.kind in narrowing.kinds)
            and (not failed or item.key in failed)
        )

    if not any(fits(suite, item) for suite, item in items):
        message = f"No selected case fits {one_line(shlex.join(narrowing.arguments))}."
        raise SetupError.of(message, "A case must fit each of these options. Leave one out, or name other suites.")
    return [
        structs.replace(suite, selections=[item for item in suite.selections if fits(suite, item)], subset="only")
        for suite in suites
    ]


def _shard(suites: list[SuitePlan], index: int, count: int) -> list[SuitePlan]:
    """Keep the cases of shard `index`, counted from 1, out of `count`."""
    if not 1 <= index <= count:
        raise SetupError.of(f"There is no shard {index}/{count}.", "Shards are counted from 1, as in 1/4.")
    # In the order of a hash, so that slow neighbours spread out and every machine deals alike.
    shuffled = sorted(selections_of(suites), key=lambda key: digest(key.encode()))
    mine = set(shuffled[index - 1 :: count])
    return [
        structs.replace(
            suite,
            selections=[item for item in suite.selections if item.key in mine],
            labels_elsewhere=frozenset(filter(None, (item.label for item in suite.selections))),
        )
        for suite in suites
    ]
