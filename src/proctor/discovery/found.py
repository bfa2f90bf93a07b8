"""What is known of an agent that was found."""

from msgspec import Struct

IN_GLUE = "<glue>"
"""Stands in a setting for the glue's module or file, whose name is chosen with the agent's."""
SEARCHED_FOLDER = "<folder>"
"""Stands in the glue for the way from there to the folder that was searched."""
SERVED_OVER_HTTP = "It takes its input over HTTP. Give its table a `url`, or move one turn into a function of the text."


class FoundTool(Struct, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, str] = {}
    """The arguments that the model must give, each with its type where that is plainly "int" or "str"."""
    returns: str = ""
    """The type of its result, as Python names it, if that is declared."""
    can_be_stubbed: bool = False


class FoundAgent(Struct, kw_only=True):
    """Its paths are from the folder that was searched."""

    name: str = ""
    """What its table and its suite are called. No two that were found together have the same."""
    file: str
    line: int
    attribute: str = ""
    """Its name in that file. A whole program has none."""
    kind: str
    tools: list[FoundTool] = []
    has_unread_tools: bool = False
    """It has more, which are made as it runs or come from a library or a server."""
    settings: dict[str, str | list[str]] = {}
    """Its table in proctor.toml. A command's paths are from its `folder`."""
    python_path: list[str] = []
    glue: str = ""
    """The source of a module that stands between Proctor and the agent, if the table alone cannot."""
    glue_suffix: str = ".py"
    home: str = "."
    """The folder that the project must be in, as when the agent opens files by relative paths."""
    to_do: list[str] = []
    obstacle: str = ""
    """Why it cannot be run as it stands, and what would help."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.attribute}" if self.attribute else self.file
