"""Git over HTTP on loopback. Anyone may read, and a push needs the token."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class GitServer(ThreadingHTTPServer):
    """Serves each repository under `folder`."""

    def __init__(self, folder, token):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.token = folder, token
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def address_of(self, repository):
        return f"{self.url}/{repository.relative_to(self.folder)}"


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        credentials = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if "git-receive-pack" in self.path and credentials.partition(":")[2] != self.server.token:
            self.send_error(403)
            return
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path.replace(".git/", "/"),
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "REMOTE_USER": "ci",
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        answer = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    do_GET = do_POST = _serve

    def log_message(self, *_):
        pass
