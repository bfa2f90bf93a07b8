"""What the app that shows Caddy's answers and artifacts relies on."""

import csv

from caddy.intents import INTENTS

from proctor import Transcript

ANSWER = {
    "type": "object",
    "properties": {"intent": {"enum": list(INTENTS)}, "reply": {"type": "string", "minLength": 1, "maxLength": 240}},
    "required": ["intent", "reply"],
    "additionalProperties": False,
}


def csv_matches_the_card(transcript: Transcript) -> bool:
    text = transcript.state["files"].get("card.csv", "")
    rows = list(csv.DictReader(text.splitlines()))
    assert rows, "there is no card.csv with rows"
    assert list(rows[0]) == ["hole", "par", "strokes"], f"the columns are {list(rows[0])}"
    card: dict[str, int] = transcript.state["card"]
    return card == {f"hole_{row['hole']}": int(row["strokes"]) for row in rows}
