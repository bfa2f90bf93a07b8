"""An [agents.NAME] table of proctor.toml."""

from typing import Annotated

from msgspec import Meta

from proctor.cases.expect import Seconds, Strict


class AgentSettings(Strict, frozen=True, kw_only=True):
    entry: Annotated[str | None, Meta(description="The agent, as module:attribute.")] = None
    tools: Annotated[str | list[str] | None, Meta(description="Its tools, as module:attribute or as names.")] = None
    prompt: Annotated[str | None, Meta(description="Its prompt file, from the project's root.")] = None
    role: Annotated[str | None, Meta(description='The role whose model it uses; "agent" by default.')] = None
    timeout: Annotated[Seconds | None, Meta(description="The deadline of each of its trials.")] = None

    @property
    def is_only_a_prompt(self) -> bool:
        return self.prompt is not None and self.entry is None

    @property
    def is_remote(self) -> bool:
        """Whether the agent runs elsewhere, so that the base commit's version of it cannot be run."""
        return False
