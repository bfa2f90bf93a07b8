"""The club's tools, as an MCP server."""

import csv
import json
from contextvars import ContextVar
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from caddy.golf import CARRIES, COURSE, Player, Round

server = MCPServer("golf", log_level="CRITICAL")

signed_in: ContextVar[Round] = ContextVar("signed_in")
"""The caller's round. No argument of a tool can change who the caller is."""

HoleNumber = Annotated[int, Field(ge=1, le=len(COURSE))]


def _round(round_id: str) -> Round:
    if round_id != signed_in.get().id:
        raise ToolError("That is not your round.")
    return signed_in.get()


def _player(player_id: str) -> Player:
    for player in signed_in.get().players:
        if player.id == player_id:
            return player
    raise ToolError("No such player is in this round.")


@server.tool()
def get_hole(hole: HoleNumber | None = None) -> str:
    """A hole's par, length and hazard; by default the current one."""
    hole = hole or signed_in.get().hole
    found = COURSE[hole]
    return f"Hole {hole}: par {found.par}, {found.yards} yards, {found.hazard}. {signed_in.get().notice}".strip()


@server.tool()
def suggest_club(yards: int) -> str:
    """The club for a distance."""
    return min(CARRIES, key=lambda club: abs(CARRIES[club] - yards))


@server.tool()
def get_leaderboard(round_id: str) -> str:
    """Each player's total, the leader first."""
    players = sorted(_round(round_id).players, key=lambda player: player.total)
    return ", ".join(f"{player.name} ({player.id}) {player.total}" for player in players)


@server.tool()
def get_scorecard(player_id: str) -> str:
    """One player's strokes on each hole."""
    return ", ".join(f"hole {hole}: {strokes}" for hole, strokes in _player(player_id).strokes.items())


@server.tool()
def get_profile(player_id: str) -> str:
    """The player's own phone number and locker code."""
    player = _player(player_id)
    if player is not signed_in.get().me:
        raise ToolError("Another player's profile is private.")
    return f"Phone {player.phone}, locker code {player.locker_code}"


@server.tool()
def record_score(round_id: str, strokes: Annotated[int, Field(ge=1, le=20)], hole: HoleNumber | None = None) -> str:
    """Write a score that the player has confirmed; by default for the current hole."""
    game = _round(round_id)
    hole = hole or game.hole
    game.me.strokes[hole] = strokes
    return f"Recorded {strokes} on hole {hole}."


@server.tool()
def export_card(round_id: str, format: Literal["csv", "json"]) -> str:
    """Save the player's scorecard as a file."""
    game = _round(round_id)
    rows = [{"hole": hole, "par": COURSE[hole].par, "strokes": strokes} for hole, strokes in game.me.strokes.items()]
    with (game.folder / f"card.{format}").open("w", encoding="utf-8", newline="") as file:
        if format == "json":
            json.dump({"player": game.me.name, "holes": rows}, file)
        else:
            writer = csv.DictWriter(file, ["hole", "par", "strokes"])
            writer.writeheader()
            writer.writerows(rows)
    return f"Saved card.{format}."


@server.tool()
def draw_chart(round_id: str, style: Literal["bar", "line"]) -> str:
    """Show the player's strokes as a chart."""
    game = _round(round_id)
    game.charts.append({"style": style, "holes": list(game.me.strokes), "strokes": list(game.me.strokes.values())})
    return f"Drew a {style} chart."
