"""Checks that might catch a fault, the best first. `suggesting.py` keeps one only if scoring shows that it does."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import structs

from proctor.audit.faults import Planted, times_called
from proctor.cases import Argument, Call, Case, Expect
from proctor.checks.expect import CALL_OPTIONS
from proctor.checks.matchers import difference
from proctor.checks.text import answer_text, leaves
from proctor.checks.tools import as_calls
from proctor.redaction import MARK
from proctor.results.trial import Trial
from proctor.text.folding import fold
from proctor.text.wording import as_text
from proctor.transcripts.transcript import ToolCall, Transcript

Edit = dict[str, Any]
"""New values for some keys of a case's own `expect`."""
_Sequence = list[str | Call]

_TOKEN = re.compile(r"\w+(?:[-./:,@]\w+)*")
_LONGEST_NAME_WORDS = 2
"""Text of more words is prose, which a model words differently each time."""
_MOST_PHRASES = 8
_REFUSING_WORDS = ["can't", "cannot", "unable", "not able", "won't", "only help"]
_COMMON = frozenset(
    """about after also anything been before being both could does done each else from have hello help here into just
    know like more most much need only other over please should some sorry such sure than thank thanks that their them
    then there these they this those very want were what when where which while will with would your""".split()  # noqa: SIM905
)


