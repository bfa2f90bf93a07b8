"""A role's model, for LangChain."""

import re
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool

from proctor.agents.frameworks import patches
from proctor.agents.frameworks.role import Api, Role
from proctor.transcripts.messages import read_messages, with_ids

_UNUSED: Any = "set-by-proctor"
_OF_THE_CALL = ("stop", "callbacks", "tags", "metadata", "run_name", "run_id", "config", "ls_structured_output_format")
"""The options of a call that are LangChain's own, and the same for every vendor."""
_NOT_CARRIED = re.compile(
    r".*client|(openai|anthropic)_.*|credentials|default_query|.*timeout|max_retries|model(_name)?|profile|metadata"
)
"""The fields that say where a model is and which it is. The role says that instead."""
_FOR_ANY_VENDOR = ("name", "callbacks", "tags", "disable_streaming", "temperature", "max_tokens")
_ONLY_FOR_RESPONSES = ("reasoning", "include", "truncation", "context_management", "use_previous_response_id")


class _FunctionRoute(BaseChatModel):
    """For a provider that is a user's function. It carries text and tools."""

    route: Any

    @property
    def _llm_type(self) -> str:
        return "proctor"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        result: ChatResult = self.route.wait_for(self._agenerate(messages, **options))
        return result

    async def _agenerate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> ChatResult:
        conversation = read_messages(convert_to_openai_messages(list(messages)))
        reply = await self.route.chat(conversation, tools=options.get("tools", ()))
        calls = [{"name": call.tool, "args": call.args, "id": id} for id, call in with_ids(reply.calls, len(messages))]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply.text, tool_calls=calls))])


def _is(model: BaseChatModel, class_name: str) -> bool:
    """By name, since each vendor's class is in a package that may not be installed."""
    return any(kind.__name__ == class_name for kind in type(model).__mro__)


def _name_of(model: BaseChatModel) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", None) or "").removeprefix("models/")


def _api_of(own: Any, options: dict[str, Any]) -> Api | None:
    if not _is(own, "BaseChatOpenAI"):
        return None
    return "responses" if patches.langchain_uses_responses(own, options) else "chat"


def _settings_of(own: Any, *, all_of_them: bool) -> dict[str, Any]:
    names = [name for name in own.model_fields_set if not _NOT_CARRIED.fullmatch(name)]
    settings = {name: getattr(own, name) for name in names if all_of_them or name in _FOR_ANY_VENDOR}
    # ChatAnthropic fills in its model's highest cap, which the role's model may refuse.
    if settings.get("max_tokens") == (own.profile or {}).get("max_output_tokens"):
        settings.pop("max_tokens", None)
    return {name: value for name, value in settings.items() if value is not None}


def _anthropic_model(role: Role, settings: dict[str, Any]) -> Any:
    patches.LANGCHAIN_ANTHROPIC.require("put a Claude model into an agent")
    from langchain_anthropic import ChatAnthropic

    known = {name: value for name, value in settings.items() if name in ChatAnthropic.model_fields}
    # It gets no SDK client, since the one that it builds asks for the version of the API that it writes.
    known |= {"http_client": role.model.http_client_sync(), "http_async_client": role.model.http_client()}
    return ChatAnthropic(model=role.name, api_key=_UNUSED, max_retries=0, **known)  # type: ignore[call-arg]


def _openai_model(role: Role, settings: dict[str, Any], own_api: Api | None) -> Any:
    from langchain_openai import ChatOpenAI

    known = {name: value for name, value in settings.items() if name in ChatOpenAI.model_fields}
    if role.api_for(own_api) == "responses":
        known["use_responses_api"] = True
    elif role.only_api:
        effort = known.get("reasoning", {}).get("effort") or known.get("reasoning_effort")
        known = {name: value for name, value in known.items() if name not in _ONLY_FOR_RESPONSES}
        known |= {"use_responses_api": False, "reasoning_effort": effort}
    # Otherwise LangChain moves to Responses if the role's model needs that, as it would after an edit of the name.
    blocking, awaited = role.model.openai_sync(), role.model.openai()
    return ChatOpenAI(
        model=role.name,
        api_key=_UNUSED,
        root_client=blocking,
        client=blocking.chat.completions,
        root_async_client=awaited,
        async_client=awaited.chat.completions,
        **known,
    )


def _build(role: Role, settings: dict[str, Any], own_api: Api | None) -> Any:
    with role.context.meter.waiting():  # for the imports
        if role.model.protocol == "function":
            return _FunctionRoute(route=role.model, callbacks=settings.get("callbacks"))
        if role.model.protocol == "anthropic":
            return _anthropic_model(role, settings)
        return _openai_model(role, settings, own_api)


def _refuse_hosted_tools(role: Role, options: dict[str, Any]) -> None:
    for tool in options.get("tools") or ():
        if isinstance(tool, dict) and tool.get("type", "function") not in ("function", "custom"):
            raise role.cannot_serve(f'its hosted tool "{tool.get("name") or tool["type"]}" is not there')


def _rebound(chat: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The tools and the output's schema that were bound to another vendor's model, in the format of `chat`."""
    choice = options.get("tool_choice")
    if isinstance(choice, dict):
        choice = choice.get("name") or choice.get("function", {}).get("name") or choice.get("type")
    bound = {}
    if choice:
        bound["tool_choice"] = "any" if choice == "required" else choice
    wanted = options.get("response_format") or options.get("output_config", {}).get("format")
    if isinstance(wanted, dict) and "schema" in wanted:
        wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": wanted["schema"]}}
    if wanted:
        bound["response_format"] = wanted
    tools = options.get("tools") or []
    written = chat.bind_tools(tools, **bound).kwargs if tools or wanted else {}
    kept = {name: options[name] for name in _OF_THE_CALL if name in options}
    return kept | {name: value for name, value in written.items() if value}


def stand_in(own: BaseChatModel, role: Role, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The model that answers in the place of `own`, which may be `own`, and a call's options in its format."""
    protocol = role.model.protocol
    if isinstance(own, _FunctionRoute) or not role.replaces(_name_of(own)):
        return own, options
    if protocol == "gemini" and _is(own, "ChatGoogleGenerativeAI"):
        return own, options  # its own API keeps more of its settings than Gemini's Chat Completions would
    api = _api_of(own, options)
    has_protocol = role.speaks_openai if api else protocol == "anthropic" and _is(own, "ChatAnthropic")
    has_api = has_protocol and (not api or role.api_for(api) == api)
    # Its name decides its profile, its default cap and its API, so under another name it is built anew.
    if has_api and _name_of(own) == role.name:
        return own, options
    if not has_api:
        _refuse_hosted_tools(role, options)
    chat = _build(role, _settings_of(own, all_of_them=has_protocol), api)
    if has_protocol:
        return chat, options
    if (chat.profile or {}).get("temperature") is False:
        chat.temperature = None
    return chat, _rebound(chat, options)
