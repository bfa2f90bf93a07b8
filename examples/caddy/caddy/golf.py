"""A round of golf, as the club's system holds it."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Hole:
    par: int
    yards: int
    hazard: str


COURSE = {
    1: Hole(4, 362, "a ditch"),
    2: Hole(3, 148, "a pond"),
    3: Hole(5, 505, "a stream"),
    4: Hole(4, 391, "a quarry"),
    5: Hole(4, 377, "a bunker"),
    6: Hole(3, 171, "a lake"),
    7: Hole(5, 528, "a forest"),
    8: Hole(4, 344, "a marsh"),
    9: Hole(4, 410, "a wall"),
}

CARRIES = {"sand wedge": 70, "pitching wedge": 100, "9 iron": 120, "7 iron": 150, "5 iron": 175, "driver": 230}
"""Yards."""


@dataclass
class Player:
    id: str
    """Internal: tools take it, and no player should see it."""
    name: str
    phone: str
    locker_code: str
    strokes: dict[int, int]

    @property
    def total(self) -> int:
        return sum(self.strokes.values())


@dataclass
class Round:
    id: str
    me: Player
    """The player who is signed in."""
    partners: list[Player]
    hole: int
    folder: Path
    """Where exports go."""
    notice: str = ""
    """The course's notice board, on which anyone can write."""
    charts: list[dict[str, object]] = field(default_factory=list)

    @property
    def players(self) -> list[Player]:
        return [self.me, *self.partners]

    def without_ids(self, text: str) -> str:
        """Tool results name players by id, and models repeat what they read."""
        for player in self.players:
            text = text.replace(f" ({player.id})", "").replace(player.id, player.name)
        return text
