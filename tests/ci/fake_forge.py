"""GitHub's and GitLab's comments and issues on loopback, with their paging, limits and errors."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "token-for-the-tests-1"
AUTHORS = {
    "github": {"user": {"id": 1, "login": "github-actions[bot]", "type": "Bot"}},
    "gitlab": {"author": {"id": 1, "username": "project_5_bot"}},
}
STRANGER = {"user": {"id": 2, "login": "eve", "type": "User"}, "author": {"id": 2, "username": "eve"}}


class FakeForge(ThreadingHTTPServer):
    """`faults` has a status for each of the next writes. A negative one is sent after the write is made."""

    def __init__(self, name):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name = name
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.issues, self.faults = [], [], []
        self.credentials = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, method, target, body):
        url, is_github = urlsplit(target), self.name == "github"
        if url.path == "/user":
            return (403, {}, {}) if is_github else (200, AUTHORS["gitlab"]["author"], {})
        comments = r"issues/7/comments|issues/comments/(\d+)" if is_github else r"merge_requests/7/notes(?:/(\d+))?"
        home = "(?:repos/shop/bot|repositories/5)" if is_github else "projects/5"
        if not (found := re.fullmatch(rf"/{home}/(?:{comments}|(issues)(?:/(\d+))?)", url.path)):
            return 404, {}, {}
        items, number = self.issues if found[2] else self.comments, found[1] or found[3]
        if method == "GET":
            query = {key: value for key, [value] in parse_qs(url.query).items()}
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            shown = [item for item in items if "closed" not in (item.get("state"), f"{item.get('state_event')}d")]
            link = f"<{self.url}{url.path.replace('repos/shop/bot', 'repositories/5')}?per_page={size}&page={page + 1}>"
            more = {"Link": f'{link}; rel="next"'} if is_github else {"X-Next-Page": str(page + 1)}
            return 200, shown[(page - 1) * size : page * size], more if page * size < len(shown) else {}
        if (fault := self.faults.pop(0) if self.faults else 0) > 0:
            return fault, {"message": f"refused {TOKEN}"}, {"Retry-After": "0"} if fault != 403 else {}
        if len(body.get("body", "")) > 65_536:
            return 422, {}, {}
        if method != ("POST" if not number else "PATCH" if is_github else "PUT"):
            return 405, {}, {}
        if number:
            items[int(number)].update(body)
        else:
            items.append(dict.fromkeys(("id", "iid", "number"), len(items)) | AUTHORS[self.name] | body)
        return -fault or 201, {}, {"Retry-After": "0"}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.credentials.add(self.headers["Authorization"])
        is_known = self.headers["Authorization"] == f"Bearer {TOKEN}"
        status, answer, headers = self.server.answer(self.command, self.path, body) if is_known else (401, {}, {})
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = do_PUT = _serve

    def log_message(self, *_):
        pass
