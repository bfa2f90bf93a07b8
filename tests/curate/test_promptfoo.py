"""The inputs and texts expected here are those that promptfoo 0.126 gives with its echo provider."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor import Message, Transcript
from proctor.checks.expect import checks_of
from proctor.curate.candidates import decode_case
from proctor.curate.promptfoo.assertions import TYPES
from proctor.curate.promptfoo.converting import PromptfooReader
from proctor.curate.promptfoo.references import read_data
from proctor.errors import SetupError
from proctor.files.documents import Document
from proctor.files.sheets import read_sheet

FILES = {
    "d/a.txt": "A {{shop}}\n",
    "d/b.txt": " B\n",
    "d/o.yaml": "k: [1, é]\n",
    "d/o.json": '{"k": 1}\n',
    "d/vars.yaml": "q: From a file",
    "d/tests.yaml": "vars: vars.yaml\nassert: [file://d/assertion.yaml]",
    "d/assertion.yaml": "{type: contains, value: file}",
    "chat.json": '[{"role": "user", "content": "{{q}} {{doc.title}}"}]',
    "prompt.md": "{% for answer in items %}{{answer}}{% endfor %}",
    "code.py": "",
    "photo.png": "",
}


@pytest.fixture
def convert(workspace):
    for name, text in FILES.items():
        workspace.write(name, text)

    def converted(tests, rest="prompts: ['Say {{q}}']", input_var=None):
        config = workspace.write("config.yaml", f"{rest}\ntests: [{tests}]")
        return PromptfooReader(config, workspace.root, input_var).from_document(read_data(config))

    return converted


def inputs(conversion):
    return [row.fault or row.case["input"] for row in conversion.rows]


def listed(conversion):
    rows = [text for row in conversion.rows for text in (row.fault, *row.lost)]
    return "\n".join(filter(None, [*map(str, conversion.lost), *rows]))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("q: 'Hi {{name}}', name: [Ann, 'Bo of {{shop}}']", ["Hi Ann", "Hi Bo of Acme"]),
        ("q: '{{l}} {{n}} {{t}} {{z}}', l: [1, 2.0, [3, 4]], n: 2.50, t: true, z: null", ["1,2,3,4 2.5 true null"]),
        ("q: '{{a}}{{a}}{{a}}{{a}}{{a}}{{a}}{{a}}', a: x", ["xxxxxxx"]),
        ("""q: '{{ o.k | upper }} {{ l | join("&") }} {{ o | dump }}', o: {k: é}, l: [1, b]""", ['É 1&b {"k":"é"}']),
        ("q: '{% for i in l %}{{i}};{% endfor %}{% if e %}!{% endif %}', l: [1, 2], e: []", ["1;2;!"]),
        ("q: '{% if n %}a{% elseif shop %}b{% endif %}{# c #}', n: 0", ["b"]),
        ("q: 'Explain {{ unknown }} and {{shop}}'", ["Explain {{ unknown }} and {{shop}}"]),
        ("q: 'Explain {{ a and {% b'", ["Explain {{ a and {% b"]),
        ('q: "two\\n\\n"', ["two\n"]),
        ("q: 'file://d/*.txt'", ["A Acme", "B"]),
        ("q: ['file://d/o.yaml', 'file://d/o.json']", ['{"k":[1,"é"]}', '{"k": 1}']),
        ("q: Hi, unused: 'file://code.py'", ["Hi"]),
    ],
)
def test_variables_are_filled_as_promptfoo_fills_them(convert, variables, expected):
    assert inputs(convert(f"{{vars: {{shop: Acme, {variables}}}}}")) == expected


def test_a_list_and_a_variable_inside_a_variable_are_filled_into_assertions(convert):
    [row] = convert(
        "{vars: {q: Hi, banned: [refund, voucher], day: '{{name}}day', name: Tues},"
        " options: {disableVarExpansion: true},"
        " assert: [{type: not-contains-any, value: '{{banned}}'}, {type: contains, value: '{{day}}'}]}"
    ).rows
    assert row.case["expect"] == {"excludes": ["refund", "voucher"], "contains": ["Tuesday"]}
    assert row.lost == []


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ("['{{q}} {# {{answer}} #} {% raw %}{{answer}}{% endraw %} {{ \"answer\" }}']", "Why?"),
        ("[file://chat.json]", {"q": "Why?", "doc": {"title": "T"}}),
        ("prompt.md", [1]),
        ("{'file://prompt.md': A label}", [1]),
        ("[{raw: '{{q}}', label: mine}, 'file://code.py:make']", "Why?"),
        ("['{% if q === 1 %}{{items}}{% endif %}']", {"q": "Why?", "items": [1]}),
    ],
)
def test_the_agent_gets_only_what_the_prompts_use(convert, prompts, expected):
    test = "{vars: {q: 'Why?', answer: Because, doc: {title: T, answer: Because}, items: [1]}}"
    assert inputs(convert(test, f"prompts: {prompts}")) == [expected]


def test_a_test_that_picks_its_prompt_gets_no_variable_of_another(convert):
    prompts = "prompts: [{raw: '{{q}}', label: ask}, {raw: '{{q}} {{answer}}', label: grade}]"
    assert inputs(convert("{prompts: [ask], vars: {q: Hi, answer: Hello}}", prompts)) == ["Hi"]


def test_a_prompt_with_no_variable_is_itself_the_input(convert):
    assert inputs(convert("{assert: [{type: contains, value: a}]}", "prompts: [Write a haiku]")) == ["Write a haiku"]


@pytest.mark.parametrize("prompts", ["prompts: [file://code.py]", "prompts: ['langfuse://chat']", ""])
@pytest.mark.parametrize(
    "test",
    [
        "vars: {q: Hi, answer: Hello}, assert: [{type: javascript, value: context.vars.answer}]",
        "vars: {q: Hi, language: en}, assert: [{type: llm-rubric, value: 'Answers {{q}}'}]",
        "vars: {q: Hi, answer: Hello}, assert: [{type: contains, value: '{{q}}'}, {type: python, value: x}]",
        "vars: {q: Hi, answer: Hello}, assert: [{type: contains, value: '{{q}}'}, {type: g-eval, value: '{{answer}}'}]",
        "vars: {q: Hi}, assert: [{type: equals, value: '{{ q }}'}]",
    ],
)
def test_with_no_prompt_to_go_by_the_input_is_not_guessed(convert, prompts, test):
    [row] = convert(f"{{{test}}}", prompts).rows
    assert row.fault.endswith("Name it with --input-var.")
    assert inputs(convert(f"{{{test}}}", prompts, input_var="q")) == ["Hi"]


def test_the_one_variable_that_is_no_answer_is_the_input_and_is_named(convert):
    conversion = convert("{vars: {q: Hi, answer: Hello}, assert: [{type: equals, value: '{{answer}}'}]}", "")
    assert inputs(conversion) == ["Hi"]
    assert 'the input is "q"' in conversion.notes[0]


@pytest.mark.parametrize(
    ("test", "config", "words"),
    [
        ("options: {storeOutputAs: town}}, {vars: {q: 'Why {{town}}'}", "", "it is the answer to an earlier test"),
        ("options: {transformVars: x}", "", "transformVars is code, so its input is not known"),
        ("options: {prefix: x}", "", '"prefix": it is a part of the prompt'),
        ("options: {temperature: 0}", "", '"temperature": it is a setting of the model'),
        ("options: {postprocess: x}, assert: [{type: equals, value: x}]", "", "the result of a transform"),
        ("asserts: []", "", 'Did you mean "assert"?'),
        ("providerOutput: x", "", '"providerOutput": the agent is asked'),
        ("", "defaultTest: {threshold: 0.5}", '"threshold": here every hard check has to pass'),
        ("", "providers: [{id: echo, transform: x}]", 'config.yaml:2  the provider\'s setting "transform"'),
        ("", "providers: [{echo: {transform: x}}]", 'the provider\'s setting "transform"'),
        ("", "extensions: [x]", '"extensions": they are code'),
        ("", "defaultTests: {}", 'Did you mean "defaultTest"?'),
        ("}, {vars: {q: Hi, assert: [{type: contains, value: x}]}", "", "its assert is indented under vars"),
        ("}, {vars: {q: Hi, spare: x}", "", 'the variable "spare"'),
        ("}, {vars: {q: 'file://photo.png'}", "", "is not a kind of text file"),
        ("}, {vars: {q: '{{env.HOME}}'}", "", "takes a value from the environment"),
        ("}, {vars: {q: '{{o}}', o: {a: 1}}", "", "[object Object]"),
        ("}, {vars: {q: 'file:///**/*.txt'}", "", "outside the project"),
        ("}, {vars: {q: '{{ 9**9**9 }}'}", "", "its template computes a value"),
        ("}, 'file://code.py:make', {", "", '"file://code.py:make" is code, which is not run'),
        ("}, {path: 'file://code.py:make', config: {}}, {", "", "is code, which is not run"),
        ("}, 'huggingface://datasets/a/b', {", "", "nothing is fetched"),
        ("assert: [{$ref: '#/loop'}]", "loop: {$ref: '#/loop'}", "lead in a circle"),
        ("assert: [{type: python, value: 'file://code.py:check'}]", "", "it is code; write it as a function"),
        ("assert: [{type: contains, value: 'file://code.py:word'}]", "", "is code, which is not run"),
        ("assert: [{type: contians, value: x}]", "", 'Did you mean "contains"?'),
        ("assert: [{type: not-llm-rubric, value: x}]", "", "has no opposite"),
        ("assert: [{type: contains, value: '{{typo}}'}]", "", 'the test has no variable "typo"'),
        ("assert: [{type: contains, value: '{{q | mine}}'}]", "", 'the filter "mine"'),
        ("assert: [{type: llm-rubric, value: x, threshold: 0.9}]", "", 'an assertion\'s setting "threshold"'),
        ("assert: [{type: assert-set, threshold: 0, assert: []}]", "", "only some of the set need pass"),
    ],
)
def test_what_is_not_carried_over_is_listed_with_its_reason(convert, test, config, words):
    assert words in listed(convert(f"{{vars: {{q: Hi}}, {test}}}", f"prompts: ['{{{{q}}}}']\n{config}"))


def test_a_conversation_keeps_only_its_first_test(convert):
    tests = "{vars: {q: Who}}, {vars: {q: Where}}, {vars: {q: When}, metadata: {conversationId: other}}"
    first, second, third = inputs(
        convert(tests, "prompts: ['{% for t in _conversation %}{{t.output}}{% endfor %}{{q}}']")
    )
    assert (first, third) == ("Who", "When")
    assert "earlier tests' answers" in second


@pytest.mark.parametrize("template", ["{{long}}" * 3, "{% for i in three %}{{ long | trim }}{% endfor %}"])
def test_a_variable_that_grows_past_the_limit_is_refused(convert, template):
    assert "grows to over" in listed(
        convert(f"{{vars: {{q: '{template}', three: [1, 2, 3], long: {'x' * 4_000_000}}}}}")
    )


def test_settings_that_change_no_outcome_are_only_named(convert):
    config = "prompts: ['{{q}}']\ndescription: Mine\nparts: [{type: contains, value: a, metric: tone}]"
    conversion = convert("{vars: {q: Hi}, assert: {$ref: '#/parts'}}", config)
    assert listed(conversion) == ""
    assert conversion.notes[-1].endswith("runs or reports: description, metric.")


def test_scenarios_and_files_of_tests_give_their_cases_with_their_tags(convert):
    conversion = convert(
        "file://d/tests.yaml",
        "prompts: ['{{q}}']\ntags: {team: shop}\ndefaultTest: {metadata: {area: [a, b], owner: {id: 7}}}\n"
        "scenarios: [{config: [{vars: {to: Rome}}, {vars: {to: Oslo}, metadata: {area: c}}],"
        " tests: [{vars: {q: 'Go to {{to}}'}, assert: [{type: contains, value: '{{to}}'}]}]}]",
    )
    tags = ["team:shop", "area:a", "area:b", "owner.id:7"]
    assert [row.case for row in conversion.rows] == [
        {"input": "From a file", "tags": tags, "expect": {"contains": ["file"]}},
        {"input": "Go to Rome", "tags": tags, "expect": {"contains": ["Rome"]}},
        {"input": "Go to Oslo", "tags": ["team:shop", "area:c", "owner.id:7"], "expect": {"contains": ["Oslo"]}},
    ]


def test_a_sheets_tags_lists_and_code_are_read_as_promptfoo_reads_them(workspace):
    path = workspace.write(
        "t.csv",
        'q,__expected1,__expected2,__metadata:Tags[]\nHi,"contains-any: ""a, b"", c",file://code.py:check,"x, y\\, z"\n'
        "Ho,contains-x,file://code.js,",
    )
    first, second = PromptfooReader(path, workspace.root, None).from_sheet(read_sheet(path, [])).rows
    assert first.case == {"input": "Hi", "tags": ["Tags:x", "Tags:y, z"], "expect": {"contains_any": ["a, b", "c"]}}
    assert second.case["expect"] == {"equals": "contains-x"}
    assert all("it is code" in row.lost[0] for row in (first, second))


@pytest.mark.parametrize(
    ("assertions", "passes", "fails"),
    [
        ("{type: not-contains-all, value: [a, b]}", "a", "b\na"),
        ("{type: not-contains, value: ' no '}", "nothing", "a no b"),
        ("{type: contains-any, value: 'a, b'}, {type: icontains-any, value: [c, d]}", "bD", "ab"),
        ("{type: is-json}", "42", "forty-two"),
        ("{type: is-json, value: {required: [a]}}", '{"a": 1}', "plain words"),
        ("{type: is-json, value: {items: [{type: number}]}}", '[1, "x"]', '["x"]'),
        ("{type: regex, value: 'x[^]-'}", "x\n-", "x-"),
        ("{type: word-count, value: {min: 2, max: 3}}", " one two ", "one two three four"),
        ("{type: word-count, value: 2}", "one\ntwo", "onetwo"),
        ("{type: not-equals, value: ''}", "a", ""),
    ],
)
def test_a_check_passes_and_fails_what_its_assertion_does(convert, assertions, passes, fails):
    [row] = convert(f"{{vars: {{q: Hi}}, assert: [{assertions}]}}").rows
    checks = checks_of(decode_case({"id": "a", **row.case}).expect, safety=False)
    for answer, expected in ((passes, True), (fails, False)):
        assert all(check.score(Transcript([Message("assistant", answer)])).value == 1 for check in checks) == expected


def test_assertions_on_tools_and_limits_become_their_checks(convert):
    [row] = convert(
        "{vars: {q: Hi}, assert: [{type: 'trajectory:tool-sequence', value: {mode: exact, steps: [a, b]}},"
        " {type: 'not-trajectory:tool-used', value: c}, {type: cost, threshold: 2}, {type: cost, threshold: 1}]}"
    ).rows
    assert row.case["expect"] == {"calls": ["a", "b"], "order": "strict", "never_calls": ["c"], "max_cost": 1}


KEYS = st.sampled_from(
    [
        "vars",
        "assert",
        "type",
        "value",
        "options",
        "metadata",
        "threshold",
        "$ref",
        "config",
        "tests",
        "path",
        "q",
        "raw",
    ]
)
SCALARS = st.sampled_from(
    [
        None,
        True,
        0,
        2.5,
        "",
        " ",
        "a, b",
        "(",
        "{{q}}",
        "{{q.a[0]|first}}",
        "{% if",
        "file://x",
        "#/tests",
        "assert-set",
    ]
)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3))
KINDS = st.sampled_from(sorted(TYPES)).flatmap(lambda kind: st.sampled_from([kind, f"not-{kind}"]))


def read(folder, config):
    document = Document("config.json", json.loads(json.dumps(config)))
    return PromptfooReader(folder / "config.json", folder, None).from_document(document)


@settings(max_examples=150)
@given(KINDS | st.sampled_from(["contains-any", "equals", "is-json", "regex", "assert-set"]), VALUES, VALUES)
def test_any_assertion_becomes_a_valid_check_or_is_listed(tmp_path_factory, kind, value, threshold):
    test = {"vars": {"q": "Hi"}, "assert": [{"type": kind, "value": value, "threshold": threshold}]}
    [row] = read(tmp_path_factory.getbasetemp(), {"prompts": ["{{q}}"], "tests": [test]}).rows
    assert row.fault or row.lost or decode_case({"id": "a", **row.case}).expect


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(["prompts", "providers", "scenarios", "defaultTest", "tags"]), VALUES), VALUES)
def test_any_test_in_any_config_is_accounted_for(tmp_path_factory, config, test):
    try:
        conversion = read(tmp_path_factory.getbasetemp(), config | {"tests": [{"vars": {"q": "Hi"}}, test]})
    except SetupError as error:
        assert "defaultTest or prompts cannot be read" in str(error)
    else:
        assert len(conversion.rows) >= 2


def test_values_that_promptfoo_reads_as_numbers_or_dates_are_kept_and_listed(convert, workspace):
    workspace.write("more.yaml", "- vars:\n    q: 2026-03-05\n- vars:\n    q: order #7")
    conversion = convert("{vars: {q: 010}}, {vars: {q: '020'}}, {vars: {q: 30}}, file://more.yaml")
    assert inputs(conversion) == ["010", "020", 30, "2026-03-05", "order"]
    assert [(problem.line, problem.message.partition(":")[0]) for problem in conversion.lost] == [
        (2, 'the number that promptfoo makes of "010"'),
        (4, 'YAML takes "#7" for a comment, which leaves only "order".'),
        (2, 'the date that promptfoo makes of "2026-03-05"'),
    ]
