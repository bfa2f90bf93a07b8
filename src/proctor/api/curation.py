"""Getting new cases: `generate`, `sample`, `pin` and `import`, and the review of candidates.

A candidate is a proposed case, which counts once it is kept. It is named as "suite/id", or by its id alone.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from proctor.api.projects import ProjectOrFolder, open_project
from proctor.cases.suite import Source
from proctor.results.progress import OnProgress
from proctor.results.run import Run

if TYPE_CHECKING:
    import proctor.curate.candidates
    import proctor.curate.generate
    import proctor.curate.importing
    import proctor.curate.incidents
    import proctor.curate.pin
    import proctor.curate.review
    import proctor.curate.sample
else:
    from proctor.api.deferred import proctor


def generate(
    project: ProjectOrFolder,
    suite: str | None = None,
    *,
    count: int,
    docs: Path | str | None = None,
    labels: Sequence[str] | Mapping[str, Sequence[str]] = (),
    fields: Sequence[str] = (),
    about: str = "",
    attach: bool | None = None,
    agent: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> "proctor.curate.generate.Generated":
    """Have the role "generator" write `count` candidates for a suite.

    Without `docs`, `labels` or `fields`, the suite's own labels or fields are used.

    Args:
        docs: Write questions on each document in this folder.
        labels: Write messages for each label. A mapping asks for every combination of its values.
        fields: Write documents, each with a record of these fields.
        about: What the agent is for. By default, the suite's description.
        attach: Give documents as files. By default, as the suite does.
        agent: The agent of a new suite.
        on_progress: Called with the number written so far, and the number wanted.
    """
    from proctor.curate.generate import generate

    return generate(
        open_project(project),
        suite,
        count=count,
        docs=docs,
        labels=labels,
        fields=fields,
        about=about,
        attach=attach,
        agent=agent,
        on_progress=on_progress,
    )


def sample(
    project: ProjectOrFolder,
    *sources: Path | str,
    suite: str | None = None,
    query: str | None = None,
    count: int = 30,
    at_random: bool = False,
    seed: int | None = None,
    column: str | None = None,
    time_column: str | None = None,
    label_column: str | Sequence[str] = (),
    source: Source = "trace",
    mask: bool = True,
    agent: str | None = None,
) -> "proctor.curate.sample.Sampled":
    """Write up to `count` candidates from messages that people sent, by default the most recent.

    Args:
        sources: Files and folders, or with `query`, one SQLite file or PostgreSQL address.
        suite: The suite that they are for, which may be new.
        query: A SELECT statement.
        at_random: Choose at random.
        seed: Choose at random, and the same ones each time.
        column: The column or field that holds the message.
        time_column: The one that says when it was sent.
        label_column: The one that holds its label, or several.
        source: What to record as the cases' source.
        mask: Mask emails, phone numbers, card numbers and keys.
        agent: The agent of a new suite.
    """
    from proctor.curate.sample import sample

    return sample(
        open_project(project),
        *sources,
        suite=suite,
        query=query,
        count=count,
        at_random=at_random,
        seed=seed,
        column=column,
        time_column=time_column,
        label_column=label_column,
        source=source,
        mask=mask,
        agent=agent,
    )


def score_traces(
    project: ProjectOrFolder, *sources: Path | str, suite: str | None = None, mask: bool = True
) -> "proctor.curate.incidents.TracesScored":
    """Score logged conversations with a suite's default checks, and write the failures as candidates.

    Args:
        sources: Files and folders of traces or logs.
        suite: By default, the only one that has default checks.
        mask: Mask emails, phone numbers, card numbers and keys in what is written. Checks see them as they are.
    """
    from proctor.curate.incidents import score_traces

    return score_traces(open_project(project), *sources, suite=suite, mask=mask)


def pin(
    project: ProjectOrFolder,
    case: str,
    *,
    run: str | None = None,
    trial: int | None = None,
    expect: dict[str, Any] | None = None,
    id: str | None = None,
    suite: str | None = None,
    held_out: bool = False,
) -> "proctor.curate.pin.Pinned":
    """Add a regression case that repeats a stored trial of `case`, by default the first that failed.

    It asserts `expect`, or else the checks that the trial failed. `id` and `suite` name the new case. A held-out case
    is refused unless `held_out` is set. Where no trial shows the failure, as for a candidate that still waits, the
    logged turn that the case was sampled from is used.
    """
    from proctor.curate.pin import pin

    return pin(open_project(project), case, run=run, trial=trial, expect=expect, id=id, suite=suite, held_out=held_out)


def import_cases(
    project: ProjectOrFolder,
    path: Path | str,
    *,
    suite: str | None = None,
    agent: str | None = None,
    intent_as: Literal["label", "kind"] = "label",
    input_var: str | None = None,
    column: str | None = None,
    label_column: str | Sequence[str] = (),
) -> "proctor.curate.importing.Imported":
    """Convert a flat list of rows, or promptfoo's tests, and add each case that lint would accept to a suite.

    Args:
        suite: The suite that they join. By default, one named after the file.
        agent: The agent of a new suite.
        intent_as: Check a row's intent as a label, or only record it as the case's kind.
        input_var: The promptfoo variable that is the agent's input.
        column: The column or field that holds the message.
        label_column: The one that holds its label. Several give a mapping.
    """
    from proctor.curate.importing import import_cases

    return import_cases(
        open_project(project),
        path,
        suite=suite,
        agent=agent,
        intent_as=intent_as,
        input_var=input_var,
        column=column,
        label_column=label_column,
    )


def candidates(project: ProjectOrFolder, suite: str | None = None) -> "list[proctor.curate.review.Waiting]":
    """Return the candidates that wait for review, each with its faults against the suites as they are now."""
    from proctor.curate.review import waiting

    return waiting(open_project(project), suite)


def check_candidate(project: ProjectOrFolder, name: str) -> "proctor.curate.review.Waiting":
    """Return one candidate with its faults against the suites, leaving the other candidates out of account."""
    from proctor.curate.review import look_at

    return look_at(open_project(project), name)


def find_candidates(project: ProjectOrFolder, names: Sequence[str]) -> "list[proctor.curate.candidates.Candidate]":
    """Return the named candidates. A name that fits none, or several, raises `SetupError`."""
    from proctor.curate.candidates import Candidates

    return Candidates(open_project(project)).named(names)


def keep(project: ProjectOrFolder, names: Sequence[str]) -> list[str]:
    """Add candidates to their suites, and return the new cases' names. If lint would refuse one, none is added."""
    from proctor.curate.review import keep

    return keep(open_project(project), names)


