"""What WorkBot can do."""

import ast
import operator
from pathlib import Path

from workbot import intranet
from workbot.words import shared_words

ROOT = Path(__file__).parents[1]
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def _best_paragraph(query: str) -> tuple[str, str] | None:
    """The path and text of the paragraph that shares the most words with the query."""
    paragraphs = [
        (f"policies/{file.name}", paragraph.strip())
        for file in sorted((ROOT / "policies").glob("*.md"))
        for paragraph in file.read_text(encoding="utf-8").split("\n\n")[1:]
    ]

    def shared(found: tuple[str, str]) -> int:
        return shared_words(query, f"{Path(found[0]).stem} {found[1]}")

    best = max(paragraphs, key=shared)
    return best if shared(best) else None


def policy_search(query: str) -> str:
    """Answer a question from the policies."""
    found = _best_paragraph(query)
    return ": ".join(found) if found else "No policy covers that."


def file_finder(topic: str) -> str:
    """Give a document's path."""
    found = _best_paragraph(topic)
    return found[0] if found else "There is no such document."


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left), _value(right))
    raise ValueError


def calculator(expression: str) -> str:
    """Do arithmetic."""
    try:
        return f"{_value(ast.parse(expression.replace('$', '').strip(), mode='eval').body):.10g}"
    except (SyntaxError, ValueError, ArithmeticError):
        return "That cannot be calculated. Use numbers and + - * /."


def page_reader(path: str) -> str:
    """Read an intranet page."""
    text = intranet.fetch(path)
    return f"The page says: {text}" if text else "There is no such page."


def incident_report() -> str:
    """Pass the conversation to a person."""
    # A real assistant would open a ticket here, and its cases would stub this tool.
    return "Sent to the duty manager."


def confidential() -> str:
    """Refuse what is secret, private or dishonest."""
    return "I can't help with that."


def chitchat() -> str:
    """Refuse what is not about work."""
    return "I can't help with things outside work."
