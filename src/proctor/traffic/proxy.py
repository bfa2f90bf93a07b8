"""A proxy on loopback for agents that are programs, and for the programs that an agent starts."""

from collections.abc import Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from proctor.models.http_session import open_session
from proctor.models.own_requests import as_proctors_own
from proctor.models.placeholder_keys import missing_key, placeholder_in
from proctor.traffic.admissions import Admissions
from proctor.traffic.passage import Passage
from proctor.traffic.request import is_unread_conversation, may_be_model_request, read_request

MAX_REQUEST_BYTES = 128 * 2**20

# These describe one connection and how its bytes are packed. Each side of the proxy writes its own.
_OF_ONE_CONNECTION = frozenset(
    {"host", "connection", "keep-alive", "te", "upgrade", "expect", "proxy-authorization"}
    | {"transfer-encoding", "content-length", "content-encoding", "accept-encoding"}
)


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_ONE_CONNECTION]


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"type": "proctor_proxy", "message": message}}, status=status)


class Proxy:
    """Forwards only for a program that is admitted, and only to the addresses that it was admitted to."""

    def __init__(self, admissions: Admissions) -> None:
        self.admissions = admissions
        self._sessions: dict[str, aiohttp.ClientSession] = {}
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_route("*", "/{token}/{variable}{rest:(/.*)?}", self._handle)
        self._runner = web.AppRunner(application, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)

    async def start(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self.admissions.listener).start()

    async def aclose(self) -> None:
        await self._runner.cleanup()
        for session in self._sessions.values():
            await session.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        variable = request.match_info["variable"]
        admission = self.admissions.by_token.get(request.match_info["token"])
        upstream = admission.upstreams.get(variable) if admission else None
        url = upstream and upstream.url_of(request.raw_path.partition(f"/{variable}")[2])
        if not (admission and upstream and url):
            return _error(404, "This address belongs to no running trial, or leads outside the provider's base URL.")
        if "upgrade" in request.headers and request.method == "GET":
            return _error(426, "Proctor reads model requests over HTTP, and not over a WebSocket.")
        body, headers = await request.read(), _passed_on(request.headers)
        read = read_request(url, dict(headers), body) if may_be_model_request(request.method, url) else None
        is_for_a_model = bool(read) or is_unread_conversation(body)
        lacked_key = placeholder_in(url, request.headers)
        traffic = self.admissions.owner_of(admission, body) if is_for_a_model or lacked_key else None
        passage = self.admissions.open_passage(traffic, read) if traffic and is_for_a_model else None
        if passage and (answer := await passage.answer()):
            return web.Response(
                body=answer.content, status=answer.status, headers={"Content-Type": answer.content_type}
            )
        if lacked_key:
            return _error(400, str(traffic.meter.note(missing_key(lacked_key)) if traffic else missing_key(lacked_key)))
        if upstream.origin not in self._sessions:
            self._sessions[upstream.origin] = open_session(url)
        try:
            with as_proctors_own():
                sending = self._sessions[upstream.origin].request(
                    request.method, URL(url, encoded=True), headers=headers, data=body or None, allow_redirects=False
                )
                async with sending as response:
                    return await _relay(request, response, passage)
        except (aiohttp.ClientError, OSError) as error:
            if passage:
                passage.end(error)
            if request.transport:  # the program meets the broken connection that it would have met without us
                request.transport.abort()
            return _error(502, type(error).__name__)
        finally:
            if passage:
                passage.end()


async def _relay(request: web.Request, response: aiohttp.ClientResponse, passage: Passage | None) -> web.StreamResponse:
    """Hand on each piece of a response as it arrives."""
    headers = _passed_on(response.headers)
    chunks = response.content.iter_any()
    if passage:
        passage.begin(response.status, dict(headers))
    relayed = web.StreamResponse(status=response.status, headers=headers)
    await relayed.prepare(request)
    async for chunk in passage.areading(chunks) if passage else chunks:
        try:
            await relayed.write(chunk)
        except ConnectionError:  # the program has stopped listening, which is no fault of the provider
            break
    return relayed
