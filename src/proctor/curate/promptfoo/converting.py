"""Makes cases of promptfoo's tests."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from proctor.checks.text import leaves
from proctor.curate.flat_rows import Conversion, ConvertedRow
from proctor.curate.promptfoo.assertions import CODE, COMPARISONS, Checks
from proctor.curate.promptfoo.finding import Test, TestFinder, merged, tests_in_sheet
from proctor.curate.promptfoo.prompts import Prompt, read_prompts, used_part
from proctor.curate.promptfoo.references import References, Unconvertible, reason_of
from proctor.curate.promptfoo.settings import Omissions
from proctor.curate.promptfoo.templates import Use, as_javascript_text, filled
from proctor.curate.promptfoo.variables import Variables, combinations
from proctor.errors import Problem, SetupError
from proctor.files.documents import Document
from proctor.files.sheets import Sheet
from proctor.text.wording import join, quote, to_json

EXPECTED = ("__expected", *(f"__expected{gap}{number}" for number in range(1, 10) for gap in ("", "_")))
"""The columns that mark a sheet as promptfoo's."""

_ONLY_A_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_EARLIER_ANSWERS = "_conversation"
_NAME_THE_INPUT = "Name it with --input-var"
_NOT_TEXT_IN_PROMPTFOO = re.compile(
    r"(?P<number>(?:-?0[0-9]+|\+[0-9]+)(?:\.[0-9]*)?|0x[0-9a-fA-F]+|0o[0-7]+)"
    r"|(?P<date>[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ]+[0-9]{1,2}:[0-9]{2}:[0-9]{2}[-+0-9.: Z]*)?)"
)
_NO_DEFAULT: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}


def is_promptfoo(data: Any) -> bool:
    if isinstance(data, list):
        return any(isinstance(test, dict) and ("vars" in test or "assert" in test) for test in data)
    return isinstance(data, dict) and not data.keys().isdisjoint(
        ("tests", "scenarios", "defaultTest", "prompts", "vars")
    )


def _tags(value: Any, key: str = "") -> Iterator[str]:
    """Write metadata as tags of the form "key:value", one for each item of a list."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _tags(item, f"{key}.{inner}" if key else inner)
    elif isinstance(value, list):
        for item in value:
            yield from _tags(item, key)
    elif value not in (None, ""):
        yield f"{key}:{as_javascript_text(value)}" if key else as_javascript_text(value)


def _all_assertions(assertions: Any) -> Iterator[dict[str, Any]]:
    for assertion in assertions if isinstance(assertions, list) else ():
        if isinstance(assertion, dict):
            yield assertion
            yield from _all_assertions(assertion.get("assert"))


def _kept_as_typed(document: Document) -> Iterator[Problem]:
    """List the values that promptfoo's YAML reader changes, so that its tests were run with others than the cases."""
    for line, text, _ in document.unquoted():
        if found := _NOT_TEXT_IN_PROMPTFOO.fullmatch(text):
            message = f"the {found.lastgroup} that promptfoo makes of {quote(text)}: here it stays as it was typed."
            yield Problem(message, "", document.file, line)


def _providers(written: Any, document: Document, references: References) -> Iterator[dict[str, Any]]:
    """Yield the settings of each provider that has any."""
    for entry in written if isinstance(written, list) else [written]:
        # Most that cannot be read are code, which the agent replaces whole.
        with suppress(Unconvertible, SetupError):
            entry = references.loaded(references.followed(entry, document))
        for provider in entry if isinstance(entry, list) else [entry]:
            if isinstance(provider, dict):
                is_keyed_by_id = "id" not in provider and all(isinstance(item, dict) for item in provider.values())
                yield from provider.values() if is_keyed_by_id else [provider]


