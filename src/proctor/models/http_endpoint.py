"""Makes single attempts on a route that is a server. It sends bytes, so it needs no vendor's SDK."""

from urllib.parse import urlsplit

import aiohttp

from proctor.models.addresses import Address
from proctor.models.exchange import Answer, Failure, ProviderCall, read_answer
from proctor.models.http_session import open_session
from proctor.models.settings import Provider


class HttpEndpoint:
    def __init__(self, route: str, provider: Provider) -> None:
        self._address = Address(route, provider)
        self._session: aiohttp.ClientSession | None = None

    async def send(self, call: ProviderCall) -> Answer:
        address = self._address
        try:
            self._session = self._session or open_session(address.base_url)
            async with self._session.request(
                call.method,
                address.url(call),
                headers=address.headers(call),
                data=call.body or None,
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            # Not str(error): for some of aiohttp's errors that holds the request's headers.
            reason = getattr(error, "os_error", None) or type(error).__name__
            host = urlsplit(address.base_url).netloc.rpartition("@")[2]
            raise Failure("outage", f"no answer from {host} ({reason})") from None
        headers = {name.lower(): value for name, value in response.headers.items()}
        return read_answer(call, response.status, headers, content)

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()
