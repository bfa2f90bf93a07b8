"""`proctor calibrate` compares the judge with people's labels, or one column of a table with another."""

import logging
from pathlib import Path
from typing import Literal

from msgspec import structs

from proctor.calibration.agreement import PASS_MARK, TOLERANCE, Agreement, ScorePair, measure
from proctor.calibration.between_people import BetweenPeople, between_people
from proctor.calibration.judging import ask_each
from proctor.calibration.label_sheet import JudgedReply
from proctor.calibration.labels import Judgement, Labels, write_judgements
from proctor.calibration.status import calibration_of
from proctor.errors import RunStopped, SetupError
from proctor.files.layout import LABELS
from proctor.files.sheets import Row, Sheet, column_name, read_sheet
from proctor.judge.judge import Judge
from proctor.models.pool import Meter
from proctor.project.project import Project
from proctor.results.progress import OnProgress
from proctor.results.run import JudgePolicy
from proctor.text.display import one_line, table
from proctor.text.wording import counted, quote

_MOST_LISTED = 20
_SUMMARY_ROWS = ("total", "average", "mean")
_SCORE_WORDS = {"true": 1.0, "pass": 1.0, "yes": 1.0, "false": 0.0, "fail": 0.0, "no": 0.0}


logger = logging.getLogger(__name__)


class Calibrated(Agreement, frozen=True, kw_only=True):
    """What `calibrate` found. The inherited figures are for people's labels, or for models' if there are no others."""

    format: int = 1
    labels_by: Literal["person", "model"] | None = None
    """None for a table, which does not say."""
    judge: JudgePolicy | None = None
    calibrated: bool | None = None
    """None for a table, which can calibrate no judge version."""
    status: str = ""
    random: Agreement | None = None
    models: Agreement | None = None
    between_people: BetweenPeople | None = None
    waiting: int = 0
    """Replies or rows without a label."""
    unjudged: int = 0
    """Labels without a score by the judge."""
    error: str | None = None
    """Why the judge gave none."""


async def _judge(judge: Judge, meter: Meter, reply: JudgedReply) -> Judgement:
    score = await judge.score(meter, reply.question, reply.input, reply.transcript)
    return Judgement(score.value, score.reason)


async def calibrate(project: Project, on_progress: OnProgress | None = None) -> Calibrated:
    """Have today's judge score each labelled reply that it has not scored yet, and compare."""
    project.require_readable()  # The suites say which replies are held out.
    labels = Labels.to_show(project)
    labelled = labels.labelled("model") | labels.labelled("person")
    if not labelled:
        if labels.replies:
            fix = "Score those that wait: proctor calibrate --label"
        else:
            fix = "Run: proctor calibrate --collect 20"
        raise SetupError.of(f"No reply under {LABELS} has a score.", fix)
    policy, fault = project.judge().policy, None
    missing = {id: reply for id, reply in labelled.items() if id not in labels.judgements.get(policy, {})}
    logger.info("Judge version %d has yet to score %d of %d labels", policy.version, len(missing), len(labelled))
    if missing:
        answers = await ask_each(project, missing, _judge, on_progress)
        if answers.given:
            write_judgements(project.root, policy, answers.given, [])
        labels, fault = Labels.to_show(project), answers.fault
    status = calibration_of(labels, policy, project.config.calibration)
    shown = status.people or status.models
    if not shown:
        raise RunStopped(f"The judge scored none of the labelled replies. {fault}")
    return Calibrated(
        **structs.asdict(shown),
        labels_by="person" if status.people else "model",
        judge=policy,
        calibrated=status.calibrated,
        status=status.sentence,
        random=status.random,
        models=status.models,
        between_people=between_people(labels),
        waiting=len(labels.waiting()),
        unjudged=len(labelled.keys() - labels.judgements[policy].keys()),
        error=fault,
    )


def calibrate_table(path: Path | str, human: str, judge: str, scale: tuple[float, float] = (0, 1)) -> Calibrated:
    """Compare two columns of a CSV or xlsx file. `scale` is the lowest and the highest possible score."""
    columns = column_name(human), column_name(judge)
    if columns[0] == columns[1]:
        raise SetupError.of(f"{quote(human)} is given for both sides, so they would always agree.", "Name two columns.")
    if not scale[0] < scale[1]:
        raise SetupError.of("The scale does not rise.", "Give the lowest score, then the highest.")
    sheet = read_sheet(Path(path), columns)
    name, note = sheet.first_of("case", "id", "item"), sheet.first_of("note", "notes")
    pairs, waiting, unjudged = [], 0, 0
    for row in sheet.rows:
        human_score, judge_score = (_score(sheet, row, column, scale) for column in columns)
        if name and row.cells[name].lower() in _SUMMARY_ROWS:
            raise SetupError.of("This row sums up the others.", "Remove it, or rename it.", sheet.file, row.number)
        if human_score is None:
            waiting += 1
        elif judge_score is None:
            unjudged += 1
        else:
            called = row.cells[name] if name and row.cells[name] else f"{sheet.file}:{row.number}"
            pairs.append(ScorePair(human_score, judge_score, called, note=row.cells[note] if note else ""))
    agreement = measure(pairs)
    if agreement is None:
        raise SetupError.of("No row has both scores.", f"Fill in {quote(human)} and {quote(judge)}.", sheet.file)
    return Calibrated(**structs.asdict(agreement), waiting=waiting, unjudged=unjudged)


