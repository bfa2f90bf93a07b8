"""Reads JavaScript and TypeScript just far enough to find imports, exports and the objects that describe tools."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath
from typing import NamedTuple

from proctor.discovery.found import FoundTool
from proctor.discovery.python_modules import API_PATH

_LIBRARY = re.compile(r"openai|ai|groq-sdk|langchain|@(anthropic-ai|openai|langchain|ai-sdk|mastra)/.*|@google/gen.*")
_ASKS_A_MODEL = re.compile(
    r"\.(completions|responses|messages)\s*\.(create|parse|stream|runTools|toolRunner)\("
    r"|\b(generate|stream)(Text|Object)\(|\.generateContent\w*\(|\.(invoke|generate)\(|\bawait run\("
    rf"|{API_PATH.pattern}"
)
_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|`(?:[^`\\]|\\.)*`""", re.DOTALL
)
_IMPORT = re.compile(r"""(?:\bfrom|\bimport|\brequire)\s*\(?\s*["']([^"'\n]+)["']""")
_SCHEMA_KEYS = frozenset({"parameters", "input_schema", "inputSchema", "schema"})
_NAMED_BY_ITS_KEY = re.compile(r"(\w+)\s*[:=]\s*(?:\([^()]*\)\s*=>\s*)?(?:(?:tool|createTool)\s*\(\s*)?$")
_FUNCTION = re.compile(
    r"\bfunction\s+(?P<declared>\w+)\s*\((?P<takes>[^)]*)\)"
    r"|\b(?:const|let)\s+(?P<assigned>\w+)\s*=\s*async\s*(?:function\s*)?\((?P<given>[^)]*)\)"
)


class NodeFunction(NamedTuple):
    name: str
    parameters: list[str]
    """As they are written, with any type and default."""
    line: int
    calls: frozenset[str]
    asks_a_model: bool
    returns: bool


class NodeSource:
    def __init__(self, file: PurePosixPath, text: str) -> None:
        self.file = file
        self.text = _COMMENT_OR_STRING.sub(lambda found: _blank(found[0]) if found[0][0] == "/" else found[0], text)
        """Without its comments."""

    @cached_property
    def code(self) -> str:
        """The same with every string blanked, so that a bracket is always a bracket."""
        return _COMMENT_OR_STRING.sub(lambda found: found[0][0] + _blank(found[0][1:-1]) + found[0][-1], self.text)

    @cached_property
    def imports(self) -> list[str]:
        return _IMPORT.findall(self.text)

    def line_at(self, position: int) -> int:
        return self.code.count("\n", 0, position) + 1

    def exports(self, name: str) -> bool:
        declared = rf"\bexport\s+(async\s+)?(function|const|let)\s+{name}\b|\bexports\.{name}\s*="
        return bool(re.search(rf"{declared}|\bexport(s\s*=)?\s*\{{[^}}]*\b{name}\b(?!\s+as)", self.code))

    @cached_property
    def _blocks(self) -> dict[int, list[int]]:
        """For each opening brace, where its own commas and its closing brace are."""
        blocks, opened = {}, list[list[int]]()
        for found in re.finditer(r"[][(){},]", self.code):
            if found[0] in "([{":
                opened.append([])
                if found[0] == "{":
                    blocks[found.start()] = opened[-1]
            elif opened:
                (opened[-1] if found[0] == "," else opened.pop()).append(found.start())
        return blocks

    @cached_property
    def functions(self) -> list[NodeFunction]:
        return list(self._functions())

    @cached_property
    def tools(self) -> list[FoundTool]:
        return list(self._tools())

    @cached_property
    def asks_a_model(self) -> bool:
        return bool(_ASKS_A_MODEL.search(self.text))

    @cached_property
    def knows_of_models(self) -> bool:
        return any(map(_LIBRARY.fullmatch, self.imports)) or bool(API_PATH.search(self.text))

    def _functions(self) -> Iterator[NodeFunction]:
        for found in _FUNCTION.finditer(self.code):
            opening = re.compile(r"\{\s*\n|\{\s*(return|const|await)\b").search(self.code, found.end())
            ends = self._blocks.get(opening.start()) if opening else None
            takes = re.sub(r"<[^<>]*>", "", found["takes"] or found["given"] or "")
            parameters = [one.strip() for one in takes.split(",") if one.strip()]
            body = self.text[found.end() : ends[-1]] if ends else ""
            yield NodeFunction(
                found["declared"] or found["assigned"],
                parameters,
                self.line_at(found.start()),
                calls=frozenset(re.findall(r"\b(\w+)\(", body)),
                asks_a_model=bool(_ASKS_A_MODEL.search(body)),
                returns=bool(re.search(r"\breturn\s+[^;\s]", body)),
            )

    def _tools(self) -> Iterator[FoundTool]:
        """Each object with a description and a schema, under its own name or else that of its key or variable."""
        for start, ends in self._blocks.items():
            parts = (self.text[begin + 1 : end] for begin, end in zip([start, *ends], ends, strict=False))
            matches = (re.match(r"""\s*["']?(\w+)["']?\s*(?::\s*(.{0,400})|$|\()""", part, re.DOTALL) for part in parts)
            entries = {found[1]: _string(found[2] or "") for found in matches if found}
            if "description" in entries and _SCHEMA_KEYS & entries.keys():
                key = (
                    _NAMED_BY_ITS_KEY.search(self.code[max(0, start - 200) : start]) if "name" not in entries else None
                )
                if re.fullmatch(r"[\w.-]+", name := key[1] if key else entries.get("name", "")):
                    yield FoundTool(name, entries["description"])


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _string(expression: str) -> str:
    found = re.match(r"""(["'`])((?:(?!\1)[^\\]|\\.)*)""", expression, re.DOTALL)
    return re.sub(r"\\(.)", lambda escape: " " if escape[1] == "n" else escape[1], found[2]) if found else ""