def drop(project: ProjectOrFolder, names: Sequence[str]) -> "list[proctor.curate.candidates.Candidate]":
    """Set candidates aside. `sample` and `generate` will not offer them again."""
    from proctor.curate.review import drop

    return drop(open_project(project), names)


def edit(project: ProjectOrFolder, name: str, case: str | dict[str, Any]) -> "proctor.curate.candidates.Candidate":
    """Replace a candidate's case, given as YAML text or as a mapping. The candidate goes on waiting."""
    from proctor.curate.review import edit

    return edit(open_project(project), name, case)


def add_checks(project: ProjectOrFolder, name: str, checks: dict[str, Any]) -> "proctor.curate.candidates.Candidate":
    """Set keys of a candidate's `expect`. A value of None removes its key."""
    from proctor.curate.review import add_checks

    return add_checks(open_project(project), name, checks)


def relabel(project: ProjectOrFolder, name: str, label: str | dict[str, str]) -> "proctor.curate.candidates.Candidate":
    """Set the label that a candidate expects. Text such as "intent=refund, tone=angry" sets several."""
    from proctor.curate.review import relabel

    return relabel(open_project(project), name, label)


def decide(
    project: ProjectOrFolder,
    candidate: "proctor.curate.candidates.Candidate",
    action: Literal["keep", "drop", "edit", "reopen"],
    text: str | None = None,
) -> None:
    """Act on a candidate as you read it, or raise `SetupError` if someone has changed it since.

    `text` is the case as YAML, to "edit" or "keep" it with. "reopen" undoes a keep or a drop.
    """
    from proctor.curate.decisions import Decision, decide

    decide(open_project(project), Decision(candidate.name, candidate.version, action, text, label_is_new=True))


def run_kept(project: ProjectOrFolder, on_progress: OnProgress | None = None) -> Run | None:
    """Run each newly kept case once, so that one which cannot pass shows at once. Returns None if there is none."""
    from proctor.curate.review import run_kept

    return run_kept(open_project(project), on_progress)
