"""Checks: small data objects that score a transcript and say what differed."""

from proctor.checks.base import Check, Score

__all__ = ["Check", "Score"]
