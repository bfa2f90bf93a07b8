"""What the three frameworks' adapters share."""

import inspect
from pathlib import Path
from typing import Any

from proctor.agents import frameworks
from proctor.agents.attachments import is_media, is_text
from proctor.agents.context import Context, call_with_context
from proctor.agents.frameworks.role import Role
from proctor.agents.ownership import recording
from proctor.agents.protocol import Agent
from proctor.agents.recorder import Recorder
from proctor.agents.settings import AgentSettings
from proctor.agents.stubs import FunctionStubs, can_stub_in_process
from proctor.agents.tools import AgentTool
from proctor.errors import TrialError, describe
from proctor.transcripts.answers import answer_at, plain
from proctor.transcripts.transcript import Transcript
from proctor.user_code.imports import load_reference


class FrameworkAgent(Agent):
    """The base of each framework's adapter. The adapter's hooks report to the recorder while `run` runs a turn."""

    attaches_files = True
    supports = frozenset({"stubs", "approvals"})

    def __init__(self, agent: Any, settings: AgentSettings) -> None:
        self.agent = agent
        self.settings = settings
        self._diversions = FunctionStubs(settings)
        self._deps = load_reference(settings.deps) if settings.deps else None
        self._input = load_reference(settings.input) if settings.input else None

    @staticmethod
    def follow() -> None:
        """From now on, report each run that starts in a trial to that trial's recorder."""
        raise NotImplementedError

    @staticmethod
    def stub() -> None:
        """From now on, give each of the framework's tools its trial's stub."""
        raise NotImplementedError

    @staticmethod
    def is_agent(value: Any) -> bool:
        raise NotImplementedError

    @staticmethod
    async def list_tools(value: Any) -> list[AgentTool] | None:
        """The tools of an agent, or one of the framework's tools as a list of one."""
        raise NotImplementedError

    @staticmethod
    def read_result(value: Any, recorder: Recorder) -> Transcript | None:
        """What a function returned. If the hooks followed its run, the recorder has the steps already."""
        raise NotImplementedError

    async def run(self, input: Any, deps: Any, recorder: Recorder) -> Transcript:
        raise NotImplementedError

    def can_stub(self, tool: AgentTool) -> bool:
        return can_stub_in_process(tool)

    def can_read(self, file: Path) -> bool:
        return is_media(file) or is_text(file)

    async def tools(self) -> list[AgentTool] | None:
        return await self.list_tools(self.agent)

    async def answer(self, input: Any, context: Context) -> Transcript:
        self.follow()
        frameworks.watch_imported(context.case.stubs)
        await self._diversions.prepare(context.case.stubs)
        try:
            if "deps" not in context.memory:
                context.memory["deps"] = await self._make_deps(context)
                context.lacks_deps = not self.settings.deps and context.fixture is None
            if self._input:
                input = await call_with_context(self._input, context, input)
        except Exception as error:
            raise TrialError(f"the agent's `deps` or `input` function raised {describe(error)}") from error
        if not context.traffic.asked_a_model:  # it may read the prompt's file for itself, and use a client of its own
            context.traffic.sought_prompt = context.prompt
        with recording(context, self.settings.aliases) as recorder:
            model = context.named_model()
            recorder.in_charge, recorder.role = True, Role(context, model) if model else None
            return await self.run(input, context.memory["deps"], recorder)

    def check_trial(self, context: Context) -> None:
        traffic = context.traffic
        if "a model" not in context.reach and not traffic.asked_a_model:
            return
        # A guardrail whose model is left alone may end a trial before the agent's own model is asked.
        may_be_guarded = traffic.replaced_models and not any(message.calls for message in context.messages)
        has_answered = any(use.role == context.role and use.route for use in context.meter.uses)
        if context.named_model() and not has_answered and not may_be_guarded:
            fix = "Name its model under `replaces`" if traffic.replaced_models else "Use one of the framework's models"
            raise TrialError(
                f'the role "{context.role}" answered none of the agent\'s model calls. {fix}, or name no role.'
            )
        in_traffic = traffic.asked_a_model and traffic.sought_prompt is None
        if context.prompt is not None and "the prompt" not in context.reach and not in_traffic:
            raise TrialError(
                f"the prompt {self.settings.prompt} went into none of the agent's model calls. "
                f"{self.why_no_prompt()} Or remove `prompt` from its table."
            )

    def why_no_prompt(self) -> str:
        return "Have the entry agent call one of the framework's models."

    def finish(self, output: Any, recorder: Recorder) -> Transcript:
        return recorder.end(answer_at(self.settings.reply, plain(output)) if self.settings.reply else output)

    async def aclose(self) -> None:
        self._diversions.close()

    async def _make_deps(self, context: Context) -> Any:
        if inspect.isroutine(self._deps):
            return await call_with_context(self._deps, context)
        if inspect.isclass(self._deps):
            return self._deps()
        return self._deps if self.settings.deps else context.fixture
