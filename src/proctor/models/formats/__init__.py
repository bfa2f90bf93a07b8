"""The providers' wire formats: which one a request is in, and how to read it."""

import re
from functools import lru_cache

from proctor.models.formats.anthropic_messages import MESSAGES
from proctor.models.formats.bedrock_converse import CONVERSE
from proctor.models.formats.format import Asked, Format
from proctor.models.formats.gemini import GEMINI
from proctor.models.formats.openai_chat import CHAT, COMPLETIONS, EMBEDDINGS
from proctor.models.formats.openai_responses import RESPONSES

__all__ = ["Asked", "Format", "format_of"]

# The order matters, since the path of chat completions also ends in "/completions".
_FORMATS = (CHAT, RESPONSES, MESSAGES, GEMINI, CONVERSE, EMBEDDINGS, COMPLETIONS)


@lru_cache(maxsize=256)
def format_of(path: str) -> Format | None:
    """The format of what is posted to a URL's path, which may have any base before it and a query after it."""
    bare = path.partition("?")[0].rstrip("/").replace("%3A", ":")
    return next((each for each in _FORMATS if re.search(f"(?:{each.path_end})$", bare)), None)
