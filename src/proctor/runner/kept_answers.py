"""Main's kept answers: a recorded run writes them, its history entry vouches for them, and a gate reads them.

Each recorded run has a folder in .proctor/answers, with a file for each case.
"""

import hashlib
import logging
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from proctor.baselines.history import History, data_branch_tips
from proctor.baselines.renames import results_in
from proctor.cases import Selection
from proctor.errors import ProctorError, SetupError
from proctor.files.io import private_folder, read_bytes, write_whole
from proctor.files.layout import ANSWERS
from proctor.models.answers.case_file import FILE_NAME, decode_case, encode_case, file_name
from proctor.models.answers.ids import mark_fresh_ids
from proctor.models.answers.kept import KeptCase, KeptTrial
from proctor.project.project import Project
from proctor.results.run import Run
from proctor.results.trial import Outcome
from proctor.runner.gateways import Gateways, models_in_answers
from proctor.runner.key_names import note_key_names, variables_at_hand

WhyNot = Literal["none kept", "too old", "not main's", "damaged", "gateway edited"]

_log = logging.getLogger(__name__)


class MainsAnswers(NamedTuple):
    """Each case that was asked for is in `cases` or in `missing`."""

    cases: dict[str, KeptCase]
    missing: dict[str, WhyNot]
    held: set[str]
    """The cases whose answers do not stand for their baseline, since main was found worse then or since."""
    topped_up: set[str]
    """Those whose answers are from a top-up."""


class _Vouched(NamedTuple):
    key: str
    run: Run
    path: Path
    content: bytes | None
    """None if the file has been altered."""
    is_held: bool


def answers_folder(root: Path) -> Path:
    return root / ANSWERS


def kept_outcome(trial: KeptTrial) -> Outcome:
    """How a kept trial ended on main."""
    return msgspec.convert(trial.outcome, Outcome)


def kept_answers(
    project: Project,
    history: Iterable[Run],
    keys: Collection[str],
    now: datetime,
    max_days: int | None = None,
    existing: Mapping[str, Selection] | None = None,
    base: str | None = None,
) -> MainsAnswers:
    """Read the newest answers that a run in `history` vouches for, which must come newest first and be trusted.

    `max_days` takes the place of `stale_days` under [gate], and `existing` that of the project's cases.
    A case that was renamed gets its answers with the `key` that it had. `base` is the commit that a gate compares with.
    """
    oldest = now - timedelta(max_days or project.config.gate.stale_days)
    files = _files_by_name(project.root)
    found = MainsAnswers(
        {}, {key: "not main's" if file_name(key) in files else "none kept" for key in keys}, set(), set()
    )
    existing = project.selections if existing is None else existing
    gateways = Gateways(project)
    for key, run, _, content, is_held in _vouched_for(history, keys, existing, files, oldest):
        case = _sound_case(content) if content else None
        models = models_in_answers(case) if case else set()
        if case is None:
            found.missing[key] = "damaged"
        # Answers that a later run only reused are as old as when the model gave them.
        elif min(run.started, *(trial.made for trial in case.trials)) < oldest:
            found.missing[key] = "too old"
        elif gateways.edited_since(run.commit, models) or gateways.edited_since(base, models):
            found.missing[key] = "gateway edited"
        else:
            found.cases[key], case.vouched_by = case, run.id
            del found.missing[key]
            if is_held:
                found.held.add(key)
            if run.top_up:
                found.topped_up.add(key)
    return found


