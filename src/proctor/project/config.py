"""proctor.toml."""

from pathlib import PurePath
from typing import Annotated, Literal

from msgspec import Meta, field

from proctor.agents.settings import AgentSettings
from proctor.cases import Selection
from proctor.errors import Problem, SetupError
from proctor.files.decoding import decode
from proctor.files.documents import TomlDocument
from proctor.files.strict import Count, Seconds, Share, Strict
from proctor.judge.settings import JudgeSettings
from proctor.models.settings import Budget, ModelSettings, Price, Provider, RoleTable
from proctor.project.ci_settings import CiSettings, Lane
from proctor.stats.protocol import SequentialSettings

_TEST = SequentialSettings()


class RunSettings(Strict, frozen=True, kw_only=True):
    concurrency: Annotated[Count, Meta(description="Trials at once.")] = 8
    timeout: Annotated[Seconds, Meta(description="The deadline of a trial, unless its agent or case has one.")] = 120
    keep_mb: Annotated[float, Meta(gt=0, description="The size of .proctor/runs past which old runs are deleted.")] = (
        500
    )
    python_path: Annotated[list[str], Meta(description="More folders to import from, from the project's root.")] = []


class GateSettings(Strict, frozen=True, kw_only=True):
    floor: Annotated[Share, Meta(description="The lowest mean that passes, unless the suite has its own.")] = 0.7
    alpha: Annotated[float, Meta(gt=0, le=0.5, description="The most that the test may block by chance.")] = _TEST.alpha
    drop: Annotated[float, Meta(gt=0, lt=1, description="The fall in the mean that is worth finding.")] = _TEST.drop
    reruns: Annotated[float, Meta(ge=0, le=1000, description="The rerun budget, in trials a case.")] = _TEST.budget
    undecided: Annotated[Literal["error", "warn", "block"], Meta(description="When the reruns end first.")] = "error"
    drift: Annotated[Literal["warn", "block"], Meta(description="When soft scores drift down.")] = "warn"
    cost: Annotated[Literal["warn", "block"], Meta(description="When cost, tokens or steps rise.")] = "warn"
    control: Annotated[bool, Meta(description="Try suspect cases on the base commit.")] = True
    reuse: Annotated[bool, Meta(description="Run a change on main's kept answers first.")] = True
    setup: Annotated[
        str | list[str] | None, Meta(description="A command that builds or installs in the base commit's checkout.")
    ] = None
    stale_days: Annotated[Count, Meta(description="The age at which a baseline draws a warning.")] = 30

    @property
    def test(self) -> SequentialSettings:
        return SequentialSettings(self.alpha, self.drop, self.reruns)


class CalibrationSettings(Strict, frozen=True, kw_only=True):
    """What a judge version must show before it may block a merge."""

    labels: Annotated[Count, Meta(description="Labels by people.")] = 20
    short_of_full: Annotated[int, Meta(ge=0, description="How many of them are short of full marks.")] = 5
    agreement: Annotated[Share, Meta(description="The share on which the judge is within 0.25.")] = 0.85


class BoardSettings(Strict, frozen=True, kw_only=True):
    panels: Annotated[list[str], Meta(description="Markdown or JSON files to show, from the project's root.")] = []


class Config(Strict, frozen=True, kw_only=True):
    agents: dict[str, AgentSettings] = {}
    providers: dict[str, Provider] = {}
    roles: dict[str, str | list[str]] = {}
    prices: dict[str, Price] = {}
    budget: Budget = field(default_factory=Budget)
    models: ModelSettings = field(default_factory=ModelSettings)
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    calibration: CalibrationSettings = field(default_factory=CalibrationSettings)
    run: RunSettings = field(default_factory=RunSettings)
    gate: GateSettings = field(default_factory=GateSettings)
    lanes: dict[str, Lane] = {}
    ci: CiSettings = field(default_factory=CiSettings)
    board: BoardSettings = field(default_factory=BoardSettings)

    def deadline_of(self, selection: Selection) -> float:
        """The seconds that the agent has for each turn of a case."""
        agent = self.agents.get(selection.agent)
        return selection.case.timeout or (agent.timeout if agent else None) or self.run.timeout

    @property
    def table(self) -> RoleTable:
        return RoleTable(self.providers, self.roles, self.prices, self.budget, self.models)

    @property
    def key_variables(self) -> set[str]:
        """Every `key_env`."""
        named = [agent.key_env for agent in self.agents.values()]
        named += [server.key_env for agent in self.agents.values() for server in agent.mcp.values()]
        return self.table.key_variables | set(filter(None, named))


def decode_config(document: TomlDocument) -> Config:
    problems: list[Problem] = []
    if (config := decode(document.data, Config, document, (), problems)) is None or problems:
        raise SetupError(*problems)
    for folder in config.run.python_path:
        if PurePath(folder).anchor:
            fix = "Write it from the project's root, or the base commit would import the change's code."
            raise SetupError(document.problem(("run", "python_path"), f'"{folder}" is an absolute path.', fix))
    return config
