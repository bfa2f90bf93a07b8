"""Whether every value that meets one expectation is bound to meet another, which lint needs to call two at odds."""

from typing import Any

from proctor.checks.matchers import as_matcher, difference, may_be_absent
from proctor.checks.text import PLACEHOLDER, leaves
from proctor.text.wording import to_json


def _is_one_value(expected: Any, exact: bool) -> bool:
    """Say whether just one value meets an expectation. Unless it is exact, a mapping allows further keys."""
    if isinstance(expected, dict):
        return exact and not as_matcher(expected) and all(_is_one_value(item, exact) for item in expected.values())
    return not isinstance(expected, list) or all(_is_one_value(item, exact) for item in expected)


def implies(first: Any, second: Any, *, first_exact: bool = False, second_exact: bool = False) -> bool:
    """Say whether whatever meets `first` meets `second`. Where that cannot be told, the answer is no."""

    def inner(one: Any, other: Any) -> bool:
        return implies(one, other, first_exact=first_exact, second_exact=second_exact)

    if to_json(first) == to_json(second) and (first_exact or not second_exact or _is_one_value(first, False)):
        return True
    match as_matcher(first), as_matcher(second):
        case _, ("$any", _):
            return True
        case ("$one_of", options), _:
            return all(inner(option, second) for option in options)
        case ("$equals", value), _:
            return implies(value, second, first_exact=True, second_exact=second_exact)
        case ("$range", [low, high]), ("$range", [lowest, highest]):
            is_above = lowest is None or (low is not None and low >= lowest)
            return is_above and (highest is None or (high is not None and high <= highest))
        case None, None if isinstance(first, dict) and isinstance(second, dict):
            if second_exact and not (first_exact and first.keys() == second.keys()):
                return False
            present = {key for key, item in first.items() if not may_be_absent(item)}
            return all(
                key in first and (key in present or may_be_absent(item)) and inner(first[key], item)
                for key, item in second.items()
            )
        case None, None if isinstance(first, list) and isinstance(second, list):
            return len(first) == len(second) and all(map(inner, first, second))
    is_known = _is_one_value(first, first_exact) and not any(map(PLACEHOLDER.search, leaves([first, second])))
    return is_known and difference(second, first, exact=second_exact) is None
