"""The company's intranet: the files of site/, served on a free loopback port from the first time a page is read."""

from contextlib import closing
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import quote

_PAGES = {f"/{file.stem}": file for file in (Path(__file__).parents[1] / "site").glob("*.txt")}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path not in _PAGES:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(_PAGES[self.path].read_bytes())

    def log_message(self, format: str, *args: object) -> None:
        pass


@cache
def _port() -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def fetch(path: str) -> str | None:
    """The model chooses only the path, so it can reach no other host, and the port is in no recorded request."""
    with closing(HTTPConnection("127.0.0.1", _port(), timeout=10)) as connection:
        connection.request("GET", "/" + quote(path.strip("/. ")))
        response = connection.getresponse()
        return response.read().decode().strip() if response.status == HTTPStatus.OK else None