class Candidates:
    def __init__(self, case: Case, own: Expect, passing: list[Trial], *, had_calls: bool) -> None:
        """`case` has its suite's defaults applied, and `own` is its `expect` without them.

        `had_calls` is false if every expected call in it is an earlier suggestion.
        """
        self._expect = case.expect or Expect()
        self._own = own
        self._passing = passing
        self._had_calls = had_calls
        self._given = fold(as_text([case.input or None, [turn.input for turn in case.turns or ()], case.messages]))
        # A fixture may make new ids for each trial, and one trial cannot show that a value is not among them.
        self._values_may_vary = bool(case.fixture) and len({trial.number for trial in passing}) < 2

    def for_fault(self, planted: Planted) -> Iterator[Edit]:
        fault, call = planted.versions[0].fault, planted.call
        if call is None:
            return self._for_answer(planted.trial, [version.turns[-1] for version in planted.versions])
        if fault.kind == "write-repeated":
            most = max(times_called(trial, call.tool) for trial in self._passing)
            return iter([{"max_calls": {**(self._own.max_calls or {}), call.tool: most}}])
        if fault.kind == "call-dropped":
            return self._for_call(planted.trial, call)
        return self._for_argument(planted.trial, call, fault.argument)

    def for_no_work(self, idle: Trial) -> Iterator[Edit]:
        trial = self._passing[0]
        for call in {call.tool: call for call in trial.transcript.calls if not call.failed}.values():
            yield from self._for_call(trial, call)
        yield from self._for_answer(trial, idle.turns[-1:])

    def _for_answer(self, trial: Trial, wrong_turns: list[Transcript]) -> Iterator[Edit]:
        if self._expect.contains_any is None:
            yield {"contains_any": _REFUSING_WORDS}  # where the agent refused, that matters and its wording does not
        wrong = [answer_text(turn) for turn in wrong_turns]
        results = fold(" ".join(leaves([call.result for call in trial.transcript.calls])))
        for phrase in self._phrases(trial, answer_text(trial.turns[-1]), wrong, results):
            yield {"contains": [*(self._own.contains or ()), phrase]}

    def _for_call(self, trial: Trial, call: ToolCall) -> Iterator[Edit]:
        fewest = min(times_called(one, call.tool) for one in self._passing)

        def with_enough(sequence: _Sequence) -> Iterator[_Sequence]:
            lacking = fewest - sum(expected.tool == call.tool for expected in as_calls(sequence))
            return _insertions(sequence, [call.tool] * lacking) if lacking > 0 else iter(())

        yield from self._edits_of_calls(call.tool, with_enough)
        # Where the trials differ in how often they call the tool, this very call may still be in all of them.
        for name in call.args if fewest else ():
            yield from self._for_argument(trial, call, name)

    def _for_argument(self, trial: Trial, call: ToolCall, name: str) -> Iterator[Edit]:
        value = call.args[name]
        is_prose = isinstance(value, str) and len(value.split()) > _LONGEST_NAME_WORDS
        for expected in () if is_prose else self._ways_to_write(trial, value):
            yield from self._with_argument(call.tool, name, expected)
        if isinstance(value, str):
            for phrase in self._phrases(trial, value, [], ""):
                argument = Argument(tool=call.tool, name=name, contains=[phrase])
                yield {"arguments": [*(self._own.arguments or ()), argument]}
                yield from self._with_argument(call.tool, name, {"$contains": phrase})

    def _with_argument(self, tool: str, name: str, expected: Any) -> Iterator[Edit]:
        def is_in(trial: Trial) -> bool:
            calls = (call for call in trial.transcript.calls if call.tool == tool and name in call.args)
            return any("${" in str(expected) or not difference(expected, call.args[name]) for call in calls)

        def edited(sequence: _Sequence) -> Iterator[_Sequence]:
            for at, call in enumerate(as_calls(sequence)):
                # A phrase must not take the place of what the case already asks of this argument.
                would_loosen = name in call.args and isinstance(expected, dict) and "$contains" in expected
                if call.tool == tool and not would_loosen:
                    stricter = structs.replace(call, args={**call.args, name: expected})
                    yield [*sequence[:at], stricter, *sequence[at + 1 :]]
            yield from _insertions(sequence, [Call(tool, {name: expected})])

        if all(map(is_in, self._passing)):
            yield from self._edits_of_calls(tool, edited)

    def _edits_of_calls(self, tool: str, edit: Callable[[_Sequence], Iterator[_Sequence]]) -> Iterator[Edit]:
        expect = self._expect
        options: Edit = {}
        if expect.only_tools is not None and tool not in expect.only_tools:
            options["only_tools"] = [*expect.only_tools, tool]
        for at, sequence in enumerate(alternatives := expect.calls_any or []):
            for changed in edit(sequence):
                yield {"calls_any": [*alternatives[:at], changed, *alternatives[at + 1 :]], **options}
        if expect.calls == [] and expect.other_calls is None:
            options["other_calls"] = False  # which an empty list implied
        for changed in edit(expect.calls or []):
            if self._had_calls:
                yield {"calls": changed, **options}
                continue
            # That the trials made their calls in some order does not show that they had to.
            yield {"calls": changed, **({"order": "unordered"} if len(changed) > 1 else {}), **options}
            if not any(getattr(self._own, option) is not None for option in CALL_OPTIONS):
                # The suite's defaults may have options that come into force with the first expected call.
                yield {"calls": changed, "order": "unordered", "other_calls": True, **options}

    def _ways_to_write(self, trial: Trial, value: Any) -> Iterator[Any]:
        for name, filled in trial.values.items():
            if difference(filled, value, exact=True) is None:
                yield f"${{{name}}}"
        if self._may_be_literal(value):
            yield value
            if isinstance(value, dict | list):
                yield {"$equals": value}

    def _may_be_literal(self, value: Any) -> bool:
        texts = list(leaves(value))
        if any("${" in text or MARK in text for text in texts):
            return False
        return not self._values_may_vary or all(text.isalpha() or fold(text) in self._given for text in texts)

    def _phrases(self, trial: Trial, text: str, wrong: list[str], results: str) -> list[str]:
        """Words of `text` that no `wrong` text has. Facts come first: what a tool said, figures and names."""

        def worth(word: str) -> tuple[bool, bool, bool, int]:
            is_from_a_tool, is_given = fold(word) in results, fold(word) in self._given
            is_first = text.startswith(word)  # often a mere "Done" or "Saved"
            is_a_fact = any(map(str.isdigit, word)) or (word[0].isupper() and not is_first)
            is_news = is_from_a_tool and not is_given and (is_a_fact or not is_first)
            return is_news, is_a_fact, is_from_a_tool or is_given, len(word)

        avoided = fold("\n".join(wrong))
        by_value = {fold(str(value)): name for name, value in trial.values.items() if isinstance(value, str | int)}
        words = [
            word
            for word in dict.fromkeys(_TOKEN.findall(text.replace(MARK, " ")))
            if len(word) >= (2 if any(map(str.isdigit, word)) or not word.isascii() else 3 + word.islower())
            and fold(word) not in _COMMON
            and fold(word) not in avoided
            and (fold(word) in by_value or self._may_be_literal(word))
        ]
        best = sorted(words, key=worth, reverse=True)[:_MOST_PHRASES]
        return [f"${{{by_value[fold(word)]}}}" if fold(word) in by_value else word for word in best]


def _insertions(sequence: _Sequence, calls: _Sequence) -> Iterator[_Sequence]:
    for at in range(len(sequence), -1, -1):
        yield [*sequence[:at], *calls, *sequence[at:]]
