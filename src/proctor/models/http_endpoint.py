"""Makes single attempts on a route that is a server. It sends bytes, so it needs no vendor's SDK."""

from urllib.parse import urlsplit

import aiohttp

from proctor.models.addresses import Address
from proctor.models.exchange import Answer, Failure, ProviderCall, read_answer, whole
from proctor.models.http_session import open_session
from proctor.models.lost_attempts import Unfinished, Unreachable
from proctor.models.settings import Provider

_NO_CONNECTION = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    aiohttp.InvalidURL,
)
_GATEWAY_TIMEOUTS = (504, 524)
"""A gateway gave up on the model behind it, which may still be at work."""


class HttpEndpoint:
    def __init__(self, route: str, provider: Provider, timeout: float) -> None:
        self._address = Address(route, provider)
        self._session = open_session(self._address.base_url, silence=timeout)

    async def send(self, call: ProviderCall) -> Answer:
        status, headers, content = await self._exchange(call)
        try:
            return whole(read_answer(call, status, headers, content))
        except Failure as failure:
            if status < 300 or status in _GATEWAY_TIMEOUTS:
                raise Unfinished(failure.cause, str(failure), failure.retry_after) from None
            raise

    async def _exchange(self, call: ProviderCall) -> tuple[int, dict[str, str], bytes]:
        address = self._address
        try:
            async with self._session.request(
                call.method,
                address.url(call),
                headers=address.headers(call),
                data=call.body or None,
                allow_redirects=False,
            ) as response:
                headers = {name.lower(): value for name, value in response.headers.items()}
                return response.status, headers, await response.read()
        except aiohttp.SocketTimeoutError:
            raise
        except (aiohttp.ClientError, OSError) as error:
            # Not str(error): for some of aiohttp's errors that holds the request's headers.
            reason = getattr(error, "certificate_error", None) or getattr(error, "os_error", type(error).__name__)
            host = urlsplit(address.base_url).netloc.rpartition("@")[2]
            failure = Unreachable if isinstance(error, _NO_CONNECTION) else Unfinished
            raise failure("outage", f"no answer from {host} ({reason})") from None

    async def aclose(self) -> None:
        await self._session.close()
