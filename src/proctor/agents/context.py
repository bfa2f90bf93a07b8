"""What an agent may know about the trial that it is in."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from proctor.cases import Case
from proctor.errors import TrialError, suggest
from proctor.traffic.trial import TrialTraffic
from proctor.transcripts.answers import plain
from proctor.transcripts.transcript import Message, Transcript
from proctor.user_code.calling import resolved, wants

if TYPE_CHECKING:
    from proctor.models.model import Model
    from proctor.models.pool import Meter


class Context:
    """Passed to an agent function, or a fixture, that declares a parameter for it. It lasts for one trial."""

    def __init__(
        self,
        case: Case,
        trial: int,
        *,
        prompt: str | None,
        role: str | None,
        own_role: str,
        meter: "Meter",
        in_thread: Callable[..., Awaitable[Any]],
    ) -> None:
        self.case = case
        self.trial = trial
        """Counted from 1."""
        self.prompt = prompt
        """The text of the agent's prompt file."""
        self.role = role or "agent"
        """The role that this suite runs the agent on."""
        self._role_is_named = role is not None
        self.fixture: Any = None
        self.files: list[Path] = []
        self.messages: list[Message] = []
        """The conversation before this input."""
        self.partial: Transcript | None = None
        """This turn so far. Keep it current, and what the agent did before a crash or its deadline still counts."""
        self.memory: dict[str, Any] = {}
        """For whatever the agent must keep between the turns of a conversation."""
        self.meter = meter
        self.traffic = TrialTraffic(meter, self.role)
        self.in_thread = in_thread
        """Awaits a blocking function on this trial's own thread."""
        self._own_role = own_role
        self.lacks_deps = False
        """It is a framework's agent, and neither its table nor the case gives it a context."""
        self.runs_alone = False
        """Its worker runs no other trial meanwhile."""
        self.met_unknown_thread = False
        """While it ran, a thread that may be any trial's called a tool or a model."""

    @cached_property
    def thread_id(self) -> str:
        """New for each conversation."""
        from uuid import uuid4

        return str(uuid4())

    @cached_property
    def reach(self) -> set[Literal["a model", "the prompt"]]:
        """What a framework's agent has been seen to use in this trial."""
        return set()

    def model(self, role: str | None = None) -> "Model":
        """The model for a role. The agent's own role gives way to the one that the suite names."""
        if not role or role == self._own_role:
            role = self.role
        return self.meter.model(role)

    def named_model(self) -> "Model | None":
        """The model that takes the place of an agent's own, if its table, its suite or a sweep names a role."""
        return self.model() if self.has_named_model else None

    @property
    def has_named_model(self) -> bool:
        return self._role_is_named and self.role in self.meter.pool.table.roles

    def fixture_value(self, name: str) -> Any:
        """A key or attribute of the fixture, with dots for depth."""
        value = self.fixture
        for part in name.split("."):
            if isinstance(value, Mapping) and part in value:
                value = value[part]
            elif isinstance(value, list | tuple) and part.isdigit() and int(part) < len(value):
                value = value[int(part)]
            elif not isinstance(value, Mapping) and hasattr(value, part) and not callable(getattr(value, part)):
                value = getattr(value, part)
            else:
                known = map(str, value) if isinstance(value, Mapping) else (key for key in dir(value) if key[0] != "_")
                raise TrialError(f"the fixture has no value for ${{{name}}}. {suggest(part, known, 'values')}")
        return plain(value)

    def start_again(self) -> None:
        """Forget the conversation, but not the fixture."""
        self.messages, self.memory = [], {}
        vars(self).pop("thread_id", None)


async def call_with_context(function: Callable[..., Any], context: Context | None, *arguments: Any) -> Any:
    """Call a user's function, sync or async, with the context after its arguments if it has a parameter for one."""
    if wants(function, len(arguments), "context"):
        return await resolved(function(*arguments, context))
    return await resolved(function(*arguments))
