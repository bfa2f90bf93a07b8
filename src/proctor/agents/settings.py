"""An [agents.NAME] table of proctor.toml."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from proctor.files.strict import Count, Seconds, Strict

CommandLine = Annotated[list[str], Meta(min_length=1, description="A program and its arguments. No shell reads them.")]


class McpSettings(Strict, frozen=True, kw_only=True):
    """An MCP server: one of `entry`, `command` and `url`."""

    entry: Annotated[str | None, Meta(description="A server of the Python SDK, as module:attribute.")] = None
    command: CommandLine | None = None
    url: str | None = None
    key_env: Annotated[str | None, Meta(description="The variable that holds a bearer token for `url`.")] = None
    prefix: Annotated[str, Meta(description="What the agent's client puts before each tool's name.")] = ""


class AgentSettings(Strict, frozen=True, kw_only=True):
    entry: Annotated[str | None, Meta(description="The agent, as module:attribute.")] = None
    factory: Annotated[str | None, Meta(description="A function that builds the agent for each trial.")] = None
    command: CommandLine | None = None
    folder: Annotated[str | None, Meta(description="Where the command runs; the project's root by default.")] = None
    keeps_running: Annotated[bool, Meta(description="The command may serve one trial after another.")] = False
    url: Annotated[str | None, Meta(description="An HTTP endpoint.")] = None

    tools: Annotated[str | list[str] | None, Meta(description="Its tools, as module:attribute or as names.")] = None
    mcp: Annotated[dict[str, McpSettings], Meta(description="The MCP servers whose tools it has.")] = {}
    aliases: Annotated[dict[str, str], Meta(description="From a name that it calls to the name in cases.")] = {}
    prompt: Annotated[str | None, Meta(description="Its prompt file, from the project's root.")] = None
    role: Annotated[str | None, Meta(description='The role whose model it uses; "agent" by default.')] = None
    replaces: Annotated[list[str], Meta(description="The models whose place the role takes; all by default.")] = []
    timeout: Annotated[Seconds | None, Meta(description="The deadline of each of its trials.")] = None

    deps: Annotated[str | None, Meta(description="A framework's dependencies; the case's fixture by default.")] = None
    input: Annotated[str | None, Meta(description="A function from a case's input to the framework's.")] = None
    prompt_node: Annotated[str | None, Meta(description="The node of a graph that gets the prompt.")] = None
    step_limit: Annotated[Count | None, Meta(description="The model turns after which it is stopped.")] = None
    output: Annotated[str | None, Meta(description="The type or JSON Schema that a prompt must answer in.")] = None

    key_env: Annotated[str | None, Meta(description="The variable that holds a bearer token for `url`.")] = None
    request: Annotated[dict[str, Any] | None, Meta(description="The endpoint's own body, with {{input}}.")] = None
    reply: Annotated[str | None, Meta(description="Where the answer is in its JSON or state, with dots.")] = None
    supports: Annotated[list[Literal["stubs", "approvals"]], Meta(description="What a program honours.")] = []

    @property
    def is_only_a_prompt(self) -> bool:
        return self.prompt is not None and not (self.entry or self.factory or self.command or self.url)

    @property
    def is_remote(self) -> bool:
        """Whether the agent runs elsewhere, so that the base commit's version of it cannot be run."""
        return self.url is not None

    @property
    def most_steps(self) -> int:
        """The frameworks' own limits run from 10 to 9,999, and a loop should end alike in all of them."""
        return self.step_limit or 50
