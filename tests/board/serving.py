"""The board's application on a real loopback port, in this process, which starts quickly."""

import socket
import threading
from contextlib import contextmanager
from urllib.request import urlopen

import uvicorn

from proctor.board.server import application
from proctor.project.project import Project


@contextmanager
def serving(workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(application(Project(workspace.root)), log_config=None, ws="none")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def fetched(address):
    with urlopen(address, timeout=30) as response:
        return response.read().decode()
