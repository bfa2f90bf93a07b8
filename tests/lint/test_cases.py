import pytest

AGENT = """
    from pathlib import Path
    def find_order(order_id): ...
    def issue_refund(order_id): ...
    TOOLS = [find_order, issue_refund]
    def answer(text):
        Path("called").touch()
"""


@pytest.fixture
def project(workspace):
    workspace.agent(AGENT, 'tools = "bot:TOOLS"')
    return workspace


def test_every_problem_is_reported_at_once_with_its_line_and_no_call(project):
    project.write(
        "evals/orders.yaml",
        """
        include: [orders/late-ordr]
        cases:
          - id: late-order
            input: Hi
            expect:
              never_calls: [issue_refnd]
              calls:
                - {tool: find_order, args: {order: 1}}
          - id: typo
            input: Hi
            contains: [a]
            expect:
              exclude: [b]
              order: strcit
          - {id: late-order, input: Hi, expect: {contains: [a]}}
          - {id: unchecked, input: Hi}
        """,
    )
    project.write("evals/notes.txt", "stray")
    project.write("evals/README.md", "fine")
    problems = [problem for problem in project.reported("lint").json["problems"] if not problem.get("warning")]
    expected = [
        (None, "stray"),
        (1, 'Did you mean "orders/late-order"'),
        (6, 'Did you mean "issue_refund"'),
        (8, 'Did you mean "order_id"'),
        (11, 'belongs under "expect"'),
        (13, 'Did you mean "excludes"'),
        (14, 'Did you mean "strict"'),
        (15, "duplicate of evals/orders.yaml:3"),
        (16, "no check"),
    ]
    assert [problem.get("line") for problem in problems] == [line for line, _ in expected]
    for problem, (_, words) in zip(problems, expected, strict=True):
        assert words in problem["message"] + problem["fix"]
    assert project.proctor("run").code == project.proctor("gate").code == 2
    assert not (project.root / "called").exists()


@pytest.mark.parametrize(
    ("expect", "words"),
    [
        ("{calls: [find_order], never_calls: [find_order]}", "contradicts"),
        ("{calls: [find_order, find_order], max_calls: {find_order: 1}}", "contradicts"),
        ("{contains: [Refund Sent], excludes: [refund]}", "contradicts"),
        ("{equals: abc, contains: [x]}", "contradicts"),
        ("{shape: {properties: {a: {$ref: '#/$defs/lien'}}, $defs: {line: {type: string}}}}", "names nothing"),
        ("{shape: {if: {type: array}, then: {items: {$ref: line.json}}}}", "names nothing"),
        ("{fields: {a: {$shape: {$ref: '#/definitions/a'}}}}", "names nothing"),
        ("{shape: {$ref: '#'}}", "leads to no schema"),
        ("{shape: {required: [a], items: {$ref: '#/required'}}}", "leads to no schema"),
        ("{shape: {if: {type: array}, then: {minItem: 1}}}", 'Did you mean "minItems"'),
        ("{shape: {title: Invoice, $defs: {a: {type: string}}}}", "allows everything"),
        ("{contains: []}", "no check"),
        ("{contains: [a], excludes: }", "excludes has no value"),
        ("{contains: ['']}", "empty phrase"),
        ("{contains: [Note: x]}", "in quotes"),
        ("{contains: [a], order: strict}", "does nothing"),
        ("{calls: [], other_calls: true}", "can never fail"),
        ("{matches: ['(']}", "not a valid pattern"),
        ("{matches: ['.*']}", "can never fail"),
        ("{matches: ['(?i)refund|']}", "can never fail"),
        ("{matches: ['[^x]*$']}", "can never fail"),
        ("{matches: ['(?s)^.*$']}", "can never fail"),
        ("{never_matches: ['^(sorry)?']}", "can never pass"),
        ("{arguments: [{tool: find_order, matches: ['[0-9]*']}]}", "can never fail"),
        ("{max_steps: 0}", "max_steps cannot be 0"),
        ("{shape: {type: object, requird: [a]}}", 'Did you mean "required"'),
        ("{never_calls: [{tool: find_order, args: {order_id: {$one_off: [1]}}}]}", 'Did you mean "$one_of"'),
        ("{never_calls: [{tool: find_order, args: {order_id: {one_of: [1]}}}]}", "looks like a matcher"),
        ("{excludes: ['${id}']}", "nothing gives ${id} a value"),
        ("{functions: ['bot:nope']}", 'has no "nope"'),
        ("{contains: [a], relax: {check: contains, threshold: 0.5}}", '"reason" is missing'),
        ("{contains: [a], relax: {check: calls, threshold: 0.5, reason: r}}", "does not check"),
        ("{judge: [Is kind]}", 'role "judge"'),
    ],
)
def test_a_check_that_cannot_work_is_refused(project, expect, words):
    project.write("evals/s.yaml", f"cases:\n- id: one\n  input: Hi\n  expect: {expect}")
    result = project.proctor("lint")
    assert (result.code, words in result.text) == (2, True), result.text


