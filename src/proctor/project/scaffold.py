"""`init`: a project for the agents that a folder has, or else a small one that runs as it stands."""

import json
import os
import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct

from proctor.cases.schema import SCHEMA, suite_schema_json
from proctor.discovery.found import IN_GLUE, SEARCHED_FOLDER, FoundAgent
from proctor.discovery.search import Search
from proctor.errors import Problem, SetupError
from proctor.files.io import private_folder, write_whole
from proctor.files.layout import AWAITS_WORKFLOW, CONFIG, EVALS, FILES
from proctor.project.first_suite import asked_tools, first_suite, stubbed_tools
from proctor.text.wording import counted, join

Choose = Callable[[list[FoundAgent]], Sequence[FoundAgent]]

_STARTER = Path(__file__).with_name("starter")
_APART = "agent-evals"
"""Where the project goes if the folder has an evals/ of its own, whose files would be taken for suites."""
_MOST_LISTED = 30
_LANES = """\
[lanes.pull-request]
on = ["pull_request", "merge_group"]
suites = {suites}

# It records the baseline and the answers that pull requests reuse, with five live trials of each case.
[lanes.nightly]
on = ["schedule", "manual"]
cron = "17 3 * * *"
suites = {suites}
record = true
"""


class NewProject(Struct, kw_only=True):
    """What `proctor init` did."""

    format: int = 1
    root: str
    files: list[str]
    agents: list[FoundAgent] = []
    """None for the starter."""
    to_do: list[str] = []


def new_project(folder: Path, wanted: Sequence[str], *, starter: bool, choose: Choose | None) -> NewProject:
    """Write a project. Nothing that exists is replaced, and nothing is written unless all can be."""
    if starter and wanted:
        raise SetupError.of("The starter has an agent of its own.", "Give --starter or --agent, and not both.")
    _refuse_to_replace([folder / CONFIG])
    search = Search(folder)
    agents = [] if starter else _chosen(search, wanted, choose)
    if not agents:
        sources = sorted(_STARTER.rglob("*.template"))
        files = {path.relative_to(_STARTER).with_suffix("").as_posix(): path.read_text("utf-8") for path in sources}
        has_code = not starter and search.files
        to_do = [
            "No agent was found, so this is the starter. For yours, delete these files and give --agent FILE:NAME."
        ]
        return NewProject(root=str(folder), files=_write(folder, files), to_do=to_do if has_code else [])

    layout = _Layout(folder, agents)
    files = {CONFIG: layout.config()}
    for agent in agents:
        files[f"{EVALS}/{agent.name}.yaml"] = first_suite(agent)
        if agent.glue:
            files[_glue_file(agent)] = agent.glue.replace(SEARCHED_FOLDER, layout.from_root(".", FILES))
    to_do = [*layout.notes, *(step for agent in agents for step in _to_do(agent))]
    root = folder / layout.root
    written = _write(root, files)
    private_folder(root)
    write_whole(root / AWAITS_WORKFLOW, b"")
    return NewProject(root=str(root), files=written, agents=agents, to_do=to_do)


def _chosen(search: Search, wanted: Sequence[str], choose: Choose | None) -> list[FoundAgent]:
    if wanted:
        picked = list({agent.place: agent for agent in map(search.pick, wanted)}.values())
        return _runnable([agent for agent in picked if agent.obstacle] or picked)
    agents = _runnable(search.agents)
    if len(agents) < 2:
        return agents
    if choose:
        return list(choose(agents))
    listed = join((f"{agent.name}  {agent.place}" for agent in agents), "\n  ", _MOST_LISTED)
    fix = f"Pick one or more, as in `proctor init --agent {agents[0].name}`. `proctor init --list` says more of each."
    raise SetupError.of(f"There are {len(agents)} agents here:\n  {listed}", fix)


def _runnable(agents: list[FoundAgent]) -> list[FoundAgent]:
    """Leave out those that cannot be run, unless that is all of them, which is an error that says why."""
    usable = [agent for agent in agents if not agent.obstacle]
    if agents and not usable:
        problems = [
            Problem(f"This is {agent.kind}, which Proctor cannot run yet.", agent.obstacle, agent.file, agent.line)
            for agent in agents[:_MOST_LISTED]
        ]
        fix = "Mend that and run `proctor init` again, or take `proctor init --starter` and write the agent's table."
        raise SetupError(*problems, Problem("Nothing was written.", fix))
    return usable


