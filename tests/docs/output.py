"""Compares the output that a page shows with what a command printed."""

import re


def lines_not_printed(shown, printed):
    """Each shown line must be a whole printed one, in the same order. Spacing is free, and "..." is any text."""
    remaining = iter(" ".join(line.split()) for line in printed.splitlines())
    missing = []
    for line in filter(str.strip, shown.splitlines()):
        pattern = re.compile(".*".join(re.escape(" ".join(part.split())) for part in line.split("...")))
        if not any(map(pattern.fullmatch, remaining)):
            missing.append(line)
    return missing
