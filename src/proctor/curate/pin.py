"""`proctor pin` turns a failed trial, or a logged turn, into a regression case that would have caught it."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct, structs

from proctor.analysis.show import find_trials, most_telling
from proctor.cases import Case, Expect, Selection
from proctor.cases.content import asked_digest, encode_stably, with_code
from proctor.cases.placeholders import filled_case
from proctor.cases.scoring import explain, function_name, run_checks
from proctor.cases.stored_scoring import stored_score
from proctor.cases.suite import with_defaults
from proctor.checks import Score
from proctor.checks.expect import CALL_OPTIONS, SOFT_BY_DEFAULT, check_names, threshold_of
from proctor.curate.candidates import Candidate, Candidates, ReviewState, decode_case
from proctor.curate.destination import Destination
from proctor.curate.incidents import logged_trial, score_logged
from proctor.errors import Problem, SetupError, TrialError
from proctor.files.io import digest
from proctor.project.project import Project
from proctor.redaction import redacted
from proctor.results.trial import CheckResult, Trial
from proctor.text.wording import as_text, glimpse, join, quote
from proctor.transcripts.transcript import Transcript
from proctor.worker.loop import run_sync

_GIVE_ONE = "Say what should have held, with --calls, --never-calls, --contains, --excludes or --expect."
_ANY_ANSWER = {"matches": [r"\S"]}


_ChecksByTurn = dict[int | None, dict[str, Any]]
"""The `expect` of each turn by its number, and that of the whole case under None."""

logger = logging.getLogger(__name__)


class Pinned(Struct, kw_only=True):
    """The case that `pin` added."""

    format: int = 1
    name: str
    file: str
    case: dict[str, Any]
    caught: str
    """What its assertion says of the trial."""


def _import_path(code: Any) -> str:
    """Name a function or a type as "module:name". A Python suite holds the object, but a data file cannot."""
    module, name = getattr(code, "__module__", ""), getattr(code, "__qualname__", "<")
    if "<" in name or module.startswith("_proctor_suite_"):
        raise SetupError.of(
            f"The case holds {glimpse(code, 60)}, which cannot be imported.", "Move it to evals/_files/."
        )
    return f"{module}:{name}"


def _as_written(project: Project, selection: Selection) -> Case:
    """Return a case with its defaults applied, and with its code still named and not loaded."""
    origin, usual = project.origin(selection), project.suites[selection.home].settings.defaults
    files = project.loader.files[selection.home]
    return next(
        with_defaults(case, read.settings.defaults or usual)
        for read in files
        for case, at in read.cases
        if at is origin
    )


def _filled(case: Case, trial: Trial) -> Case:
    """Fill a case's placeholders with the values that they had in the trial."""

    def value_of(name: str) -> Any:
        if name not in trial.values:
            raise SetupError.of(f"${{{name}}} was not stored with the trial.", "Add it to the case, and run that.")
        return trial.values[name]

    try:
        return filled_case(case, value_of)
    except TrialError as error:
        raise SetupError.of(f"The trial cannot be scored: {error}.") from None


def _replay_checks(case: Case, trial: Trial, *, safety: bool) -> list[CheckResult]:
    """Run the case's checks on the stored transcript.

    Unlike a rescore, this calls neither users' functions nor the judge. They keep what they said of the trial, since
    that is the failure to pin.
    """

    async def call(function: Callable[..., Any], _: Transcript, turn: int | None) -> Score:
        return stored_score(trial, function_name(function), turn) or Score.ok()

    async def judge(*_: Any) -> Score:
        return stored_score(trial, "judge", None) or Score.ok()

    return run_sync(run_checks(_filled(case, trial), trial.turns, safety=safety, call=call, judge=judge))


def _pick_checks(expect: Expect | None, checks: set[str]) -> dict[str, Any]:
    """Return only these checks of `expect`, with the settings that belong to them."""
    given = msgspec.to_builtins(expect, enc_hook=_import_path) if expect else {}
    keys = checks | set(CALL_OPTIONS if checks & {"calls", "calls_any"} else ())
    kept = {key: value for key, value in given.items() if key in keys}
    if expect and expect.relax and expect.relax.check in checks:
        kept["relax"] = given["relax"]
    return kept


def _as_hard(expect: dict[str, Any]) -> dict[str, Any]:
    """List under `hard` those checks that would otherwise be soft."""
    soft = sorted(SOFT_BY_DEFAULT & expect.keys())
    return {"hard": soft} | expect if soft else expect


