"""Attempts that gave no answer, and what the provider may have billed for them."""

import re

from proctor.models.exchange import Failure, ProviderCall
from proctor.transcripts.transcript import Usage

_BYTES_A_TOKEN = 4
_TOKENS_A_SECOND = 100
"""A fast pace for a large model."""
_TOKENS_A_FILE = 1500
"""About what an image takes. Its length in base64 would give a hundred times that."""
_FILE = re.compile(rb"[A-Za-z0-9+/]{1000,}")
_OUTPUT_CAP = re.compile(rb'"(?:max_(?:completion_|output_)?tokens|maxOutputTokens)": ?(\d{1,9})\b')


class Unreachable(Failure):
    """No connection was made, so the provider never saw the request."""


class Unfinished(Failure):
    """The provider took the request, and then timed out or broke off. It may bill for the work."""


class WrongApi(Failure):
    """The server does not take the request in this API. It is to be sent at once as `call`, which is in another."""

    def __init__(self, call: ProviderCall) -> None:
        super().__init__("setup", "it does not serve this API")
        self.call = call


def assumed_usage(call: ProviderCall, seconds: float) -> Usage:
    """A guess at the tokens of an unfinished attempt: its whole input, and output for as long as it lasted."""
    text, files = _FILE.subn(b"", call.body)
    written = round(seconds * _TOKENS_A_SECOND)
    if cap := _OUTPUT_CAP.search(text):
        written = min(written, int(cap[1]))
    return Usage(len(text) // _BYTES_A_TOKEN + files * _TOKENS_A_FILE, written)