def _score(sheet: Sheet, row: Row, column: str, scale: tuple[float, float]) -> float | None:
    """Read a cell as a score from 0 to 1. Returns None if it is empty."""
    typed = row.cells[column]
    if not typed:
        return None
    if typed.lower() in _SCORE_WORDS:
        return _SCORE_WORDS[typed.lower()]
    low, high = scale
    score = sheet.number(row, column)
    if not low <= score <= high:
        message = f"{sheet.columns[column]} is {typed}, and scores run from {low:g} to {high:g}."
        raise SetupError.of(message, "Mend it, or give the scale, such as --scale 1 5.", sheet.file, row.number)
    return (score - low) / (high - low)


def _disagreements(pairs: list[ScorePair], labeller: str) -> list[str]:
    if not pairs:
        return []
    listed = pairs[:_MOST_LISTED]
    rows = [(one_line(pair.name, 120), f"{labeller} {pair.human:.2f}", f"judge {pair.judge:.2f}") for pair in listed]
    which = ", the widest" if len(listed) < len(pairs) else ""
    lines = [f"{counted(len(pairs), 'disagreement')}{which}:"]
    for pair, line in zip(listed, table(rows), strict=True):
        lines.append(line)
        if pair.note:
            lines.append(f"      {labeller}: {one_line(pair.note, 240)}")
        if pair.reason:
            lines.append(f"      judge: {one_line(pair.reason, 240)}")
    return [*lines, ""]


def _kappa(kappa: float | None) -> str:
    return "undefined: every score is the same" if kappa is None else f"{kappa:.2f}"


def _between_people(found: BetweenPeople) -> list[str]:
    pairs = [
        (one_line(" and ".join(pair.names), 120), str(pair.agreement), f"kappa {_kappa(pair.kappa)}")
        for pair in found.pairs
    ]
    lines = ["", f"Of the replies that several people labelled, they agree on {found.agreement}:", *table(pairs)]
    for dispute in found.disputes[:_MOST_LISTED]:
        lines.append(f"  They differ on {one_line(dispute.name, 120)}")
        lines += [f"      {one_line(f'{one.name}: {one.score:.2f} {one.note}', 240)}" for one in dispute.opinions]
    return lines


def _rates(agreement: Agreement) -> list[tuple[str, str]]:
    return [
        ("Within 0.25", f"{agreement.agreement:.0%} (95% interval {agreement.low:.0%} to {agreement.high:.0%})"),
        ("Kappa", _kappa(agreement.kappa)),
        ("Wrongly passed", str(agreement.wrongly_passed or f"unknown: no label is under {PASS_MARK}")),
        ("Wrongly failed", str(agreement.wrongly_failed or f"unknown: every label is under {PASS_MARK}")),
    ]


def render(result: Calibrated) -> str:
    """Write the result for a terminal: the disagreements, the rates, and a summary in the last line."""
    by_model = result.labels_by == "model"
    lines = [*_disagreements(result.disagreements, "model" if by_model else "human"), *table(_rates(result), "")]
    if result.random:
        lines += ["", f"On the {counted(result.random.n, 'label')} drawn at random, which alone give unbiased rates:"]
        lines += table(_rates(result.random))
    if result.between_people:
        lines += _between_people(result.between_people)
    notes = list(result.cautions)
    if models := result.models:
        other = "These are a model's labels" if by_model else f"It agrees with {models.agreed} of {models.n} by models"
        notes.append(f"{other}, which do not count towards calibration.")
    if result.waiting:
        how = " Label them: proctor calibrate --label" if result.judge else ""
        notes.append(f"Left out: {result.waiting:,} without a label.{how}")
    if result.unjudged:
        notes.append(f"Left out: {result.unjudged:,} without a score by the judge. {one_line(result.error or '', 600)}")
    offset = round(result.offset, 2) + 0  # Adding 0 turns -0.0 into 0.0.
    last = f"Agreement {result.agreed} of {result.n} (within {TOLERANCE}); the judge's mean offset is {offset:+.2f}"
    return "\n".join([*lines, "", *(note.rstrip() for note in [*notes, result.status] if note), last])
