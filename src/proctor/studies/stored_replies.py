"""A stored trial as the judge saw it."""

from proctor.agents.answers import plain
from proctor.cases import Case, Selection
from proctor.cases.placeholders import filled_case
from proctor.judge.label_sheet import Reply
from proctor.results import Trial
from proctor.transcript import Transcript


def case_as_run(selection: Selection, trial: Trial) -> Case:
    """With the values that its placeholders had."""
    if not selection.has_placeholders:
        return selection.case
    return filled_case(selection.case, lambda name: trial.values.get(name, f"${{{name}}}"))


def first_input(transcript: Transcript) -> str:
    return next((line.text for line in transcript.messages if line.role == "user"), "")


def judged_replies(selection: Selection, trial: Trial) -> list[tuple[Reply, float, str]]:
    """Each part of a trial that the judge scored, with that score and its reason."""
    case, found = case_as_run(selection, trial), []
    for check in trial.checks:
        expect = case.turns[check.turn - 1].expect if check.turn and case.turns else case.expect
        if check.check == "judge" and check.score is not None and expect and expect.question:
            transcript = trial.turns[check.turn - 1] if check.turn else trial.transcript
            input = first_input(transcript) if case.turns or case.user or case.options else plain(case.input)
            reply = Reply.of(expect.question, input, transcript, case=selection.name, kind=case.kind)
            found.append((reply, check.score, check.reason))
    return found
