"""A role's model, for Pydantic AI."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import UserError
from pydantic_ai import messages as parts
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.models import infer_model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.usage import RequestUsage

from proctor.agents.frameworks.role import Api, Role, default_api_at
from proctor.models.chat import Tool
from proctor.models.model import Model
from proctor.text.wording import as_text
from proctor.transcripts.calls import read_call
from proctor.transcripts.messages import with_ids
from proctor.transcripts.transcript import Message, Usage

_API_OF_PREFIX: dict[str, Api] = {
    "openai-responses": "responses",
    "azure-responses": "responses",
    "openai-chat": "chat",
    "azure": "chat",
}


def _read(history: list[Any]) -> list[Message]:
    messages: list[Message] = []
    calls = {}
    for message in history:
        if isinstance(message, parts.ModelResponse):
            calls = {c.tool_call_id: read_call(c.tool_name, c.args, c.tool_call_id) for c in message.tool_calls}
            messages.append(Message("assistant", message.text or "", list(calls.values())))
            continue
        for part in message.parts:
            if call := calls.get(getattr(part, "tool_call_id", "")):
                call.result = part.content
            else:
                role: Any = "system" if isinstance(part, parts.SystemPromptPart) else "user"
                messages.append(Message(role, as_text(part.content)))
    return messages


async def _chat(model: Model, history: list[Any], info: AgentInfo) -> parts.ModelResponse:
    offered = [*info.function_tools, *info.output_tools]
    tools = [Tool(tool.name, tool.description or "", tool.parameters_json_schema) for tool in offered]
    reply = await model.chat(_read(history), system=info.instructions or "", tools=tools)
    calls = [
        parts.ToolCallPart(call.tool, call.malformed or call.args, id)
        for id, call in with_ids(reply.calls, len(history))
    ]
    used = reply.usage or Usage()
    usage = RequestUsage(input_tokens=used.input_tokens, output_tokens=used.output_tokens)
    said = [parts.TextPart(reply.text)] if reply.text else []
    return parts.ModelResponse([*said, *calls], usage=usage)


def _build(role: Role, api: Api | None, settings: Any = None) -> Any:
    model = role.model
    with role.context.meter.waiting():  # for the imports
        if model.protocol == "function":
            return FunctionModel(partial(_chat, model), model_name=model.name)
        if model.protocol == "anthropic":
            from pydantic_ai.models.anthropic import AnthropicModel
            from pydantic_ai.providers.anthropic import AnthropicProvider

            provider = AnthropicProvider(anthropic_client=model.anthropic())
            return AnthropicModel(model.name, provider=provider, settings=settings)
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        kind = OpenAIResponsesModel if role.api_for(api) == "responses" else OpenAIChatModel
        return kind(model.name, provider=OpenAIProvider(openai_client=model.openai()), settings=settings)


def members_of(model: Any) -> Iterator[Any]:
    """The models that may answer for one that wraps others."""
    if isinstance(model, FallbackModel):
        for member in model.models:
            yield from members_of(member)
    elif isinstance(model, WrapperModel):
        yield from members_of(model.wrapped)
    else:
        yield model


def _classes_of(model: Any) -> list[str]:
    """By name, since each vendor's class needs that vendor's SDK to be imported."""
    return [kind.__name__ for kind in type(model).__mro__]


def _api_of(model: Any) -> Api | None:
    classes = _classes_of(model)
    if "OpenAIResponsesModel" in classes:  # which is also what "openai:" builds
        return default_api_at(model.base_url)
    return "chat" if "OpenAIChatModel" in classes else None


def _can_stay(own: Any, role: Role) -> bool:
    """Whether it writes what the role's model needs. Its name decides its profile, and so which settings it sends."""
    if role.model.protocol == "gemini" and "GoogleModel" in _classes_of(own):
        return True  # its own API keeps more of its settings than Gemini's Chat Completions would
    if own.model_name != role.name:
        return False
    if role.speaks_openai:
        wanted = "OpenAIResponsesModel" if role.api_for(_api_of(own)) == "responses" else "OpenAIChatModel"
        return wanted in _classes_of(own)
    return role.model.protocol == "anthropic" and "AnthropicModel" in _classes_of(own)


class RoleCapability(AbstractCapability[Any]):
    """Puts the role's model into one run, however the run chooses its own."""

    def __init__(self, role: Role, *, has_model: bool) -> None:
        self.role = role
        self.has_model = has_model
        self.built: list[Any] = []

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_model(self) -> Any:
        return None if self.has_model or not self.role.replaces("") else self._build(None)

    async def resolve_model_id(self, ctx: Any, *, model_id: str) -> Any:
        """A model that is given by name is never built, so it needs no key."""
        prefix, _, name = model_id.partition(":")
        if not self.role.replaces(name or model_id):
            return None
        if self.role.model.protocol == "gemini" and prefix == "google":
            with suppress(UserError, ImportError):
                return infer_model(f"google:{self.role.name}")
        return self._build(default_api_at() if prefix == "openai" else _API_OF_PREFIX.get(prefix))

    async def before_model_request(self, ctx: Any, request_context: Any) -> Any:
        if self._is_built(request_context.model):
            return request_context
        replaced = [each for each in members_of(request_context.model) if self.role.replaces(each.model_name)]
        if all(_can_stay(each, self.role) for each in replaced):
            return request_context
        return replace(request_context, model=self._build(_api_of(replaced[0]), replaced[0].settings))

    async def on_model_request_error(self, ctx: Any, *, request_context: Any, error: Exception) -> Any:
        # This is how a model refuses a hosted tool, or a kind of output, that it lacks.
        if isinstance(error, UserError) and self._is_built(request_context.model):
            raise self.role.cannot_serve(str(error)) from error
        raise error

    def _build(self, api: Api | None, settings: Any = None) -> Any:
        self.built.append(_build(self.role, api, settings))
        return self.built[-1]

    def _is_built(self, model: Any) -> bool:
        return any(member is built for member in members_of(model) for built in self.built)