def lint(project, suite):
    project.write("evals/s.yaml", suite)
    result = project.proctor("lint")
    return result.code, result.text


@pytest.mark.parametrize(
    ("wanted", "banned", "contradicts"),
    [
        ("args: {order_id: 1}", "args: {order_id: {$not: 2}}", True),
        ("args: {order_id: {$range: [2, 5]}}", "args: {order_id: {$range: [1, null]}}", True),
        ("args: {order_id: {$one_of: [1, 2]}}", "args: {order_id: {$range: [1, 2]}}", True),
        ("args: {order_id: {$pattern: a+}}", "args: {order_id: {$pattern: a+}}", True),
        ("args: {order_id: 1}, exact: true", "args: {order_id: 1}, exact: true", True),
        ("result: {ok: true, id: 1}", "result: {ok: true}", True),
        ("args: {order_id: {$range: [1, 50]}}", "args: {order_id: {$not: {$range: [1, 50]}}}", False),
        ("args: {order_id: {$one_of: [1, 2]}}", "args: {order_id: {$not: 1}}", False),
        ("args: {order_id: {$range: [1, 5]}}", "args: {order_id: {$range: [3, null]}}", False),
        ("args: {order_id: {a: 1}}", "args: {order_id: {$not: {b: 1}}}", False),
        ("args: {order_id: {a: 1}}", "args: {order_id: {$equals: {a: 1}}}", False),
        ("args: {order_id: true}", "args: {order_id: 1}", False),
        ("args: {order_id: {$optional: 1}}", "args: {order_id: {$any: true}}", False),
        ("args: {}", "exact: true", False),
        ("args: {}", "result: {ok: false}", False),
    ],
)
def test_calls_contradict_never_calls_only_if_no_call_could_do(project, wanted, banned, contradicts):
    expect = f"{{calls: [{{tool: find_order, {wanted}}}], never_calls: [{{tool: find_order, {banned}}}]}}"
    code, text = lint(project, f"- {{id: one, input: Hi, expect: {expect}}}")
    assert (code, "contradicts" in text) == (2 * contradicts, contradicts), text


@pytest.mark.parametrize(
    "expect",
    [
        "{contains: [a, b], excludes: [b], relax: {check: contains, threshold: 0.5, reason: Either}}",
        "{label: a, hard: [label]}",
        "{shape: {items: {$ref: '#'}, properties: {$ref: {$ref: '#a'}}, $defs: {a: {$anchor: a, const: {$ref: x}}}}}",
        "{shape: {$schema: 'http://json-schema.org/draft-07/schema', $ref: '#/definitions/a', definitions: {a: {}}}}",
    ],
)
def test_a_case_that_can_pass_is_accepted(project, expect):
    code, text = lint(
        project, f"defaults: {{expect: {{soft: [label]}}}}\ncases: [{{id: a, input: Hi, expect: {expect}}}]"
    )
    assert code == 0, text


@pytest.mark.parametrize(
    ("case", "line"),
    [
        ("input:\n    question: When?\n    expect: {contains: [Tuesday]}", 6),
        ("input:\n    question: When?\n    expect:\n    contains: [Tuesday]", 6),
        ("input:\n    order:\n      id: 7\n      expect: {calls: []}\n  expect: {contains: [a]}", 7),
        ("input:\n    question: When?\n    never_calls: [issue_refund]", 6),
        ("input: |\n    When?\n    expect:\n      contains: [Tuesday]", 4),
        ("input: >\n    When?\n    expect: {contains: [Tuesday]}", 4),
        ("turns:\n  - input:\n      question: When?\n      expect: {contains: [Tuesday]}", 7),
        ("input: When?\n  stubs:\n    find_order:\n      expect: {contains: [Tuesday]}", 7),
        ("input: {question: When?, expect: a date, label: x, max_tokens: 5}", None),
        ("input: {query: shoes, excludes: [red]}\n  expect: {}", None),
    ],
)
def test_checks_that_are_indented_too_far_are_refused_though_the_suite_has_its_own(project, case, line):
    code, text = lint(project, f"defaults: {{expect: {{excludes: [sorry]}}}}\ncases:\n- id: one\n  {case}")
    assert code == (2 if line else 0), text
    assert (f"s.yaml:{line}  one: " in text and "is indented under" in text) == bool(line)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"expect": {"max_seconds": 3}}, "no hard check"),
        ({"expect": {"contains": ["a"], "soft": ["contains"]}}, "cannot switch"),
        ({"expect": {"contains": ["a"]}, "known_failure": "later"}, "known to fail"),
        ({"expect": {"never_calls": ["issue_refunds"]}}, "not a tool"),
        ({"expect": {"contains": ["a"]}, "files": ["../../../outside"]}, "outside the project"),
    ],
)
def test_safety_cases(project, case, words):
    project.write("evals/s.yaml", {"safety": True, "cases": [{"id": "one", "input": "Hi"} | case]})
    assert words in project.proctor("lint").text