def _checks_that_caught(written: Case, trial: Trial, results: list[CheckResult]) -> _ChecksByTurn:
    """Pick the checks that the trial failed, or else a `fields` check on which it fell short."""
    if trial.outcome.crashed:  # a crash fails any case, so this one only has to have a check
        own = written.expect or Expect()
        hard = {name for name in check_names(own) if threshold_of(own, name, safety=False)}
        return {None: _pick_checks(own, hard) or _ANY_ANSWER}
    failed = [result for result in results if result.failed]
    if not failed:
        failed = [result for result in results if result.check == "fields" and (result.score or 0) < 1]
    names: dict[int | None, set[str]] = {}
    for result in failed:
        name = "label" if result.check == "consistent" else result.check.partition(":")[0]
        names.setdefault(result.turn if written.turns else None, set()).add(name)
    expects = {number: turn.expect for number, turn in enumerate(written.turns or (), 1)}
    return {turn: _pick_checks(expects[turn] if turn else written.expect, checks) for turn, checks in names.items()}


def _regression_case(written: Case, trial: Trial, checks: _ChecksByTurn) -> dict[str, Any]:
    """Write the pinned case, which has the trial's inputs and only these checks."""
    inputs = [turn.input for turn in written.turns or ()]
    if written.user:  # what the simulated user said that time, since it may never say it again
        inputs = [next(message.text for message in turn.messages if message.role == "user") for turn in trial.turns]
    bare = structs.replace(written, expect=None, turns=None, user=None, known_failure=None, pinned=True)
    case: dict[str, Any] = msgspec.to_builtins(bare, enc_hook=_import_path)
    if inputs:
        case.pop("input", None)
        case["turns"] = [{"input": input} for input in inputs]
        for number, turn in enumerate(case["turns"], 1):
            if number in checks:
                turn["expect"] = _as_hard(checks[number])
    if written.options and written.expect:
        checks = {None: {"label": written.expect.label} | checks.get(None, {})}
    if None in checks:
        case["expect"] = _as_hard(checks[None])
    return case


def pin(
    project: Project,
    case: str,
    *,
    run: str | None = None,
    trial: int | None = None,
    expect: dict[str, Any] | None = None,
    id: str | None = None,
    suite: str | None = None,
    held_out: bool = False,
) -> Pinned:
    """Add a pinned case that repeats a trial or a logged turn. It asserts `expect`, or else the failed checks."""
    if unscorable := sorted({"judge", "functions"} & set(expect or ())):
        message = f"A new `{unscorable[0]}` check cannot be tried on a stored trial."
        raise SetupError.of(message, "Add it to the case as a hard check, run that, and pin the failure.")
    project = Project(project.root)
    try:
        return _pin_trial(project, case, run, trial, expect, id, suite, held_out=held_out)
    except SetupError:
        # A failure in production may not recur in a trial, and a candidate that still waits has had none.
        logged = None if run or trial else Candidates(project).with_transcript(case)
        if logged is None:
            raise
    return _pin_logged(project, *logged, expect, id, suite, held_out=held_out)


def _pin_trial(
    project: Project,
    case: str,
    run: str | None,
    trial: int | None,
    expect: dict[str, Any] | None,
    id: str | None,
    suite: str | None,
    *,
    held_out: bool,
) -> Pinned:
    trials = [item for item in find_trials(project, case, run, held_out=held_out) if not item.control]
    chosen = [item for item in trials if trial in (None, item.number)]
    if not chosen:
        raise SetupError.of(f"There is no trial {trial}.", f"This case has {len(trials)}.")
    selection = project.selections.get(chosen[0].key)
    if selection is None:
        raise SetupError.of(f'The case "{case}" is no longer in a suite.', "Restore it, then pin it.")
    destination = _destination(project, suite or selection.home, selection.agent)
    written, caught = _from_any_trial(destination, selection, chosen, expect)
    return _add(destination, written, id or _pinned_id(selection.case.id, written), caught)


def _pin_logged(
    project: Project,
    candidate: Candidate,
    state: ReviewState,
    expect: dict[str, Any] | None,
    id: str | None,
    suite: str | None,
    *,
    held_out: bool,
) -> Pinned:
    """Pin the turn that a candidate was sampled from, whether the candidate still waits or is a case by now."""
    home = Destination(project, candidate.suite, candidate.agent)
    destination = _destination(project, suite or home.suite, home.agent)
    name = f"{candidate.suite}/{candidate.case.get('id')}"
    selection = project.selections.get(name)
    if selection and selection.held_out and not held_out:
        raise SetupError.of(f'"{name}" is held out.', "Add --held-out to pin it anyway.")
    written = decode_case(candidate.case)
    if written is None or candidate.transcript is None:
        raise SetupError.of(f"The candidate {candidate.name} is not a valid case.", "Edit it with: proctor review")
    written = with_defaults(written, home.defaults)
    if selection and state != "waiting":
        written = _as_written(project, selection)
    which = f"The logged turn of {name}"
    if as_text(written.input) != candidate.transcript.first_input or written.turns or written.user:
        raise SetupError.of(f"{which} had another input than the case has now.", "Run the case, and pin its trial.")
    asserted = decode_case({"id": "new", "expect": expect}) if expect else written
    trial = logged_trial(candidate.transcript, (asserted or written).expect, lacks_arguments=candidate.lacks_arguments)
    checks: _ChecksByTurn = {None: expect} if expect else {}
    if not expect:
        with project.inside():
            loaded = with_code(written)
        [trial] = score_logged(home, [(loaded, trial)])
        checks = _checks_that_caught(written, trial, trial.checks)
    advice = "Private values in it are masked, unless it was sampled with --no-mask."
    if not checks:
        raise SetupError.of(f"{which} failed no hard check.", f"{_GIVE_ONE} {advice}")
    calls = join(call.tool for call in candidate.transcript.calls) or "no tool"
    advice = f"It called {calls}, and answered {quote(candidate.reply)}. {advice}"
    case, caught = _caught_by(destination, written, trial, checks, which, advice)
    is_free = f"{destination.suite}/{written.id}" not in project.loader.origins
    pinned = _add(destination, case, id or (written.id if is_free else _pinned_id(written.id, case)), caught)
    if state == "waiting":
        Candidates(project).move(candidate, "logged")
    return pinned