class PromptfooReader:
    """Reads one of promptfoo's files, and the files that it refers to."""

    def __init__(self, path: Path, root: Path, input_var: str | None) -> None:
        self._references = References(path.parent, root)
        self._input_var = input_var
        self._result = Conversion()
        self._harmless: set[str] = set()
        self._default = _NO_DEFAULT
        self._tags: list[str] = []
        self._prompts: list[Prompt] = []
        self._right_answers: set[str] = set()
        """The variables that some assertion compares the answer with."""
        self._stored: dict[str, Unconvertible] = {}
        """The variables that earlier tests have stored their answers in."""
        self._conversations: set[tuple[int, str]] = set()
        self._taken_as_input: set[str] = set()
        """The variables that were the input by being the only one that could be."""

    def from_sheet(self, sheet: Sheet) -> Conversion:
        return self._converted(tests_in_sheet(sheet))

    def from_document(self, document: Document) -> Conversion:
        result = self._tests_of(document)
        for each in (document, *self._references.documents):
            result.lost += [*each.cut_texts(), *_kept_as_typed(each)]
        return result

    def _tests_of(self, document: Document) -> Conversion:
        finder, config = TestFinder(self._references), document.data
        if isinstance(config, list) or ("vars" in config and "tests" not in config):
            return self._converted(list(finder.tests(config, document, ())))
        try:
            self._default = finder.whole(config.get("defaultTest") or {}, document)
            prompts = self._references.followed(config.get("prompts"), document)
        except (Unconvertible, SetupError) as why:
            message = f"defaultTest or prompts cannot be read: {reason_of(why)}."
            raise SetupError(document.problem(["defaultTest"], message, "Every test depends on them.")) from None
        self._prompts = read_prompts(prompts, self._references)
        self._tags = list(_tags(config.get("tags")))
        self._list_settings(document)
        # With no tests at all, promptfoo makes one of the defaults.
        written = config.get("tests") or ([{}] if self._prompts and not config.get("scenarios") else [])
        return self._converted([*finder.tests(written, document, ("tests",)), *finder.scenarios(document)])

    def _list_settings(self, document: Document) -> None:
        """List what the config has, outside its tests, that is not carried over."""
        config = document.data
        # A key that only holds parts for a $ref is carried over wherever they are used.
        referred_to = set(re.findall(r'"\$ref":"#/([^/"]+)', to_json(config).decode()))
        for key, value in config.items():
            omissions = Omissions(harmless=self._harmless)
            omissions.add_keys({key: value}, "config", besides=referred_to)
            if key in ("providers", "targets"):
                for provider in _providers(value, document, self._references):
                    omissions.add_keys(provider, "provider")
            elif key == "prompts":
                omissions.lost += [prompt.fault for prompt in self._prompts if prompt.fault]
            self._result.lost += [document.problem([key], _sentence(lost)) for lost in dict.fromkeys(omissions.lost)]
        if replaced := [key for key in ("prompts", "providers", "targets") if key in config]:
            self._result.notes.append(
                f"The agent takes the place of the config's {' and '.join(replaced)}. It gets the variables alone, "
                "without the words that a prompt put round them."
            )

    def _converted(self, tests: list[Test]) -> Conversion:
        for written in (self._default, *(test.written for test in tests)):
            for assertion in _all_assertions(written.get("assert")):
                if str(assertion.get("type")).removeprefix("not-") in COMPARISONS:
                    found = map(_ONLY_A_VARIABLE.fullmatch, leaves(assertion.get("value")))
                    self._right_answers.update(name[1] for name in found if name)
        for test in tests:
            self._result.rows += self._rows(test)
        notes = self._result.notes
        if self._taken_as_input:
            names = join(map(quote, sorted(self._taken_as_input)))
            notes.append(f"No prompt could be read, so the input is {names}: the only variable that is not an expected "
                         "answer. If that is wrong, remove the cases and import them with --input-var.")  # fmt: skip
        if self._harmless:
            notes.append(
                f"Left out, since they only say how promptfoo runs or reports: {', '.join(sorted(self._harmless))}."
            )
        return self._result

    def _rows(self, test: Test) -> list[ConvertedRow]:
        """Convert one test, to a case for each combination of its variables' values."""
        if test.fault:
            return [ConvertedRow(test.file, test.line, fault=_sentence(test.fault))]
        written = merged(self._default, test.written)
        if test.written["options"].get("disableDefaultAsserts"):
            written["assert"] = test.written["assert"]
        options, settings = written["options"], Omissions(harmless=self._harmless)
        settings.add_keys(written, "test")
        settings.add_keys(options, "option")
        values, expand = written["vars"] | self._stored, not options.get("disableVarExpansion")
        if name := options.get("storeOutputAs"):
            self._stored[str(name)] = Unconvertible("it is the answer to an earlier test")
        rows = []
        try:
            prompts = self._prompts_of(written)
            self._refuse_if_unsound(test, written, prompts)
            for variables in combinations(values, self._references, expand=expand):
                omissions = Omissions(settings.lost.copy(), self._harmless)
                case = self._case(written, variables, prompts, omissions)
                title = str(written.get("description") or "")
                rows.append(ConvertedRow(test.file, test.line, case, title, list(map(_sentence, omissions.lost))))
        except Unconvertible as why:
            lost = list(map(_sentence, settings.lost))
            return [ConvertedRow(test.file, test.line, lost=lost, fault=_sentence(f"this test cannot be read: {why}"))]
        return rows

    def _prompts_of(self, written: dict[str, Any]) -> list[Prompt]:
        """The prompts that a test is run with, as far as they can be read."""
        wanted = written.get("prompts")
        readable = [prompt for prompt in self._prompts if not prompt.fault]
        return readable if wanted is None else [prompt for prompt in readable if prompt.is_among(list(leaves(wanted)))]

    def _refuse_if_unsound(self, test: Test, written: dict[str, Any], prompts: list[Prompt]) -> None:
        """Refuse a test whose case would run, but would not ask what the test does."""
        if any("type" in assertion for assertion in _all_assertions(written["vars"].get("assert"))):
            raise Unconvertible(
                "its assert is indented under vars, so promptfoo never checked it. Indent it as far as vars"
            )
        if written["options"].get("transformVars") and not self._input_var:
            raise Unconvertible(
                f"transformVars is code, so its input is not known. {_NAME_THE_INPUT} to take it as written"
            )
        is_conversation = any(use[0] == _EARLIER_ANSWERS for prompt in prompts for use in prompt.uses)
        if is_conversation and not written["options"].get("disableConversationVar"):
            own = written["metadata"].get("conversationId")
            conversation = (0, str(own)) if own else (test.scenario, "")
            if conversation in self._conversations:
                raise Unconvertible(
                    f"{_EARLIER_ANSWERS} gives it earlier tests' answers. Write them as `turns` of one case"
                )
            self._conversations.add(conversation)

    def _case(
        self, written: dict[str, Any], variables: Variables, prompts: list[Prompt], omissions: Omissions
    ) -> dict[str, Any]:
        options = written["options"]
        case = {"input": self._input(written, variables, prompts, omissions)}
        if tags := [*self._tags, *_tags(written["metadata"]), *_tags(written.get("tags"))]:
            case["tags"] = list(dict.fromkeys(tags))
        if options.get("transformVars"):
            variables.data = dict.fromkeys(variables.data, Unconvertible("transformVars may change it"))
        checks = Checks(
            variables, self._references, omissions, bool(options.get("transform") or options.get("postprocess"))
        )
        for assertion in written["assert"]:
            checks.add(assertion)
        if checks.expect:
            case["expect"] = checks.expect
        omissions.lost += [
            f"the variable {quote(name)}: it is neither the input nor in a check that was carried over"
            for name, value in written["vars"].items()
            if name not in variables.used and value not in (None, "")
        ]
        return case

    def _input(self, written: dict[str, Any], variables: Variables, prompts: list[Prompt], omissions: Omissions) -> Any:
        """The named variable, or those that the prompts use: one alone, and several as a mapping."""
        is_json = bool(prompts) and all(prompt.text is None for prompt in prompts)
        read = variables.__getitem__ if is_json else variables.in_text_prompt
        if self._input_var:
            if self._input_var not in variables:
                raise Unconvertible(
                    f"it has no variable {quote(self._input_var)}, only {join(map(quote, variables)) or 'none'}"
                )
            return read(self._input_var)
        if not prompts:
            return read(self._only_candidate(written))
        uses: list[Use] = [use for prompt in prompts for use in prompt.uses]
        names = [name for name in variables if any(use[0] == name for use in uses)]
        given = {name: used_part(read(name), [use[1:] for use in uses if use[0] == name]) for name in names}
        omissions.lost += [
            f"some keys of the variable {quote(name)}: no prompt uses them, so the agent is not given them"
            for name, part in given.items()
            if isinstance(part, dict) and part != variables[name]
        ]
        if given:
            return given if len(given) > 1 else given[names[0]]
        [first, *others] = prompts
        if not others and not uses and first.text and written["vars"].keys() <= self._right_answers:
            return filled(first.text, variables)
        if written["vars"]:
            raise Unconvertible(f"no prompt uses any of its variables, so its input is not known. {_NAME_THE_INPUT}")
        raise Unconvertible("it has no variable, and there is no one prompt of plain text to take as its input")

    def _only_candidate(self, written: dict[str, Any]) -> str:
        """With no prompt to go by, name the one variable that can be the input. It must not be a right answer."""
        names = list(written["vars"])
        if not names:
            raise Unconvertible("it has no variable to take as the input")
        candidates = [name for name in names if name not in self._right_answers]
        if len(candidates) == 1:
            # Code can read any variable, and a variable that an assertion names may be what it expects.
            assertions = list(_all_assertions(written["assert"]))
            has_code = any(str(assertion.get("type")).removeprefix("not-") in CODE for assertion in assertions)
            is_named = any(candidates[0] in re.findall(r"\w+", text) for text in leaves(assertions) if "{{" in text)
            is_alone = all(written["vars"][name] == "" for name in names if name != candidates[0])
            if is_alone or not (has_code or is_named):
                self._taken_as_input.add(candidates[0])
                return str(candidates[0])
        raise Unconvertible(f"no prompt says which of {join(map(quote, names))} is its input. {_NAME_THE_INPUT}")


def _sentence(phrase: str) -> str:
    return phrase if phrase.endswith("?") else f"{phrase}."
