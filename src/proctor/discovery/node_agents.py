"""Finds the agents in a folder's JavaScript and TypeScript, and says how Proctor can run each as a program."""

import json
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from proctor.discovery.found import IN_GLUE, SEARCHED_FOLDER, SERVED_OVER_HTTP, FoundAgent
from proctor.discovery.node_source import NodeFunction, NodeSource
from proctor.discovery.python_frameworks import TEXT_NAME

SUFFIXES = (".js", ".mjs", ".cjs", ".ts", ".mts")
_GLUE = """\
// Stands between Proctor and the agent. `proctor init` wrote it, and it is yours to edit.
{imports}
const text = process.argv.at(-1);
{turn}
console.log(typeof answer === "string" ? answer : JSON.stringify(answer));
"""


class _Framework(NamedTuple):
    name: str
    package: str
    maker: str
    turn: str
    imports: str = ""


_FRAMEWORKS = (
    _Framework(
        "OpenAI Agents SDK for JavaScript",
        "@openai/agents",
        r"new Agent\b|Agent\.create\b",
        "const answer = (await new Runner({ tracingDisabled: true }).run(AGENT, text)).finalOutput;",
        'import { Runner } from "@openai/agents";\n',
    ),
    _Framework(
        "LangGraph.js",
        "langchain|@langchain/.*",
        r"\w+\s*\.compile\(|create(React)?Agent\(",
        "const config = { configurable: { thread_id: crypto.randomUUID() } };\n"
        'const state = await AGENT.invoke({ messages: [{ role: "user", content: text }] }, config);\n'
        "const answer = state.messages.at(-1).content;",
    ),
    _Framework(
        "Vercel AI SDK",
        "ai",
        r"new (ToolLoop|Experimental_)?Agent\b",
        "const answer = (await AGENT.generate({ prompt: text })).text;",
    ),
)


