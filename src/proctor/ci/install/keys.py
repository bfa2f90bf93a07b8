"""Finds the variables that an agent needs in CI, from its config and its code. Nothing is imported or run."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from proctor.ci.install.tree import Tree
from proctor.models.placeholder_keys import VENDORS_KEYS
from proctor.models.settings import split_route
from proctor.project.config import Config
from proctor.redaction.dotenv import dotenv_entries

_KEYS_BY_VENDOR = {
    "openai": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "google.genai|google.adk|google.gla|gemini": "GOOGLE_API_KEY GEMINI_API_KEY",
    "mistral(ai)?": "MISTRAL_API_KEY",
    "groq": "GROQ_API_KEY",
    "cohere": "COHERE_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "xai": "XAI_API_KEY",
}
"""What a vendor is called in imports, packages and routes, and the variables that its clients read by themselves."""
_MODEL_KEYS = {*VENDORS_KEYS, *" ".join(_KEYS_BY_VENDOR.values()).split()}
_DEFAULTS_TO_OPENAI = re.compile(r"""^\s*(from|import) (agents|crewai|llama_index)\b|["']gpt-""", re.MULTILINE)
_READ = re.compile(
    r"""environ\[["'](?P<needed>\w+)["']\](?!\s*=[^=])"""
    r"""|(?:getenv|environ\.get)\(["'](?P<optional>\w+)["']\)"""
    r"""|process\.env\.(?P<of_node>\w+)"""
)
_IS_A_KEY = re.compile(r"\w*(KEY|TOKEN|SECRET|PASSWORD)")
_IMPORTED = re.compile(r"""^\s*(?:from|import) ([\w.]+)|\b(?:from |require\()["']([^"'\n]+)""", re.MULTILINE)
_TRACING_KEYS = {"LANGCHAIN_API_KEY", "LANGSMITH_API_KEY"}
_OWN_PREFIX = "PROCTOR_"


def configured_keys(config: Config) -> list[str]:
    """List the variables that hold the keys of the providers, endpoints and servers in use."""
    table, agents = config.table, config.agents.values()
    providers = {split_route(route)[0] for role in table.roles for route in table.routes(role)}
    names = {table.provider(name).key_env for name in providers} | {agent.key_env for agent in agents}
    names |= {server.key_env for agent in agents for server in agent.mcp.values()}
    return sorted(filter(None, names))


def secrets_read_by_code(tree: Tree, packages: Iterable[PurePosixPath]) -> dict[str, str]:
    """Return each variable that the agents' own code needs, with the name of the secret to fill it from.

    Only a model's key comes from the secret of its own name. The repository may have one called STRIPE_KEY for its
    releases, and an agent under test must not get that because its code happens to read it.
    """
    files = [*map(PurePosixPath, sorted(tree.watch.agent_sources)), *packages]
    code = "\n".join((tree.root / file).read_text("utf-8", "replace") for file in files if tree.has(file))
    set_locally = {name for name, value in dotenv_entries(tree.project.root) if value}

    names = set()
    for found in _READ.finditer(code):
        name = found[found.lastgroup or 0]
        is_a_setting = found["needed"] and name in set_locally and name not in VENDORS_KEYS.values()
        if (is_a_setting or _IS_A_KEY.fullmatch(name)) and not name.startswith(("GITHUB_", _OWN_PREFIX)):
            names.add(name)
    names |= _libraries_keys_in(code) & {*set_locally, *filter(os.environ.get, os.environ)}
    if not all(agent.role for agent in tree.project.config.agents.values()):  # a role brings its own key
        for keys in _vendors_keys_in(code):
            names.add(next((key for key in keys if key in names or key in set_locally), keys[0]))
    return {name: name if name in _MODEL_KEYS else _OWN_PREFIX + name for name in sorted(names)}


def _libraries_keys_in(code: str) -> set[str]:
    """The keys that a tool's library may read by itself, as langchain_tavily reads TAVILY_API_KEY."""
    modules = " ".join(map("".join, _IMPORTED.findall(code))).upper()
    return {f"{word}_API_KEY" for word in re.findall(r"[A-Z\d]+", modules)} - _MODEL_KEYS - _TRACING_KEYS


def _vendors_keys_in(code: str) -> Iterable[list[str]]:
    """List, for each vendor whose client or models the code names, the variables that may hold its key."""
    for vendor, keys in _KEYS_BY_VENDOR.items():
        imported = rf"^\s*(from|import) ([\w.]*[._])?({vendor.replace('.', '(.| import )')})\b"
        in_a_name = rf"""["'](@[\w-]+/|@)?({vendor})[:/"'-]"""
        if re.search(f"{imported}|{in_a_name}", code, re.MULTILINE):
            yield keys.split()
    if _DEFAULTS_TO_OPENAI.search(code):
        yield [_KEYS_BY_VENDOR["openai"]]
