"""Keeps secrets out of everything that is written or shown, by putting "[redacted NAME]" in their place.

Agents and checks see the real values. A trial is redacted as it leaves its worker, and an error as it is put into
words. Text is cut only after that, with `redacted_start` or `redacted_end`.
"""

from proctor.redaction.known import known_secrets
from proctor.redaction.matching import MARK
from proctor.redaction.values import RedactedStream, redact, redacted, redacted_end, redacted_json, redacted_start

__all__ = [
    "MARK", "RedactedStream", "known_secrets", "redact", "redacted", "redacted_end", "redacted_json", "redacted_start",
]  # fmt: skip
