"""Finds the edits to a model gateway that lives in the repository, such as a LiteLLM proxy and its config.yaml.

Such an edit changes the answers and no request. So answers from before it must not be reused, and the base commit,
which asks the same gateway as the change does, must not excuse what it breaks. Paths are from the repository's root.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from proctor.ci.lanes.watch import Watch
from proctor.git import Repository
from proctor.models.answers.kept import KeptCase
from proctor.models.formats import format_of
from proctor.models.list_prices import vendor_at
from proctor.models.settings import split_route
from proctor.project.project import Project
from proctor.transcripts.transcript import ModelUse

_SETTINGS = re.compile(
    r"(?i)\.(ya?ml|toml|json[c5]?|ini|cfg|conf|env|properties|hcl|tf|tfvars|tpl|tmpl|template|j2|service|sh)$"
    r"|(^|[/.])(Modelfile|Dockerfile|Caddyfile|Procfile)[^/]*$"
)
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".go", ".rs", ".rb")
_PROSE = (".md", ".rst")
_NOT_DEPLOYED = re.compile(
    r"(^|/)(tests?|__tests__|docs?)/|(^|/)(test_[^/]*|conftest\.py)$|[._](test|spec)\.|[.-]lock\."
)
_MAX_BYTES = 1 << 20

_OF_A_KNOWN_GATEWAY = re.compile(
    r"litellm_params|litellm_settings"
    r"|override_params|virtual_key"  # Portkey
    r"|ai-proxy|AIGatewayRoute|served[-_]model[-_]name"  # Kong and APISIX, Envoy, vLLM
    r"|^\[models\.[^\]]+\.providers\."  # TensorZero
    r"|^(PARAMETER \w+|SYSTEM|TEMPLATE|ADAPTER) |^FROM \S+\.gguf",  # Ollama
    re.MULTILINE,
)
_MODEL_PATH = r"(chat/completions|v1/messages|v1/responses|generateContent)"
_HAS_A_ROUTE_FOR_MODELS = re.compile(
    rf"""(@\w+\.\w+|\b(app|router|mux|server)\.\w+|\.route|HandleFunc)\(\s*["'`][^"'`]*{_MODEL_PATH}"""
)
_IS_A_BARE_SERVER = re.compile(r"def do_POST|createServer\(|\b(Bun|Deno)\.serve\(")
_IS_A_RECORD_OF_CALLS = re.compile(r'"(verdict|choices|usage|messages)\\?":')


def models_in_answers(case: KeptCase) -> set[str]:
    """The models that a case's kept trials asked for anywhere but at a vendor's own address."""
    models = set()
    requests = (exchange.request for trial in case.trials for exchange in trial.exchanges)
    for request in {(one.destination, one.path, str(one.body.get("model"))): one for one in requests}.values():
        if not vendor_at(re.split("[? ]", request.destination.address)[0]):
            wire = format_of(request.path)
            asked = wire and wire.read_request(request.path, request.body)
            models.add(asked.model if asked else "")
    return models


def models_in_uses(uses: Iterable[ModelUse]) -> set[str]:
    """The same for trials that were just made."""
    return {split_route(use.route)[1] if use.route else use.model for use in uses if not use.vendor}


class Gateways:
    def __init__(self, project: Project) -> None:
        self._repository = Repository(project.repository_root, "")
        self._watch = Watch(project)
        self._edited: dict[tuple[str, frozenset[str]], list[str]] = {}

    def edited_since(self, commit: str | None, models: Collection[str]) -> list[str]:
        """The files that may decide what these models answer, and that differ from the commit's."""
        if not commit or not models:
            return []
        if (key := (commit, frozenset(models))) not in self._edited:
            self._edited[key] = self._find(commit, models) if self._repository.resolve(commit) else []
        return self._edited[key]

    def _find(self, commit: str, models: Collection[str]) -> list[str]:
        changed = {*self._repository.changed_between(commit, "HEAD"), *self._uncommitted}
        changed = {path for path in changed if self._may_matter(path)}
        found: set[str] = set()
        for path, text in self._texts_near(commit, changed):
            if path.endswith(_CODE):
                found |= self._files_of_server(path) if self._serves_models(path, text) else set()
            elif _OF_A_KNOWN_GATEWAY.search(text):
                found |= self._files_of_settings(path, text, changed)
            elif path in changed and _names_any(text, models) and not self._is_named_by_an_agent(path):
                found.add(path)
        return sorted(found & changed)

    @cached_property
    def _uncommitted(self) -> list[str]:
        state = self._repository.state()
        return [*state.modified, *state.untracked]

    def _may_matter(self, path: str) -> bool:
        return not (path.endswith(_PROSE) or _NOT_DEPLOYED.search(path) or self._watch.is_config_or_eval(path))

    def _texts_near(self, commit: str, changed: set[str]) -> Iterator[tuple[str, str]]:
        """Both versions of the changed settings and code, and those in the folders above, which may use them."""
        if not changed:
            return
        folders = {str(folder) for path in changed for folder in PurePosixPath(path).parents}
        near = (path for path in self._watch.graph.files if (posixpath.dirname(path) or ".") in folders)
        paths = {path for path in {*changed, *near} if path.endswith(_CODE) or _SETTINGS.search(path)}
        for path in filter(self._may_matter, paths):
            yield path, self._text_of(path)
        for path, content in self._repository.contents(commit, paths & changed).items():
            yield path, content[:_MAX_BYTES].decode(errors="replace")

    def _text_of(self, path: str) -> str:
        with suppress(OSError), (self._repository.root / path).open("rb") as file:
            return file.read(_MAX_BYTES).decode(errors="replace")
        return ""

    def _serves_models(self, path: str, text: str) -> bool:
        is_bare_server = _IS_A_BARE_SERVER.search(text) and re.search(f"{_MODEL_PATH}|choices", text)
        return bool(is_bare_server or _HAS_A_ROUTE_FOR_MODELS.search(text)) and path not in self._watch.agent_sources

    def _files_of_server(self, path: str) -> set[str]:
        """A server that imports the agent offers it to others as a model, and does not answer its requests."""
        files = self._watch.graph.with_imports([path])
        return files if files.isdisjoint(self._watch.agent_entry_points) else set()

    def _files_of_settings(self, path: str, text: str, changed: set[str]) -> set[str]:
        """The settings, with the files and hooks that they name, and their whole folder if no agent is in it."""
        folder = posixpath.dirname(path) + "/"
        is_its_own = folder != "/" and not any(
            file.startswith(folder) for file in (self._watch.prefix, *self._watch.agent_sources)
        )
        words = set(re.findall(r"[\w./-]+", text))
        # A hook is named as "module.attribute".
        names = {*words, *(word.rpartition(".")[0].replace(".", "/") + ".py" for word in words)}
        named = {posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names}
        in_its_folder = {file for file in changed if is_its_own and file.startswith(folder)}
        return {path, *in_its_folder, *self._watch.graph.with_imports(named & {*self._watch.graph.files, *changed})}

    def _is_named_by_an_agent(self, path: str) -> bool:
        """Settings that the agent reads itself show in its requests."""
        name = posixpath.basename(path)
        return path in self._watch.agent_sources or any(name in self._text_of(one) for one in self._watch.agent_sources)


def _names_any(text: str, models: Collection[str]) -> bool:
    names = (rf"(?<![\w.-]){re.escape(model)}(?![\w./-])" for model in models if model)
    return any(re.search(name, text) for name in names) and not _IS_A_RECORD_OF_CALLS.search(text)