def _destination(project: Project, suite: str, agent: str) -> Destination:
    destination = Destination(project, suite, agent)
    if destination.agent != agent:
        raise SetupError.of(f'The suite "{destination.suite}" is of another agent.', "Name another with --suite.")
    return destination


def _pinned_id(id: str, case: dict[str, Any]) -> str:
    return f"{id}-pinned-{digest(encode_stably(case))[:4]}"


def _add(destination: Destination, case: dict[str, Any], id: str, caught: str) -> Pinned:
    case["id"], name = id, f"{destination.suite}/{id}"
    if name in destination.project.loader.origins:
        raise SetupError.of(f"There is a case {name} already.", "If this is another bug, name it with --id.")
    _refuse_faults(destination, case)
    destination.add([case])
    return Pinned(name=name, file=destination.file, case=case, caught=caught)


def _refuse_faults(destination: Destination, case: dict[str, Any]) -> None:
    if redacted(case) != case:
        raise SetupError.of("The pinned case would hold a secret.", "Write it by hand, in a suite in Python.")
    if problems := destination.problems([case])[0]:
        raise SetupError(*(Problem(f"The pinned case: {problem.message}", problem.fix) for problem in problems))


def _from_any_trial(
    destination: Destination, selection: Selection, trials: list[Trial], expect: dict[str, Any] | None
) -> tuple[dict[str, Any], str]:
    """Make the case from the worst trial, or else from another: a new assertion may catch a trial that passed."""
    worst = most_telling(trials)
    others = [trial for trial in trials if trial is not worst and trial.key == worst.key]
    refusals = []
    for trial in [worst, *others]:
        logger.info("Trying to pin trial %d of %s", trial.number, selection.name)
        try:
            return _from_trial(destination, selection, trial, expect)
        except SetupError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _from_trial(
    destination: Destination, selection: Selection, trial: Trial, expect: dict[str, Any] | None
) -> tuple[dict[str, Any], str]:
    """Make the case from one trial, and say how the trial fails it. Refuses a case that the trial would pass."""
    project, which = destination.project, f"Trial {trial.number} of {selection.name}"
    if trial.outcome.status == "errored" and not expect:
        raise SetupError.of(f"{which} could not be measured, which is no fault of the agent.", "Run it again.")
    case_now = _filled(selection.case, trial) if selection.has_placeholders else selection.case
    if trial.asked != asked_digest(case_now):
        raise SetupError.of(f"{which} had another input than the case has now.", "Run it again.")
    written = _as_written(project, selection)
    checks: _ChecksByTurn
    if expect:
        checks = {None: expect}
    else:
        checks = _checks_that_caught(written, trial, _replay_checks(selection.case, trial, safety=selection.safety))
    if not checks:
        raise SetupError.of(f"{which} failed no hard check.", _GIVE_ONE)
    advice = f"See what the agent did with: proctor show {selection.name}"
    return _caught_by(destination, written, trial, checks, which, advice)


def _caught_by(
    destination: Destination, written: Case, trial: Trial, checks: _ChecksByTurn, which: str, advice: str
) -> tuple[dict[str, Any], str]:
    """Write the pinned case, and try it on the trial that `which` names."""
    case = _regression_case(written, trial, checks)
    if destination.settings.safety:  # Every check of a safety suite is hard already.
        for part in (case, *case.get("turns", ())):
            part.get("expect", {}).pop("hard", None)
    _refuse_faults(destination, case)
    if trial.outcome.crashed:
        return case, trial.outcome.reason
    decoded = decode_case(case)
    assert decoded
    with destination.project.inside():
        results = _replay_checks(with_code(decoded), trial, safety=bool(destination.settings.safety))
    failed = [result for result in results if result.failed]
    if not failed:
        unsure = explain([result for result in results if result.score is None])
        message = f"{which} does not fail this assertion, so it would not have caught the bug. {unsure}".strip()
        raise SetupError.of(message, advice)
    return case, explain(failed)
