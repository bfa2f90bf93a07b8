"""A server on loopback that stands in for WorkBot's model, and gives the answers that the real one once gave."""

import hashlib
import json
import urllib.request
from collections import Counter, defaultdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from proctor.models.answers.case_file import decode_case


def _name_of(request: Any) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:16]


class RecordedModel(HTTPServer):
    """A request that comes again gets the next answer that the model gave to it, and after the last one, the first.

    With `live_url`, a request that has used up its answers goes to the model there, and the answer is saved.
    """

    def __init__(self, workbot: Path, live_url: str | None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.misses = 0
        self._live_url = live_url
        self._file = workbot / "server" / "demo-answers.jsonl"
        self._asked = Counter[str]()
        self._answers: defaultdict[str, list[Any]] = defaultdict(list)
        for file in sorted((workbot / "evals" / "_recordings").glob("*.json")):
            for trial in decode_case(file.read_bytes(), file.name).trials:
                for exchange in trial.exchanges:
                    self._answers[_name_of(exchange.request.body)].append(json.loads(exchange.answer.body))
        for saved in map(json.loads, self._file.read_bytes().splitlines()):
            self._answers[saved["request"]].append(saved["answer"])

    @property
    def requests(self) -> int:
        return self._asked.total()

    def answer(self, path: str, body: bytes) -> Any | None:
        name = _name_of(json.loads(body))
        answers, turn = self._answers[name], self._asked[name]
        self._asked[name] += 1
        if self._live_url and turn >= len(answers):
            request = urllib.request.Request(self._live_url + path, body, {"Content-Type": "application/json"})
            with urllib.request.urlopen(request) as response:
                answers.append(json.load(response))
            with self._file.open("a", encoding="utf-8", newline="\n") as file:
                print(json.dumps({"request": name, "answer": answers[-1]}, separators=(",", ":")), file=file)
        if not answers:
            self.misses += 1
            return None
        return answers[turn % len(answers)]


class _Handler(BaseHTTPRequestHandler):
    server: RecordedModel

    def do_POST(self) -> None:
        answer = self.server.answer(self.path, self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(answer or {"error": {"message": "The demo has no recorded answer to this request."}}).encode()
        self.send_response(HTTPStatus.OK if answer else HTTPStatus.BAD_REQUEST)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
