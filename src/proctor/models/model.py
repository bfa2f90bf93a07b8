"""What an agent gets from `context.model(role)`."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import structs

from proctor.errors import RunStopped
from proctor.models.chat import BLOCKED_BY_FILTER, Draft, Messages, Reply, Request, Tools, build_request
from proctor.models.chat_calls import write_call
from proctor.models.exchange import Answer, ProviderCall
from proctor.models.faults import RequestRejected
from proctor.models.formats import openai_responses
from proctor.models.formats.schemas import json_in_reply
from proctor.models.kept_turns import KeptTurn, KeptTurns
from proctor.models.provider_errors import read_error
from proctor.models.route import Route
from proctor.models.transport import http_client, sdk_client
from proctor.transcripts.thinking import without_thinking

if TYPE_CHECKING:
    import httpx2
    from anthropic import Anthropic, AsyncAnthropic
    from openai import AsyncOpenAI, OpenAI

    from proctor.models.pool import Meter

T = TypeVar("T")

# The protocols in which a client may call a provider of each protocol.
_SPOKEN = {"openai": ["openai"], "azure": ["openai"], "anthropic": ["anthropic"], "gemini": ["gemini", "openai"]}


class Model:
    """A role's model, for one trial. Every way of calling it is retried, metered, budgeted and recorded."""

    def __init__(self, meter: "Meter", role: str, routes: Sequence[Route]) -> None:
        self.role = role
        self.route = routes[0].name
        self.name = routes[0].model
        self.protocol: str = routes[0].provider.protocol or "function"
        self.provider = routes[0].provider
        self._meter = meter
        self._routes = routes
        self._turns = KeptTurns()

    def without_failover(self) -> "Model":
        return Model(self._meter, self.role, self._routes[:1])

    async def chat(
        self,
        messages: Messages,
        *,
        system: str = "",
        tools: Tools = (),
        schema: Any = None,
        max_tokens: int | None = None,
        **extra: Any,
    ) -> Reply:
        """One model turn, from the first route that answers.

        `tools` are functions or schemas. `schema` is a JSON Schema, or a Pydantic, msgspec or dataclass type.
        Any other keyword goes into the body of the request. Those of Chat Completions are renamed for the Responses
        API where it has them under another name.
        """
        request = build_request(messages, system, tools, schema, max_tokens, extra)
        answer = await self._call(self._routes, lambda route: self._write(request, route))
        if answer.refused:
            raw_stop = next(iter(read_error(answer.status, answer.body).codes), "")
            return Reply(BLOCKED_BY_FILTER, stop="refused", raw_stop=raw_stop, model=answer.model, route=answer.route)
        if answer.reply is None:
            raise self._rejection(answer, request)
        # A function provider and an old recording give a reply that no format has read.
        text = without_thinking(answer.reply.text)
        if request.schema is not None:
            text = json_in_reply(text, request.schema)
        reply = structs.replace(answer.reply, text=text, usage=answer.usage, model=answer.model, route=answer.route)
        self._turns.keep(reply.message, KeptTurn(answer.route, answer.body, text, answer.reply.text))
        return reply

    def chat_sync(self, messages: Messages, **options: Any) -> Reply:
        """`chat`, for an agent that is a plain function."""
        return self.wait_for(self.chat(messages, **options))

    def openai(self) -> "AsyncOpenAI":
        return cast("AsyncOpenAI", self._sdk_client("openai", is_async=True))

    def openai_sync(self) -> "OpenAI":
        return cast("OpenAI", self._sdk_client("openai", is_async=False))

    def anthropic(self) -> "AsyncAnthropic":
        return cast("AsyncAnthropic", self._sdk_client("anthropic", is_async=True))

    def anthropic_sync(self) -> "Anthropic":
        return cast("Anthropic", self._sdk_client("anthropic", is_async=False))

    def http_client(self) -> "httpx2.AsyncClient":
        """For a framework that builds its own SDK client. The role's address, key and model replace its own.

        The client is httpx's if the installed SDK is built on that: Anthropic's for its protocol, else OpenAI's.
        """
        return cast("httpx2.AsyncClient", self._http_client(is_async=True))

    def http_client_sync(self) -> "httpx2.Client":
        return cast("httpx2.Client", self._http_client(is_async=False))

    async def forward(self, write: Callable[[str], ProviderCall], protocol: str) -> Answer:
        """Send a call that a client wrote, given each model's name, to the routes that speak its protocol."""
        self._require(protocol)
        routes = [route for route in self._routes if _speaks(route, protocol)]
        return await self._call(routes, lambda route: write(route.model))

    def speaks(self, protocol: str) -> bool:
        return _speaks(self._routes[0], protocol)

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """Block this thread while the run's event loop does `work`."""
        try:
            blocks_itself = asyncio.get_running_loop() is self._meter.loop
        except RuntimeError:
            blocks_itself = False
        if blocks_itself:
            work.close()
            message = "An async agent made a blocking model call. Await the async form, or make the agent a plain def."
            raise self._meter.note(RunStopped(message))
        return asyncio.run_coroutine_threadsafe(work, self._meter.loop).result()

    async def _call(self, routes: Sequence[Route], write: Callable[[Route], ProviderCall]) -> Answer:
        work = self._meter.call(self.role, routes, write)
        if asyncio.get_running_loop() is self._meter.loop:
            return await work
        # A sync agent has started a loop of its own, as a framework's run_sync does.
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._meter.loop))

    def _write(self, request: Request, route: Route) -> ProviderCall:
        request = structs.replace(request, model=route.model, extra=route.provider.request | request.extra)
        return write_call(Draft(request, route.name, route.provider, list(map(self._turns.find, request.messages))))

    def _rejection(self, answer: Answer, request: Request) -> Exception:
        """The agent is to blame for a rejected request, unless the fault lies in a field from the provider's table."""
        error = read_error(answer.status, answer.body)
        said = f"{answer.route} rejected the request: {error}."
        tables = (route.provider.request for route in self._routes if route.name == answer.route)
        for field in (field for table in tables for field in table if field not in request.extra):
            if error.is_about(field) or error.is_about(openai_responses.RENAMED.get(field, field)):
                return self._meter.note(RunStopped(f'{said} Change "{field}" in the provider\'s `request`.'))
        return RequestRejected(said)

    def _sdk_client(self, sdk: str, *, is_async: bool) -> object:
        self._require(sdk)
        with self._meter.waiting():  # An SDK takes seconds to import, which would fall on the first trials.
            try:
                return sdk_client(self, sdk, self._routes[0].provider.base_url, is_async=is_async)
            except RunStopped as missing:
                raise self._meter.note(missing) from None

    def _http_client(self, *, is_async: bool) -> object:
        with self._meter.waiting():
            return http_client(self, "anthropic" if self.speaks("anthropic") else "openai", is_async=is_async)

    def _require(self, protocol: str) -> None:
        if not self.speaks(protocol):
            message = (
                f'The agent\'s client speaks the {protocol} protocol, but the role "{self.role}" is served by '
                f'{self.route}, whose protocol is "{self.protocol}". Give the role a model of the client\'s protocol, '
                "choose the client by `model.protocol`, or use `model.chat`."
            )
            raise self._meter.note(RunStopped(message))


def _speaks(route: Route, protocol: str) -> bool:
    return protocol in _SPOKEN.get(route.provider.protocol or "", ())
