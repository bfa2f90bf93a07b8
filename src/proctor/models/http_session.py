"""Opens a connection pool to a provider, with the proxy and the certificates that the environment names."""

import os
import ssl
import sys
from functools import cache
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from proctor.errors import RunStopped

_CONNECT_SECONDS = 10


def open_session(url: str, *, silence: float | None = None) -> aiohttp.ClientSession:
    """Open a session for requests to the host of `url`. Call it in the event loop that is to use it.

    A request may take any time, but fails once the server has sent nothing for `silence` seconds.
    """
    address = urlsplit(url)
    is_secure = address.scheme == "https"
    context = _ssl_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")) if is_secure else True
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=context),
        # The proxy is looked up once. aiohttp's trust_env would do so in a thread for every request.
        proxy=_proxy_for(address),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS, sock_read=silence),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _proxy_for(address: SplitResult) -> str | None:
    if address.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(address.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


@cache
def _ssl_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if file or folder or sys.platform not in ("darwin", "win32"):
        try:
            return ssl.create_default_context(cafile=file or None, capath=folder or None)
        except OSError as error:
            raise RunStopped(f"The certificates in SSL_CERT_FILE cannot be read: {error}.") from None
    import truststore  # These systems keep their certificates where OpenSSL does not look.

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
