"""A project as it stands on disk."""

import os
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from proctor.cases import Selection
from proctor.cases.loading import SuiteLoader
from proctor.cases.selecting import Narrowing, select_cases
from proctor.cases.selection import SuitePlan, selections_of
from proctor.cases.suite_files import Origin
from proctor.errors import Problem, SetupError
from proctor.files.documents import KeyPath, TomlDocument
from proctor.files.io import private_folder, read_text
from proctor.files.layout import CONFIG
from proctor.garbage import building_to_last
from proctor.git import Repository
from proctor.project.config import decode_config
from proctor.redaction import known_secrets
from proctor.store.runs import RunStore
from proctor.user_code.imports import inside, load_reference

if TYPE_CHECKING:
    from proctor.judge.judge import Judge
    from proctor.models.pool import ModelPool


IN_PROCESS = "PROCTOR_IN_PROCESS"


def find_root(start: Path) -> Path:
    """The nearest folder, from `start` upwards, that has a proctor.toml."""
    start = start.resolve()
    for folder in (start, *start.parents) if start.is_dir() else ():
        if (folder / CONFIG).is_file():
            return folder
        if (folder / ".git").exists():
            break
    raise SetupError.of(f"There is no {CONFIG} in {start}.", "Write one with `proctor init`, or pick a folder with -C.")


class Project:
    """A folder with a proctor.toml. The config is read at once, and the suites when they are first needed."""

    def __init__(self, folder: Path | str = ".", *, in_process: bool = False) -> None:
        self.root = find_root(Path(folder))
        self.document = TomlDocument(CONFIG, read_text(self.root / CONFIG, CONFIG))
        self.config = decode_config(self.document)
        known_secrets.add_key_variables(self.config.key_variables)
        known_secrets.add_dotenv_files(self.root)
        self.store = RunStore(self.root)
        self.repository = Repository.around(self.root)
        self.prefix = self.repository.prefix if self.repository else ""
        """Its folder from the repository's root."""
        self.in_process = in_process or os.environ.get(IN_PROCESS) == "1"
        """Its code runs in this process and not in workers, for a debugger or for objects that live here."""
        self._prompts: dict[str, str | None] = {}
        self.prompt_texts: dict[str, str] = {}
        """By agent. Set an entry to try another prompt without touching its file."""

    @property
    def repository_root(self) -> Path:
        """The root of its repository, or without one, its own."""
        return self.repository.root if self.repository else self.root

    def inside(self) -> AbstractContextManager[None]:
        """Work in its root, with its modules importable."""
        return inside(self.root, self.config.run.python_path)

    @cached_property
    def loader(self) -> SuiteLoader:
        loader = SuiteLoader(self.root, {name: agent.role for name, agent in self.config.agents.items()})
        with self.inside(), building_to_last():
            loader.load()
        return loader

    @cached_property
    def suites(self) -> dict[str, SuitePlan]:
        """As much as could be read. `loader.problems` says what could not."""
        return self.loader.suites

    @cached_property
    def selections(self) -> dict[str, Selection]:
        return selections_of(list(self.suites.values()))

    @cached_property
    def main_branch(self) -> str:
        """The name of the branch that changes merge into."""
        return self.config.ci.main_branch or (self.repository.main_branch() if self.repository else "main")

    def require_readable(self) -> None:
        """Raise unless every suite could be read whole. A command that does not lint must not work on just a part."""
        if errors := [problem for problem in self.loader.problems if not problem.warning]:
            raise SetupError(*errors)

    def withholds(self, name: str) -> bool:
        """Say whether the case "suite/id" is held out, or may be, since its suite cannot be read whole."""
        selection = self.selections.get(name)
        return name.partition("/")[0] in self.loader.incomplete or bool(selection and selection.held_out)

    def origin(self, selection: Selection) -> Origin:
        """Say where a case is written."""
        return self.loader.origins[selection.name]

    def suite_problem(self, suite: str, path: KeyPath, message: str, fix: str, *, warning: bool = False) -> Problem:
        """A problem at a suite's setting, in whichever of its files has it."""
        documents = [read.document for read in self.loader.files[suite]]
        having = [doc for doc in documents if path and isinstance(doc.data, dict) and path[0] in doc.data]
        return (having or documents)[0].problem(path, message, fix, warning=warning)

    def prompt(self, agent: str) -> str | None:
        """Return the text of an agent's prompt, or None if it has no prompt file."""
        if agent not in self._prompts:
            file = self.config.agents[agent].prompt
            self._prompts[agent] = read_text(self.root / file, file) if file else None
        return self.prompt_texts.get(agent, self._prompts[agent])

    def judge(self) -> "Judge":
        from proctor.judge.judge import Judge

        return Judge(self.config.judge, self.config.table, self.root, private_folder(self.root) / "cache")

    def model_pool(self) -> "ModelPool":
        """Connections to the project's models."""
        from proctor.models.pool import ModelPool

        return ModelPool(self.config.table, load=load_reference)

    def with_suites(self, suites: dict[str, SuitePlan]) -> "Project":
        """The project with suites that a worker has loaded, so that reading them imports none of its code."""
        described = copy(self)
        described.suites, described.selections = suites, selections_of(list(suites.values()))
        return described

    def on_route(self, route: str, suites: list[SuitePlan]) -> "Project":
        """The project with `route`, and no failover, in each role that these suites run an agent on."""
        config, selections = self.config, selections_of(suites).values()
        # Naming the role makes a framework's agent give up a model of its own.
        used = {item.agent for item in selections} & config.agents.keys()
        agents = {name: structs.replace(config.agents[name], role=config.agents[name].role or "agent") for name in used}
        roles = {item.role or "agent" for item in selections} | {agent.role or "agent" for agent in agents.values()}
        changed = copy(self)
        changed.config = structs.replace(
            config, agents=config.agents | agents, roles=config.roles | dict.fromkeys(roles, route)
        )
        return changed

    def select(
        self,
        names: Sequence[str] = (),
        *,
        smoke: bool = False,
        narrowing: Narrowing | None = None,
        shard: tuple[int, int] | None = None,
        also_smoke: Collection[str] = (),
        also: Collection[str] = (),
    ) -> list[SuitePlan]:
        """Return the suites and cases that a run with these options takes. See `select_cases`."""
        return select_cases(
            self.suites, names, smoke=smoke, narrowing=narrowing, shard=shard, also_smoke=also_smoke, also=also
        )
