"""`proctor prompt promote` and `rollback` set the production version of a prompt. It must have passed a gate."""

import logging
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from proctor.baselines.history import history_of
from proctor.errors import SetupError
from proctor.files.io import read_text
from proctor.project.project import Project
from proctor.prompts.load import releases_path
from proctor.prompts.lookup import (
    SHORT_HASH,
    Release,
    find_hash,
    find_prompt,
    prompt_hash,
    prompt_text,
    read_releases,
    runs_with_prompt,
    write_releases,
)
from proctor.results.run import Run
from proctor.text.wording import join

_RUN_THE_GATE = "Run `proctor gate` on it."


logger = logging.getLogger(__name__)


class Promotion(Struct, kw_only=True):
    """What a promotion or a roll-back put in production."""

    format: int = 1
    file: str
    """Where the promoted text is kept."""
    hash: str
    """The version that is now in production."""
    replaced: str | None
    run: str
    verdict: str | None = None
    """Of that gate. None after a roll-back."""


def _require_passing_gate(project: Project, agent: str, hash: str, runs: list[Run], damaged: str) -> Run:
    """Return the newest gate that passed on this text. `runs` is newest first.

    The text is refused if a gate failed on it and no later gate passed on the same cases, or if no passing gate ran one
    of the safety or pinned cases. No pass counts from before the `damaged` run, which may be a gate that failed.
    """
    own = {key: item for key, item in project.selections.items() if item.agent == agent}
    version = f'version {hash[:SHORT_HASH]} of the prompt of "{agent}"'
    passed: list[Run] = []
    covered: set[str] = set()
    is_outdated = False
    for run in runs:
        if run.command != "gate" or agent not in run.prompts or run.prompts[agent].hash != hash:
            continue
        tried = {key for key, case in run.cases.items() if key in own and own[key].hash == case.hash}
        partial = run.shard or any(suite.subset == "only" for suite in run.suites)
        overridden = any(finding.kind == "override" for finding in run.findings)
        if run.verdict in ("pass", "warn") and tried and not partial and not overridden:
            if run.id < damaged:
                is_outdated = True
                continue
            passed.append(run)
            covered |= tried
        elif run.verdict == "fail" and not tried <= covered:
            raise SetupError.of(
                f"The gate {run.id} failed on {version}, and no later gate passed on the same cases.",
                f"See why with `proctor show --run {run.id}`.",
            )
    untried = [item for key, item in own.items() if item.guarded and key not in covered]
    if is_outdated and (untried or not passed):
        raise SetupError.of(f"The run {damaged} is damaged, and may be a gate that failed on {version}.", _RUN_THE_GATE)
    if not passed:
        fix = f"{_RUN_THE_GATE} A `run`, a lone shard or a narrowed gate does not count."
        raise SetupError.of(f"No gate has passed on {version}.", fix)
    if untried:
        cases = join(f"the {'safety' if item.safety else 'pinned'} case {item.name}" for item in untried)
        raise SetupError.of(f"No gate has passed on {version} with {cases}.", f"{_RUN_THE_GATE} Leave out --smoke.")
    logger.info("The gate %s passed on %s", passed[0].id, version)
    return passed[0]


def _newest_damaged_run(project: Project) -> str:
    """The id of the newest run of which no record can be read, in the store or the history, or else ""."""
    history = history_of(project)
    readable = {run.id for source in (history, project.store.runs()) for run in source}
    ids = {*project.store.ids(), *(name.removesuffix(".json") for name in history.damaged)}
    return max((run_id for run_id in ids - readable if run_id[:8].isdecimal()), default="")  # not a stray file's name


def _releases_file(file: str) -> str:
    return releases_path(Path(file)).as_posix()


def promote(project: Project, agent: str | None = None, *, version: str | None = None) -> Promotion:
    """Make a version of the prompt the production one. By default it is the file as it is now."""
    prompt = find_prompt(project, agent)
    project.require_readable()
    # Agents that share the file get the new text together, so each must have passed on it.
    tested = {item.agent for item in project.selections.values()}
    sharing = [name for name, own in project.config.agents.items() if own.prompt == prompt.file and name in tested]
    agents = sharing or [prompt.agent]
    runs = runs_with_prompt(project, agents)
    hash = prompt_hash(read_text(project.root / prompt.file, prompt.file))
    if version is not None:
        hash = find_hash(version, [hash, *(run.prompts[a].hash for run in runs for a in agents if a in run.prompts)])
    damaged = _newest_damaged_run(project)
    gates = [_require_passing_gate(project, name, hash, runs, damaged) for name in agents]
    gate = next((run for run in gates if run.verdict == "warn"), gates[0])  # A warning must not go unreported.
    text = prompt_text(project, prompt.file, hash)
    if text is None:
        raise SetupError.of(f"The text of version {hash[:SHORT_HASH]} is not here.", "Fetch the commit that has it.")
    stored = read_releases(project.root, prompt.file)
    replaced = stored.not_withdrawn[-1].hash if stored.not_withdrawn else None
    if replaced != hash:
        now = datetime.now(UTC)
        stored.releases.append(
            Release(hash=hash, promoted=now, run=gate.id, commit=gate.commit, lines=text.split("\n"))
        )
        write_releases(project.root, prompt.file, stored)
    file = _releases_file(prompt.file)
    return Promotion(file=file, hash=hash, replaced=replaced, run=gate.id, verdict=gate.verdict)


def roll_back(project: Project, agent: str | None = None) -> Promotion:
    """Return to the version that was in production before. It needs no run, no history and no model."""
    file = find_prompt(project, agent).file
    stored = read_releases(project.root, file)
    if len(stored.not_withdrawn) < 2:
        raise SetupError.of(f"No earlier version of {file} was promoted.", "Promote another with --version HASH.")
    *_, earlier, latest = stored.not_withdrawn
    latest.withdrawn = datetime.now(UTC)
    write_releases(project.root, file, stored)
    return Promotion(file=_releases_file(file), hash=earlier.hash, replaced=latest.hash, run=earlier.run)
