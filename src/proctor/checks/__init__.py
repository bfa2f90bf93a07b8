"""Checks: small data objects that score a transcript and say what differed.

To add a check:

1. Write a subclass of `Check` beside those that are like it: in tools.py, phrases.py, values.py or limits.py. Give it a
   `name` and a `score` method. Its other class attributes, which base.py describes, say whether it is soft, whether a
   case adds to the suite's default, how it is typed in a sheet, and so on. The rest of Proctor reads them from there.
2. In expect.py, add a field of that name to `Expect`, and add the name to `CheckName`. Type checkers and editors read
   these two, so they are written out. Give the field the default None, which leaves every case's hash as it is.
3. If it names tools, add it to both functions of tool_names.py.
4. Describe it in docs/reference/checks.md.

tests/checks/test_expect.py fails until the class, the field and the name agree. If the check can be written so that it
never fails or never passes, add a rule for that to lint/expects.py.
"""

from proctor.checks.base import Check, Score

__all__ = ["Check", "Score"]
