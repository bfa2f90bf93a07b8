"""A loopback server that answers every chat completion after 50 ms."""

import asyncio
import json
import re
import threading

LATENCY = 0.05

COMPLETION = json.dumps(
    {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": "small",
        "choices": [
            {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": "Your order arrives on Tuesday."},
            }
        ],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
    }
).encode()
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (
    len(COMPLETION),
    COMPLETION,
)


class SlowModel(asyncio.Protocol):
    """As little HTTP as will do, so that the server takes no CPU time from what is measured."""

    served = 0

    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, ended, body = self.received.partition(b"\r\n\r\n")
        if ended and len(body) >= int(re.search(rb"(?i)content-length: (\d+)", head)[1]):
            self.received = b""
            SlowModel.served += 1
            asyncio.get_running_loop().call_later(LATENCY, self.transport.write, RESPONSE)


def serve() -> str:
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(loop.create_server(SlowModel, "127.0.0.1", 0, backlog=1024))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
