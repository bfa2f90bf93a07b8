"""What an agent gets from `context.model(role)`."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from proctor.errors import RunStopped
from proctor.models import anthropic_format, openai_format
from proctor.models.chat import Messages, Reply, Request, Tools, build_request, to_json
from proctor.models.exchange import Answer, Call, explain
from proctor.models.faults import RequestRejected
from proctor.models.route import Route

if TYPE_CHECKING:
    import anthropic
    import httpx2
    import openai

    from proctor.models.pool import Meter

T = TypeVar("T")

# The SDKs insist on a key. The transport puts the real one in its place, so an agent never holds it.
_PLACEHOLDER_KEY = "set-by-proctor"


class Model:
    """A role's model, for one trial. Every way of calling it is retried, metered, budgeted and recorded."""

    def __init__(self, meter: "Meter", role: str, routes: Sequence[Route]) -> None:
        self.role = role
        self.route = routes[0].name
        self.name = routes[0].model
        self.protocol: str = routes[0].provider.protocol or "function"
        self._meter = meter
        self._routes = routes
        self._thinking: dict[str, list[dict[str, Any]]] = {}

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
        Any other keyword goes into the body of the request as it is.
        """
        request = build_request(messages, system, tools, schema, max_tokens, extra)
        answer = await self._call(self._routes, lambda route: self._write(request, route))
        if answer.reply is None:
            raise RequestRejected(f"{answer.route} rejected the request: {explain(answer.status, answer.body)}.")
        reply = structs.replace(answer.reply, usage=answer.usage, model=answer.model, route=answer.route)
        if reply.thinking and reply.calls:
            self._thinking[reply.calls[0].id] = reply.thinking
        return reply

    def chat_sync(self, messages: Messages, **options: Any) -> Reply:
        """`chat`, for an agent that is a plain function."""
        return self.wait_for(self.chat(messages, **options))

    def openai(self) -> "openai.AsyncOpenAI":
        import openai

        return openai.AsyncOpenAI(http_client=self.http_client(), **self._client_options("openai"))

    def openai_sync(self) -> "openai.OpenAI":
        import openai

        return openai.OpenAI(http_client=self.http_client_sync(), **self._client_options("openai"))

    def anthropic(self) -> "anthropic.AsyncAnthropic":
        import anthropic

        return anthropic.AsyncAnthropic(http_client=self.http_client(), **self._client_options("anthropic"))

    def anthropic_sync(self) -> "anthropic.Anthropic":
        import anthropic

        return anthropic.Anthropic(http_client=self.http_client_sync(), **self._client_options("anthropic"))

    def http_client(self) -> "httpx2.AsyncClient":
        """For a framework that builds its own SDK client. The role's address, key and model replace its own."""
        import httpx2

        from proctor.models.transport import RoleTransport

        return httpx2.AsyncClient(transport=RoleTransport(self), trust_env=False)

    def http_client_sync(self) -> "httpx2.Client":
        import httpx2

        from proctor.models.transport import RoleTransport

        return httpx2.Client(transport=RoleTransport(self), trust_env=False)

    async def forward(self, write: Callable[[str], Call], wire: str) -> Answer:
        """Send a call that an SDK wrote, given each model's name, to the routes that speak its protocol."""
        self._require(wire)
        routes = [route for route in self._routes if _wire(route) == wire]
        return await self._call(routes, lambda route: write(route.model))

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

    async def _call(self, routes: Sequence[Route], write: Callable[[Route], Call]) -> Answer:
        work = self._meter.call(self.role, routes, write)
        if asyncio.get_running_loop() is self._meter.loop:
            return await work
        # A sync agent has started a loop of its own, as a framework's run_sync does.
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._meter.loop))

    def _write(self, request: Request, route: Route) -> Call:
        request = structs.replace(request, model=route.model, extra=route.provider.request | request.extra)
        if route.provider.function:
            return Call("", to_json(request))
        if route.provider.protocol == "anthropic":
            return Call(anthropic_format.PATH, to_json(anthropic_format.write_request(request, self._thinking)))
        return Call(openai_format.PATH, to_json(openai_format.write_request(request, route.provider)))

    def _client_options(self, wire: str) -> dict[str, Any]:
        self._require(wire)
        return {"api_key": _PLACEHOLDER_KEY, "base_url": self._routes[0].provider.base_url, "max_retries": 0}

    def _require(self, wire: str) -> None:
        if _wire(self._routes[0]) != wire:
            message = (
                f'The agent uses the {wire} SDK, but the role "{self.role}" is served by {self.route}, whose protocol '
                f'is "{self.protocol}". Choose the client by `model.protocol`, or use `model.chat`.'
            )
            raise self._meter.note(RunStopped(message))


def _wire(route: Route) -> str | None:
    return "openai" if route.provider.protocol == "azure" else route.provider.protocol
