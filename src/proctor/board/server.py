"""Serves the board on loopback. Any page in the user's browser could send it requests, so each one is checked."""

import os
import re
import socket
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from proctor.board.catalog import RunIndex, stamp_of
from proctor.board.label_page import PostedLabel, label_page
from proctor.board.rendering import POLICY, STATIC, render
from proctor.board.review_page import PostedReview, review_page
from proctor.board.site import Page, Site
from proctor.board.trials import page_with
from proctor.errors import ProctorError, SetupError
from proctor.files.io import digest
from proctor.files.layout import CONFIG, EVALS
from proctor.project.project import Project

PORT = 8321
_PORTS_TRIED = 20
_MAX_BYTES = 2**20
# Any port, since a tunnel may change it. A name that merely resolves to loopback is how DNS rebinding gets in.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_HOLDING_WORK = ("label.html", "review.html")
"""Reloading these would take away the card that is being decided."""
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def refusal(request: Request) -> str | None:
    """Say why a request cannot have come from the board's own pages or from the user, or return None if it may have."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not _OWN_HOST.fullmatch(host):
        return "The board answers only as 127.0.0.1 or localhost."
    if origin != f"http://{host}" and (origin is not None or request.method == "POST"):
        return "The request did not come from the board's own pages."
    from_elsewhere = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if from_elsewhere and request.headers.get("sec-fetch-dest") != "document":
        return "Another site may link to the board, but not load it."
    return None


def _project_stamp(root: Path) -> list[object]:
    """Return a value that changes whenever the config or a suite does."""
    stamps: list[object] = [stamp_of(root / CONFIG)]
    for folder, inner, files in os.walk(root / EVALS):
        inner[:] = [name for name in inner if name == "_files" or name[0] not in "_."]
        stamps += [(name, stamp_of(Path(folder, name))) for name in files]
    return stamps


def _html(page: str, status: int = 200, *, follows: bool) -> Response:
    """A page that `follows` asks for its own ETag now and then, and so learns when it is out of date."""
    edition = digest(page.encode(errors="replace"))
    if follows:
        page = page.replace("</body>", f"{render('following', edition=edition)}</body>")
    return HTMLResponse(page.encode(errors="replace"), status, {"ETag": f'"{edition}"'})


class Board:
    """Answers requests from the project's files as they are now, one at a time, since loading suites changes folder."""

    def __init__(self, project: Project) -> None:
        self._lock = threading.Lock()
        self._stamp = _project_stamp(project.root)
        self._catalog = RunIndex(project)
        self._catalog.refresh()
        self._site = Site(self._catalog, served=True)
        # Done now, so that neither the first page nor the first transcript waits for it.
        self._site.overview()

    def _catch_up(self, *, runs_too: bool) -> None:
        """Open the project again if its files have changed. Then, or with `runs_too`, look at its runs again."""
        root = self._catalog.project.root
        stamp = _project_stamp(root)
        if stamp != self._stamp:
            self._catalog.project = Project(root)
            self._stamp = stamp
        elif not runs_too:
            return
        if self._catalog.refresh():
            self._site = Site(self._catalog, served=True)
        self._site.follow_unfinished()

    def _find(self, path: str, query: Mapping[str, str]) -> Page | None:
        site, runs = self._site, self._catalog.by_slug
        # The server compares any two runs, and not only those that a page links to.
        pair = re.fullmatch(r"compare/(.+)_(.+)\.html", path)
        if pair and pair[1] in runs and pair[2] in runs:
            return partial(site.compare, runs[pair[1]], runs[pair[2]])
        if path == "label.html":
            return partial(label_page, site, query)
        if path == "review.html":
            return partial(review_page, site, query)
        return next((page for name, page in site.pages() if name == path), None)

    def page(self, path: str, query: Mapping[str, str]) -> Response:
        with self._lock:
            try:
                self._catch_up(runs_too=True)
                if page := self._find(path, query):
                    return _html(page(), follows=path not in _HOLDING_WORK)
                status, title, text = 404, "There is no such page", "Its run may have been deleted."
            except ProctorError as error:
                status, title, text = 500, "This page cannot be shown", str(error)
            return _html(self._site.page("problem", path, "/", title=title, text=text), status, follows=True)

    def trials(self, run: str, key: str, page: str, trial: str) -> Response:
        """A page of a case's trials: the one that has `trial`, if that is given."""
        with self._lock:
            self._catch_up(runs_too=run not in self._catalog.by_slug)
            entry = self._catalog.by_slug.get(run)
            record = self._site.whole(entry)[0] if entry else None
            case = record.cases.get(key) if record else None
            if not record or not case or case.held_out or not re.fullmatch(r"[0-9]{1,9}", page):
                return PlainTextResponse("There is no such case in this run.", 404)
            with self._catalog.project.store.reader(record.id) as log:
                number = page_with(trial, list(log.trials(key))) if trial else int(page)
                return HTMLResponse(self._site.trials(record, case, log, number)[0])

    def save(self, body: bytes) -> Response:
        """Apply what the labelling page or the review page has sent."""
        change: PostedLabel | PostedReview = msgspec.json.decode(body, type=PostedLabel | PostedReview)
        with self._lock:
            self._catch_up(runs_too=False)
            answer = change.apply(self._catalog.project)
        return Response(msgspec.json.encode(answer), 409 if answer.conflict else 200, media_type="application/json")


async def _respond(board: Board, request: Request) -> Response:
    path, query = request.path_params["path"] or "index.html", request.query_params
    if why := refusal(request):
        return PlainTextResponse(why, 403)
    if request.method == "POST":
        length = request.headers.get("content-length", "")
        if path != "save" or not length.isdecimal() or int(length) > _MAX_BYTES:
            return PlainTextResponse(f"Only /save takes a request, of at most {_MAX_BYTES >> 20} MiB.", 400)
        return await run_in_threadpool(board.save, await request.body())
    for file in STATIC.glob("*.*"):
        if path == f"static/{file.name}":
            return Response(file.read_bytes(), media_type=_TYPES[file.suffix])
    if path.startswith("trials/"):
        run = path.removeprefix("trials/")
        wanted = query.get("case", ""), query.get("page", "0"), query.get("trial", "")
        return await run_in_threadpool(board.trials, run, *wanted)
    return await run_in_threadpool(board.page, path, query)


def application(project: Project) -> Starlette:
    board = Board(project)

    async def endpoint(request: Request) -> Response:
        try:
            response = await _respond(board, request)
        except (ProctorError, msgspec.DecodeError) as error:
            response = PlainTextResponse(str(error), 400)
        response.headers.update(_HEADERS)
        return response

    return Starlette(routes=[Route("/{path:path}", endpoint, methods=["GET", "POST"])])


def _listen(port: int | None) -> socket.socket:
    ports = range(PORT, PORT + _PORTS_TRIED) if port is None else [port]
    for number in ports:
        try:
            return socket.create_server(("127.0.0.1", number))
        except OSError as error:
            problem = f"Cannot listen on port {number}: {os.strerror(error.errno or 0)}."
    raise SetupError.of(problem, "Name another with --port, or 0 for any.")


def serve(project: Project, *, port: int | None = None, on_ready: Callable[[str], None] | None = None) -> None:
    """Serve until interrupted. `on_ready` gets the address. With no port, the first free one from 8321 is taken."""
    with _listen(port) as listener:
        config = uvicorn.Config(application(project), log_level="warning", ws="none", proxy_headers=False)
        if on_ready:
            on_ready(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        uvicorn.Server(config).run([listener])
