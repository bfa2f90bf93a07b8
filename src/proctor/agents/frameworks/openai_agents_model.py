"""A role's model, for the OpenAI Agents SDK."""

from collections.abc import AsyncIterator
from typing import Any

import agents
from agents.models import get_default_model
from openai.types import responses

from proctor.agents.frameworks.role import Api, Role, default_api_at
from proctor.models.chat import Tool
from proctor.text.wording import as_text
from proctor.transcripts.answers import plain
from proctor.transcripts.messages import read_messages, with_ids
from proctor.transcripts.transcript import Usage


class _ChatModel(agents.Model):
    """For the protocols that the SDK does not speak. It carries text, function tools and handoffs."""

    def __init__(self, role: Role) -> None:
        self._role = role

    async def get_response(
        self, system_instructions: Any, input: Any, model_settings: Any, tools: Any, output_schema: Any, handoffs: Any,
        *_: Any, **__: Any,
    ) -> agents.ModelResponse:  # fmt: skip
        _refuse_hosted_tools(self._role, tools)
        offered = [Tool(tool.name, tool.description, tool.params_json_schema) for tool in tools]
        offered += [Tool(each.tool_name, each.tool_description, each.input_json_schema) for each in handoffs]
        reply = await self._role.model.chat(
            input if isinstance(input, str) else read_messages(plain(input)),
            system=system_instructions or "",
            tools=offered,
            schema=output_schema.json_schema() if output_schema and not output_schema.is_plain_text() else None,
            max_tokens=model_settings.max_tokens,
        )
        text = responses.ResponseOutputText(type="output_text", text=reply.text, annotations=[])
        said = responses.ResponseOutputMessage(
            type="message", id="message", role="assistant", status="completed", content=[text]
        )
        calls = [
            responses.ResponseFunctionToolCall(
                type="function_call", call_id=id, name=call.tool, arguments=call.malformed or as_text(call.args)
            )
            for id, call in with_ids(reply.calls, len(input))
        ]
        used = reply.usage or Usage()
        usage = agents.Usage(1, used.input_tokens, output_tokens=used.output_tokens, total_tokens=used.total)
        return agents.ModelResponse([said, *calls] if reply.text or not calls else [*calls], usage, None)

    def stream_response(self, *_: Any, **__: Any) -> AsyncIterator[Any]:
        raise self._role.cannot_serve("a streamed run of the OpenAI Agents SDK needs OpenAI's protocol")


class _CompletionsModel(agents.OpenAIChatCompletionsModel):
    """The SDK's own refusal of a hosted tool would be taken for the agent's failure."""

    def __init__(self, role: Role) -> None:
        super().__init__(role.name, role.model.openai())
        self._role = role

    async def get_response(self, *args: Any, **options: Any) -> agents.ModelResponse:
        _refuse_hosted_tools(self._role, options["tools"] if "tools" in options else args[3])
        return await super().get_response(*args, **options)

    def stream_response(self, *args: Any, **options: Any) -> AsyncIterator[Any]:
        _refuse_hosted_tools(self._role, options["tools"] if "tools" in options else args[3])
        return super().stream_response(*args, **options)


def _refuse_hosted_tools(role: Role, tools: list[Any]) -> None:
    for tool in tools:
        if not isinstance(tool, agents.FunctionTool):
            raise role.cannot_serve(f'its tool "{tool.name}" needs OpenAI\'s Responses API')


def _api_of(model: Any) -> Api | None:
    if isinstance(model, agents.OpenAIResponsesModel):
        return "responses"
    return "chat" if isinstance(model, agents.OpenAIChatCompletionsModel) else None


class RoleProvider(agents.ModelProvider):
    """Puts the role's model into one run's config, for each agent that takes over in that run."""

    def __init__(self, role: Role, config: agents.RunConfig) -> None:
        self._role = role
        self._config = config
        # An agent that is a tool inherits its caller's config, with the role's model in it.
        given = config.model_provider
        self._own_choice: Any = given._own_choice if isinstance(given, RoleProvider) else config.model
        self._own_provider: Any = given._own_provider if isinstance(given, RoleProvider) else given
        self._model: agents.Model | None = None
        config.model_provider = self

    def get_model(self, model_name: str | None) -> agents.Model:
        return self._model or self._own_provider.get_model(model_name)

    def choose_for(self, agent: Any) -> None:
        choice, role = self._own_choice or agent.model, self._role
        self._config.model, self._model = self._own_choice, None
        if isinstance(choice, agents.Model):
            if role.replaces(str(getattr(choice, "model", ""))) and not self._can_stay(choice):
                self._config.model = self._build(_api_of(choice))
        elif role.replaces(name := choice or get_default_model()) or role.replaces(name.partition("/")[2]):
            has_hosted_tools = any(not isinstance(tool, agents.FunctionTool) for tool in agent.tools)
            if (api := self._api_for(name)) == "responses" and not has_hosted_tools:
                api = default_api_at()
            # By name, so that the SDK takes its default settings from the role's model.
            self._config.model, self._model = role.name, self._build(api)

    def _can_stay(self, own: Any) -> bool:
        api = None if isinstance(own, agents.OpenAIResponsesWSModel) else _api_of(own)
        return api is not None and self._role.speaks_openai and self._role.api_for(api) == api

    def _api_for(self, name: str) -> Api | None:
        try:
            return _api_of(self._own_provider.get_model(name))
        except Exception:  # for want of a key or a package, which the role does not need
            is_openais = "/" not in name.removeprefix("openai/")
            return _api_of(agents.OpenAIProvider(api_key="unused").get_model(name)) if is_openais else None

    def _build(self, api: Api | None) -> agents.Model:
        role = self._role
        if not role.speaks_openai:
            return _ChatModel(role)
        if role.api_for(api) == "chat":
            return _CompletionsModel(role)
        return agents.OpenAIResponsesModel(role.name, role.model.openai())