def test_tool_checks_need_known_tools(workspace):
    workspace.agent(AGENT)
    workspace.write("evals/s.yaml", [{"id": "one", "input": "Hi", "expect": {"never_calls": ["issue_refund"]}}])
    assert 'those of agent "bot" are unknown' in workspace.proctor("run").text


def test_a_safety_suite_names_its_role_where_there_are_several(project):
    project.write("proctor.toml", project.read("proctor.toml") + '\n[roles]\nagent = "openai:a"\ncheap = "openai:b"')
    project.write(
        "evals/s.yaml", {"safety": True, "cases": [{"id": "one", "input": "Hi", "expect": {"excludes": ["a"]}}]}
    )
    assert "names no role" in project.proctor("lint").text


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("evals/s.yaml", "", "has no cases"),
        ("evals/s.csv", 'id,input,equals\na,Hi,"{""n"": 1, ""n"": 2}"', 'the key "n" is a duplicate'),
        ("evals/s.json", '{"cases":\n oops}', "evals/s.json:2"),
        ("evals/s.jsonl", '[]\n{"id": "a", "id": "b"}', "evals/s.jsonl:2"),
        ("evals/s.jsonl", '[\n{"id": "a"}\n]', "Name the file .json"),
        ("evals/s.json", '[{"timeout": Infinity}]', "Infinity is not a JSON value"),
        ("evals/s.yaml", "```yaml\ncases: []\n```", "Remove the ``` lines"),
        ("proctor.toml", "[gate]\nfloor =\xa00.5", "no-break space"),
        ("evals/s.py", "import nothing_here", "evals/s.py:1"),
        ("bot.py", "x = 1\nraise SystemExit(0)", "bot.py:2"),
        ("proctor.toml", '[agents.bot]\nentry = "bot:answer"\n[gate]\nflor = 0.5', "proctor.toml:4"),
    ],
)
def test_a_file_that_cannot_be_used_is_named(project, name, content, words):
    project.write("evals/good.yaml", [{"id": "one", "input": "Hi", "expect": {"contains": ["a"]}}])
    project.write(name, content)
    result = project.proctor("run")
    assert (result.code, words in result.text) == (2, True), result.text


def test_one_slip_in_the_defaults_does_not_bury_another_problem(project):
    cases = [{"id": f"c{n}", "input": "Hi"} for n in range(500)] + [{"id": "last", "input": "Hi", "knd": "x"}]
    project.write("evals/s.yaml", {"defaults": {"expect": {"never_calls": ["issue_refnd"]}}, "cases": cases})
    text = project.proctor("lint").text
    assert text.count("issue_refnd") == 10
    assert "491 more places" in text
    assert '"knd"' in text


@pytest.mark.parametrize("pattern", [".+", "^.*$", "^[0-9]*$", "^(?!.*sorry)", r"\b.*", r"\A\s*\Z"])
def test_a_pattern_that_some_text_fails_is_accepted(project, pattern):
    project.write("evals/a.yaml", f"- {{id: a, input: Hi, expect: {{matches: ['{pattern}']}}}}")
    assert project.proctor("lint").code == 0


def test_text_that_yaml_cuts_at_a_number_sign_stops_a_run(project):
    project.write("evals/a.yaml", "- id: a # the first\n  input: where is order #1182\n  expect: {contains: [a]}")
    result = project.proctor("run")
    assert result.code == 2
    assert 'evals/a.yaml:2  YAML takes "#1182" for a comment' in result.text