class NodeCode:
    def __init__(self, folder: Path, files: Collection[PurePosixPath]) -> None:
        self._folder = folder
        self._files = set(files)
        self._sources = {
            file: NodeSource(file, (folder / file).read_text("utf-8-sig", "replace"))
            for file in sorted(files)
            if file.suffix in SUFFIXES and not file.name.endswith((".d.ts", ".min.js"))
        }
        self._imports: dict[NodeSource, list[NodeSource]] = {}

    def agents(self) -> list[FoundAgent]:
        """Those that no other one imports. A program is preferred to the functions and agents that it is made of."""
        found = {
            source: list(self._agents_in(source)) for source in self._sources.values() if self._is_near_a_model(source)
        }
        usable = [source for source, agents in found.items() if any(not agent.obstacle for agent in agents)]
        parts = {
            inner for source in usable for inner in self._closure(source)[1:] if source not in self._closure(inner)
        }
        return [agent for source, agents in found.items() if source not in parts for agent in agents]

    def _package_of(self, file: PurePosixPath) -> PurePosixPath:
        return next((above for above in file.parents if above / "package.json" in self._files), PurePosixPath())

    def _resolve(self, source: NodeSource, name: str) -> NodeSource | None:
        package = self._package_of(source.file)
        starts = (
            [source.file.parent] if name[0] == "." else [package, package / "src"] if name[:2] in ("@/", "~/") else []
        )
        for start in starts:
            path = posixpath.normpath(start / (name if name[0] == "." else name[2:]))
            stem = re.sub(r"\.[cm]?js$", "", path)  # TypeScript imports a file by the name that it will have
            for option in (path, *(f"{stem}{index}{suffix}" for index in ("", "/index") for suffix in SUFFIXES)):
                if found := self._sources.get(PurePosixPath(option)):
                    return found
        return None

    def _closure(self, start: NodeSource) -> list[NodeSource]:
        """A file, and all of the folder's that it imports."""
        found, seen = [start], {start}
        for source in found:  # it grows meanwhile
            if source not in self._imports:
                self._imports[source] = list(filter(None, (self._resolve(source, name) for name in source.imports)))
            found += [other for other in dict.fromkeys(self._imports[source]) if other not in seen]
            seen.update(self._imports[source])
        return found

    def _is_near_a_model(self, source: NodeSource) -> bool:
        return any(each.knows_of_models for each in self._closure(source))

    def _agents_in(self, source: NodeSource) -> Iterator[FoundAgent]:
        closure = self._closure(source)
        asks = any(each.asks_a_model for each in closure)
        serves = re.search(r"\.listen\(|\bfunction POST\b|\bserve\(", source.code)
        if (
            asks
            and not serves
            and re.search(r"process\.argv\s*(\[2\]|\.slice\(2\)|\.at\()|\]\s*=\s*process\.argv", source.code)
        ) and ("createInterface" not in source.code or re.search(r"argv\.slice\(2\)\.join", source.code)):
            yield self._found(source, 1, "", "a Node program")
            return
        exported = list(self._exported_agents(source)) or list(self._exported_functions(source) if asks else ())
        yield from exported
        if asks and not exported and (serves or "createInterface" in source.code):
            found = self._found(source, 1, "", "a Node service" if serves else "a Node program")
            found.obstacle = (
                SERVED_OVER_HTTP
                if serves
                else "It reads its input from the keyboard. Export a function from text to the answer."
            )
            yield found

    def _exported_agents(self, source: NodeSource) -> Iterator[FoundAgent]:
        for framework in _FRAMEWORKS:
            if not any(re.fullmatch(framework.package, name) for name in source.imports):
                continue
            for made in re.finditer(rf"\bconst\s+(\w+)[^=\n]*=\s*(?:{framework.maker})", source.code):
                is_a_member = re.search(
                    rf"handoffs:\s*\[[^\]]*\b{made[1]}\b|\b{made[1]}\.asTool\(", source.code[made.end() :]
                )
                if source.exports(made[1]) and not is_a_member:
                    found = self._found(source, source.line_at(made.start()), made[1], framework.name)
                    # Node finds a package from the file that imports it, so the glue must be under its folder.
                    found.home = str(self._package_of(source.file)) if framework.imports else "."
                    yield _with_glue(found, framework.turn.replace("AGENT", f"app.{made[1]}"), framework.imports)

    def _exported_functions(self, source: NodeSource) -> Iterator[FoundAgent]:
        functions = [function for each in self._closure(source) for function in each.functions]
        asking = {function.name for function in functions if function.asks_a_model}
        while more := {one.name for one in functions if not one.calls.isdisjoint(asking)} - asking:
            asking |= more
        turns = [
            one for one in source.functions if one.name in asking and source.exports(one.name) and _argument_for(one)
        ]
        for turn in turns:
            if not any(turn.name in other.calls for other in turns if other is not turn):
                found = self._found(source, turn.line, turn.name, "a function on a model client, in Node")
                yield _with_glue(found, f"const answer = await app.{turn.name}({_argument_for(turn)});")

    def _found(self, source: NodeSource, line: int, attribute: str, kind: str) -> FoundAgent:
        closure, package = self._closure(source), self._package_of(source.file)
        tools = {tool.name: tool for each in closure for tool in each.tools}
        found = FoundAgent(file=str(source.file), line=line, attribute=attribute, kind=kind, tools=list(tools.values()))
        found.has_unread_tools = not tools and any(
            re.search(r"\btools\b", each.code, re.IGNORECASE) for each in closure
        )
        is_typed = source.file.suffix in (".ts", ".mts")
        if is_typed and "tsx" not in self._dependencies(package):
            found.to_do.append(
                f"Add tsx, which runs TypeScript, to {package / 'package.json'} with the project's own package manager."
            )
        command = ["node", *["--import", "tsx"] * is_typed, str(source.file.relative_to(package)), "{{input}}"]
        found.settings = {"command": command, "folder": str(package)}
        if tools:
            found.settings["tools"] = list(tools)
        return found

    def _dependencies(self, package: PurePosixPath) -> set[str]:
        names = set()
        for folder in (package, *package.parents):
            with suppress(OSError, ValueError, TypeError, AttributeError):
                data = json.loads((self._folder / folder / "package.json").read_bytes())
                names |= {*data.get("dependencies", ()), *data.get("devDependencies", ())}
        return names


def _argument_for(function: NodeFunction) -> str | None:
    """Write the argument that gives a function the text, if it takes that first and needs nothing else."""
    first, *others = function.parameters or [""]
    name = re.match(r"\w*", first)
    if not name or not all("=" in other or "?" in other for other in others) or not function.returns:
        return None
    if re.fullmatch("messages|history|conversation", name[0]):
        return '[{ role: "user", content: text }]'
    is_text = re.match(r"\w+\s*(:\s*string\s*)?(=|$)", first) and TEXT_NAME.search(name[0].lower())
    return "text" if is_text else None


def _with_glue(found: FoundAgent, turn: str, imports: str = "") -> FoundAgent:
    path = f"{SEARCHED_FOLDER}/{found.file}"
    # What a CommonJS module exports is its default.
    imports += f"import * as module from {json.dumps(path)};\n\nconst app = {{ ...module.default, ...module }};"
    found.glue, found.glue_suffix = (
        _GLUE.format(imports=imports, turn=turn),
        ".mjs",
    )
    *start, _, text = list(found.settings["command"])
    found.settings["command"] = [*start, IN_GLUE, text]
    return found
