"""Who may use the proxy. Each trial has a secret path, which says whose a request is and where it may go."""

import secrets
import socket
from collections.abc import Mapping
from typing import NamedTuple

from proctor.traffic.passage import Passage, open_passage
from proctor.traffic.request import ModelRequest
from proctor.traffic.trial import TrialTraffic
from proctor.traffic.upstreams import Upstream


class Admission(NamedTuple):
    traffic: TrialTraffic | None
    """None for a program that no running trial is known to have started."""
    upstreams: Mapping[str, Upstream]


def new_token() -> str:
    return secrets.token_hex(16)


class Admissions:
    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.by_token: dict[str, Admission] = {}

    def admit(self, admission: Admission, token: str = "") -> dict[str, str]:
        """The variables that lead a program here. One that is running already comes with the `token` that it has."""
        token = token or new_token()
        self.by_token[token] = admission
        root = f"http://127.0.0.1:{self.listener.getsockname()[1]}/{token}"
        return {variable: f"{root}/{variable}{upstream.path}" for variable, upstream in admission.upstreams.items()}

    def dismiss(self, traffic: TrialTraffic) -> None:
        self.by_token = {token: other for token, other in self.by_token.items() if other.traffic is not traffic}

    def owner_of(self, admission: Admission, body: bytes) -> TrialTraffic | None:
        return admission.traffic

    def open_passage(self, traffic: TrialTraffic, request: ModelRequest | None) -> Passage | None:
        return open_passage(traffic, request)


def direct_to_loopback(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that keep a company's proxy from standing between a program and ours."""
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY")
    direct = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
    return {"no_proxy": direct, "NO_PROXY": direct}
