"""Which prompt a command means, and the runs that used its file."""

from collections.abc import Iterable
from typing import NamedTuple

from proctor.errors import SetupError, suggest
from proctor.project.config import CONFIG
from proctor.project.project import Project
from proctor.results import Run
from proctor.store.runs import read_run

SHORT_HASH = 8


class PromptFile(NamedTuple):
    agent: str
    file: str


def find_prompt(project: Project, name: str | None) -> PromptFile:
    """By its agent's name or its path. With only one prompt, neither is needed."""
    prompts = [PromptFile(agent, own.prompt) for agent, own in project.config.agents.items() if own.prompt]
    if not prompts:
        raise SetupError.of("No agent has a prompt file.", 'Add prompt = "prompts/NAME.md" to its table.', CONFIG)
    if name is None and len(prompts) > 1:
        raise SetupError.of("Several agents have a prompt.", f"Name one: {', '.join(p.agent for p in prompts)}.")
    for prompt in prompts:
        if name is None or name == prompt.agent or project.root / name == project.root / prompt.file:
            return prompt
    raise SetupError.of(f'No agent "{name}" has a prompt.', suggest(name or "", [p.agent for p in prompts], "agents"))


def runs_with_prompt(project: Project, agents: Iterable[str]) -> list[Run]:
    """Stored and recorded runs, newest first. A sweep tries other models, and a swapped prompt was never the file."""
    names = list(agents)

    def counts(run: Run) -> bool:
        return run.command != "sweep" and any(a in run.prompts and not run.prompts[a].swapped for a in names)

    stored = (read_run(project.store.folder / f"{run_id}.json") for run_id in project.store.ids())
    runs = {run.id: run for source in (project.history(), stored) for run in source if counts(run)}
    return [runs[run_id] for run_id in sorted(runs, reverse=True)]


def find_hash(reference: str, known: Iterable[str]) -> str:
    matching = sorted({hash for hash in known if reference and hash.startswith(reference)})
    if len(matching) != 1:
        count = "Several versions match" if matching else "No version matches"
        raise SetupError.of(f'{count} "{reference}".', "Give a hash that `proctor prompt log` shows.")
    return matching[0]