def _glue_file(agent: FoundAgent) -> str:
    return f"{FILES}/{agent.name.replace('-', '_')}_glue{agent.glue_suffix}"


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)


class _Layout:
    """Where the project goes, and how the agents' paths read from there."""

    def __init__(self, folder: Path, agents: list[FoundAgent]) -> None:
        self.agents = agents
        self.notes: list[str] = []
        homes = {agent.home for agent in agents} - {"."}
        if len(homes) > 1:
            fix = "Run `proctor init` in each, since a project's agents share one working folder."
            raise SetupError.of(f"These agents must be run from different folders: {join(sorted(homes))}.", fix)
        self.root = PurePosixPath(min(homes, default="."))
        if homes:
            self.notes.append(
                f"The project is in {self.root}/, since the agent finds its files or packages from there."
            )
        if _has_other_evals(folder / self.root):
            self.notes.append(
                f"The project is in {self.root / _APART}/, since {self.root / EVALS}/ has other things in it."
            )
            self.root /= _APART

    def from_root(self, path: str, inner: str = "") -> str:
        """Turn a path from the folder that was searched into one from the project's root, or from `inner` there."""
        return posixpath.relpath(f"/{path}", f"/{self.root / inner}")

    def config(self) -> str:
        tables = [self._table(agent) for agent in self.agents]
        folders = dict.fromkeys(self.from_root(folder) for agent in self.agents for folder in agent.python_path)
        if added := [folder for folder in folders if folder not in (".", "src")]:
            tables.append(f"[run]\npython_path = {_toml(added)}\n")
        return "\n".join([*tables, _LANES.format(suites=_toml([agent.name for agent in self.agents]))])

    def _table(self, agent: FoundAgent) -> str:
        settings, glue = dict(agent.settings), PurePosixPath(_glue_file(agent))
        if folder := str(settings.pop("folder", "")):
            glue_path = posixpath.relpath(f"/{self.root / glue}", f"/{folder}")
            settings["command"] = [glue_path if word == IN_GLUE else word for word in settings["command"]]
            settings |= {"folder": self.from_root(folder)} if self.from_root(folder) != "." else {}
        lines = [f"{key} = {_toml(value).replace(IN_GLUE, glue.stem)}" for key, value in settings.items()]
        return "\n".join([f"[agents.{agent.name}]", *lines, ""])


def _has_other_evals(root: Path) -> bool:
    evals = root / EVALS
    return evals.is_file() or (evals.is_dir() and any(not path.name.startswith(".") for path in evals.iterdir()))


def _to_do(agent: FoundAgent) -> list[str]:
    steps = [step.replace(IN_GLUE, _glue_file(agent)) for step in agent.to_do]
    if stubbed := stubbed_tools(agent):
        steps.append(f"{EVALS}/{agent.name}.yaml stubs {counted(len(stubbed), 'tool')}, whose own code is not tested.")
    real = [tool.name for tool in agent.tools if tool not in stubbed]
    real += ["those that could not be read from the source"] * agent.has_unread_tools
    if real:
        steps.append(
            f"These tools of {agent.name} have no stub, and run for real if the model calls them: {join(real)}."
        )
    if not asked_tools(agent):
        steps.append(
            f"{EVALS}/{agent.name}.yaml only shows that the agent answers. Add a case for what it is there to do."
        )
    return steps


def _refuse_to_replace(paths: list[Path]) -> None:
    if taken := [path.as_posix() for path in paths if os.path.lexists(path)]:
        raise SetupError.of(f"init would replace {', '.join(taken)}.", "Move what is there, or pick another folder.")


def _write(root: Path, texts: dict[str, str]) -> list[str]:
    files = {root / name: text.encode() for name, text in texts.items()} | {root / SCHEMA: suite_schema_json()}
    _refuse_to_replace(list(files))
    for path, content in files.items():
        write_whole(path, content)
    return [path.as_posix() for path in files]