class AnswerKeeper:
    """Writes a recorded run's answers as its trials end, so that a kill loses none that --resume would not make."""

    def __init__(self, project: Project, run_id: str) -> None:
        self._project = project
        self._folder = answers_folder(project.root) / run_id

    def add(self, key: str, trial: KeptTrial) -> None:
        if trial.exchanges:
            case = self._read(key)
            case.put(trial)
            self._write(case)

    def finish(self, run: Run, outcomes: Mapping[str, Mapping[int, Outcome]]) -> None:
        """Complete each case's file and put its digest in the run. Then delete the answers that nothing needs.

        `outcomes` are those of the run's trials, by case and number.
        """
        for result in (result for suite in run.suites for result in suite.cases):
            written = self._read(result.key)
            made = sorted(outcomes.get(result.key, {}).items())
            # An agent that only crashed may well have answers to keep once it is mended.
            has_worked = any(outcome.status != "errored" and not outcome.crashed for _, outcome in made)
            testing_roles = self._project.selections[result.key].testing_roles
            result.always_live = has_worked and not any(
                one.can_spare_the_agent(testing_roles) for one in written.trials
            )
            if not written.trials:
                continue
            if trials := [_as_it_ended(written, number, outcome, run) for number, outcome in made]:
                mark_fresh_ids(trials)
                result.answers = _digest(self._write(KeptCase(result.key, result.hash, trials)))
        try:
            self._prune(run)
        except (ProctorError, OSError) as error:
            _log.warning("Old answers were not deleted: %s", error)

    def note_keys(self, agent: str, names: Iterable[str]) -> None:
        """A key that the agent finds by itself, as in a vault, is left out: a placeholder could come to hide it."""
        note_key_names(self._folder.parent, agent, [name for name in names if name in self._variables_at_hand])

    @cached_property
    def _variables_at_hand(self) -> set[str]:
        return variables_at_hand(self._project.root)

    def discard(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self._folder / file_name(key)).unlink(missing_ok=True)

    def _read(self, key: str) -> KeptCase:
        try:
            return decode_case(read_bytes(self._folder / file_name(key)), key)
        except SetupError:
            return KeptCase(key)

    def _write(self, case: KeptCase) -> bytes:
        private_folder(self._project.root)
        content = encode_case(case)
        write_whole(self._folder / file_name(case.key), content)
        return content

    def _prune(self, run: Run) -> None:
        """Delete earlier runs' files of the cases that this run made or that are gone, unless main vouches for them."""
        project, repository = self._project, self._project.repository
        keys = {file_name(key): key for key in project.selections}
        earlier = {
            name: older
            for name, paths in _files_by_name(project.root).items()
            if (older := [path for path in paths if path.parent.name < run.id])
        }
        made = {file_name(key) for key in run.cases}
        outdated = {name: paths for name, paths in earlier.items() if name in made or name not in keys}
        needed = set()
        if outdated and repository:
            main = repository.resolve(repository.main_ref() or "HEAD")
            tips = data_branch_tips(repository, project.config.ci.data_branch)
            history = History(None, repository, [*tips, *filter(None, [main])])
            # A case that only this branch has deleted is still main's.
            mains_cases = next((each.cases for each in history if not each.top_up), {}) if run.commit != main else {}
            oldest = run.started - timedelta(project.config.gate.stale_days)
            vouched = _vouched_for(history, {*keys.values(), *mains_cases}, project.selections, outdated, oldest)
            needed = {one.path for one in vouched if one.content}
        for path in {path for paths in outdated.values() for path in paths} - needed:
            path.unlink(missing_ok=True)
        for folder in answers_folder(project.root).glob("*/"):
            if folder.name <= run.id and folder.is_dir() and not any(folder.glob("*.json")):
                shutil.rmtree(folder)


def _as_it_ended(written: KeptCase, number: int, outcome: Outcome, run: Run) -> KeptTrial:
    """A trial whose worker was lost has no answers, but to leave it out would flatter the case."""
    kept = written.trial(number)
    # Where only one of the two errored, the answers are those of an attempt that --resume has since replaced.
    if kept and (kept_outcome(kept).status == "errored") == (outcome.status == "errored"):
        return kept
    why = "its model calls were not seen"
    return KeptTrial(number, run.started, not_reusable=why, outcome=msgspec.to_builtins(outcome))


def _sound_case(content: bytes) -> KeptCase | None:
    try:
        case = decode_case(content, "")
        return case if [kept_outcome(trial) for trial in case.trials] else None
    except (SetupError, msgspec.ValidationError):
        return None


def _files_by_name(root: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in answers_folder(root).glob("*/*.json"):
        if FILE_NAME.fullmatch(path.name):
            files.setdefault(path.name, []).append(path)
    return files


def _digest(content: bytes) -> str:
    """Longer than Proctor's other hashes, since it must hold against someone who tries to match it."""
    return hashlib.sha256(content).hexdigest()[:32]


def _vouched_for(
    history: Iterable[Run],
    keys: Iterable[str],
    existing: Mapping[str, Selection],
    files: Mapping[str, list[Path]],
    oldest: datetime,
) -> Iterator[_Vouched]:
    """Yield each case's newest file that a run vouches for.

    The history is read no further than to the first run that is older than `oldest`.
    """
    may_be_renamed = bool(files.keys() - map(file_name, existing))
    waiting = {key for key in keys if may_be_renamed or file_name(key) in files}
    held = set()
    for run in history if waiting else ():
        for key, result in results_in(run, sorted(waiting), existing).items():
            if result.held and not run.route:
                held.add(key)
            for path in sorted(files.get(file_name(result.key), []), reverse=True) if result.answers else ():
                content = _content(path)
                is_vouched_for = _digest(content) == result.answers
                # The folder of a shard has another name than the merged run, so the digest alone decides.
                if is_vouched_for or path.parent.name == run.id:
                    yield _Vouched(key, run, path, content if is_vouched_for else None, key in held)
                    waiting.remove(key)
                    break
        if not waiting or run.started < oldest:
            return


def _content(path: Path) -> bytes:
    with suppress(SetupError):
        if path.is_file():
            return read_bytes(path)
    return b""
