"""A check on the documents that a search tool gave the agent."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta

from proctor.checks.base import Check, Score
from proctor.checks.matchers import difference
from proctor.checks.text import leaves, readings
from proctor.checks.tools import attempts
from proctor.errors import TrialError
from proctor.files.strict import Count, Strict
from proctor.text.folding import fold
from proctor.text.wording import join, quote
from proctor.transcripts.transcript import Transcript

Document = str | dict[str, Any]

# Chinese, Japanese and Thai have no spaces, so there a passage may start and end anywhere.
_LETTER = r"[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"


class Retrieval(Strict, frozen=True, kw_only=True):
    """The documents that a search tool should return."""

    tool: str
    documents: Annotated[
        list[Document], Meta(min_length=1, description="Each an id, a passage, or fields such as {id: 7}.")
    ]
    top: Annotated[Count | None, Meta(description="Look only at the first so many results of each search.")] = None


def _mappings(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _mappings(item)


def _found_in(result: Any, documents: list[Document]) -> list[Document]:
    texts = [readings(text) for text in leaves(result)]

    def is_there(document: Document) -> bool:
        if isinstance(document, dict):
            return any(difference(document, mapping) is None for mapping in _mappings(result))
        if not (wanted := fold(document)):
            raise TrialError("one of its documents is empty, so it could never be missed")
        # "faq-1" is not in "faq-10", "faq-1-old" or "faq-1.2", but it is in "help/faq-1.md".
        whole = rf"(?<!{_LETTER})(?<!{_LETTER}-){re.escape(wanted)}(?!-?{_LETTER}|\.\d)"
        return any(wanted in text and re.search(whole, text) for text in texts)

    return list(filter(is_there, documents))


def _ranking(result: Any) -> list[Any] | None:
    """The list of a search's results: the result itself, or the only list in it that has items."""
    if isinstance(result, dict):
        lists = [found for found in map(_ranking, result.values()) if found]
        return lists[0] if len(lists) == 1 else None
    if not isinstance(result, list | tuple):
        return None
    # A store that takes several queries at once gives one list for each.
    return _ranking(result[0]) if len(result) == 1 and isinstance(result[0], list | tuple) else list(result)


class Retrieves(Check, frozen=True):
    """The share of the documents that the calls to a tool returned between them, which is the search's recall."""

    name = "retrieves"
    reason_stands_alone = True
    wanted: Retrieval

    def score(self, transcript: Transcript) -> Score:
        tool, documents, top = self.wanted.tool, self.wanted.documents, self.wanted.top
        searches = [call for call in attempts(transcript) if call.tool == tool]
        results = [call.result for call in searches if not call.failed and call.malformed is None]
        if not results:
            return Score.fail(f"no call to {tool} succeeded" if searches else f"never called {tool}")
        found = [document for result in results for document in self._found(result)]
        missing = [document for document in documents if document not in found]
        if not missing:
            return Score.ok()
        where = f" among its first {top}" if top else ""
        return Score(1 - len(missing) / len(documents), f"{tool} did not return {join(map(quote, missing))}{where}")

    def _found(self, result: Any) -> list[Document]:
        found = _found_in(result, self.wanted.documents)
        if not found or self.wanted.top is None:
            return found
        ranking = _ranking(result)
        if ranking is None:
            raise TrialError(f"top needs one list of results, and {self.wanted.tool} returned {quote(result)}")
        return _found_in(ranking[: self.wanted.top], found)
