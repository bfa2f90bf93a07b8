import csv
import json

import msgspec
import pytest

from tests.curate.shop import cases, shop, waiting


def imported(workspace, path, *arguments):
    result = workspace.reported("import", path, "--suite", "s", *arguments)
    assert result.code == 0, result.text
    return result, [(case.input, msgspec.to_builtins(case.expect)) for case in cases(workspace, "s").values()]


ROWS = """
    Message;Intent;Expected tools;Order mode;Arguments;Owner
    Where is 7?;track;find_order;;"{""order_id"": 7}";Jo
    Refund 7;;find_order, issue_refund;Exact;"{""issue_refund"": {""amount"": 5}}";
    Thanks;;none;strict;;
    Track 7;;track_parcel;;;
    Both;;find_order|issue_refund;;"{""amount"": 5}";
    Odd;;find_order;sideways;;
"""


def test_flat_rows_become_cases_and_the_others_are_reported_by_line(workspace):
    shop(workspace)
    result, found = imported(workspace, workspace.write("rows.csv", ROWS))
    assert found == [
        ("Where is 7?", {"label": "track", "calls": [{"tool": "find_order", "args": {"order_id": 7}}]}),
        ("Refund 7", {"calls": ["find_order", {"tool": "issue_refund", "args": {"amount": 5}}], "order": "strict"}),
        ("Thanks", {"calls": []}),
    ]
    assert 'rows.csv:5  calls names "track_parcel", which is not a tool' in result.text
    assert "rows.csv:6  its arguments" in result.text and 'rows.csv:7  order cannot be "sideways"' in result.text
    assert 'rows.csv:2  the column "owner"' in result.text
    assert {item.case["input"] for item in waiting(workspace)} == {"Track 7", "Odd"}
    assert workspace.proctor("lint").code == 0


def test_importing_again_adds_nothing(workspace):
    shop(workspace)
    path = workspace.write("rows.json", [{"id": 1, "message": "Hi", "intent": "greet", "tools": ["find_order"]}])
    for present in (0, 1):
        result, found = imported(workspace, path, "--intent-as", "kind")
        assert result.json["present"] == present and found == [("Hi", {"calls": ["find_order"]})]
    assert cases(workspace, "s")["1"].kind == "greet"


def test_promptfoos_tests_are_converted_and_what_is_lost_is_listed(workspace):
    shop(workspace)
    workspace.write("pf/more/a.yaml", "- vars: {q: file://question.txt}\n  assert: [{type: regex, value: '\\d+'}]")
    workspace.write("pf/question.txt", "From a file\n")
    config = workspace.write(
        "pf/promptfooconfig.yaml",
        """
        prompts: ["Answer {{ q | trim }}"]
        assertionTemplates:
          polite: {type: llm-rubric, value: Is polite}
        defaultTest:
          assert: [{type: not-icontains, value: sorry}]
        tests:
          - description: The day
            vars: {q: [When?, Which day?], day: Tuesday}
            assert:
              - {type: contains, value: "{{day}}"}
              - $ref: "#/assertionTemplates/polite"
              - {type: javascript, value: output.length < 9}
          - vars: {q: Price?}
            threshold: 0.5
            assert:
              - {type: assert-set, assert: [{type: starts-with, value: "${x}"}, {type: cost, threshold: 0.1}]}
              - {type: latency, threshold: 1500}
              - {type: equals, value: x, transform: output.a}
          - file://more/*.yaml
          - file://tests.py:make
        """,
    )
    result, found = imported(workspace, config)
    day = {"contains": ["Tuesday"], "excludes": ["sorry"], "judge": ["Is polite"]}
    price = {"excludes": ["sorry"], "matches": [r"\A\$\{x\}"], "max_seconds": 1.5, "hard": ["max_seconds"]}
    price["max_cost"] = 0.1
    last = {"excludes": ["sorry"], "matches": [r"\d+"]}
    assert found == [("When?", day), ("Which day?", day), ("Price?", price), ("From a file", last)]
    for lost in (
        ':7  the assertion javascript "output.length',
        ":13  the assertion equals",
        "transform",
        '"threshold"',
    ):
        assert lost in result.text
    assert ":20  these tests cannot be read" in result.text and "Add the role judge" in result.text


def test_a_promptfoo_sheet_is_converted_without_giving_the_agent_the_answer(workspace):
    shop(workspace)
    sheet = workspace.write(
        "tests.csv",
        """
        Question,answer,__expected1,__expected2,__metadata:topic
        Capital?,Paris,icontains: {{answer}},"contains-any: a, b",geo
        Time?,,note: 12:30,similar(0.8): noon,
        Code?,,fn: output > 1,,
        """,
    )
    result, found = imported(workspace, sheet)
    assert found[0] == ("Capital?", {"contains": ["Paris"], "contains_any": ["a", "b"]})
    assert found[1:] == [("Time?", {"equals": "note: 12:30"})]
    assert 'tests.csv:3  the assertion similar "noon"' in result.text and "tests.csv:4  it has no check" in result.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("tests: []", "no rows"),
        ("name: x", "nothing to import"),
        ("tests: [{vars: [1], assert: 3}]", "cannot be read"),
        ("tests: [{vars: {q: 'file://../private.txt'}, assert: [{type: equals, value: x}]}]", "outside the project"),
    ],
)
def test_a_file_that_gives_no_case_is_an_error_and_makes_no_suite(workspace, content, message):
    shop(workspace)
    workspace.write("../private.txt", "Not for a suite")
    result = workspace.proctor("import", workspace.write("old.yaml", content))
    assert result.code == 2 and message in result.text and not (workspace.root / "evals/old.yaml").exists()


CARDS = "Customer text,Category,Urgency,input\nWhere is my card?,arrival,low,web\nIt was stolen,lost,high,app\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cards.csv", CARDS),
        ("cards.csv", "\ufeffExport of March\r\n\r\n" + CARDS.replace(",", "; ").replace("\n", "\r\n")),
        ("cards.tsv", CARDS.replace(",", "\t")),
        ("cards.json", json.dumps(list(csv.DictReader(CARDS.splitlines())), indent=1)),
    ],
)
def test_text_and_labels_are_read_from_the_columns_that_are_named(workspace, name, content):
    shop(workspace)
    (workspace.root / name).write_bytes(content.encode())
    result, found = imported(
        workspace, workspace.root / name, "--column", "customer text", "--label-column", "Category"
    )
    assert found == [("Where is my card?", {"label": "arrival"}), ("It was stolen", {"label": "lost"})]
    assert 'the column "input", since another gives the case its input. The same in 1 more place.' in result.text


def test_several_label_columns_give_a_mapping(workspace):
    shop(workspace)
    arguments = "--column", "Customer text", "--label-column", "Category", "--label-column", "urgency"
    _, found = imported(workspace, workspace.write("cards.csv", CARDS), *arguments)
    assert found[0] == ("Where is my card?", {"label": {"Category": "arrival", "urgency": "low"}})


@pytest.mark.parametrize(
    ("header", "arguments", "words"),
    [
        ("text,category", (), "Name the column of labels with --label-column"),
        ("sentence,label", (), "Name the column of messages with --column"),
        ("text,category", ("--label-column", "categry"), 'There is no column "categry"'),
        ("text,category", ("--column", "text", "--label-column", "text"), "both the message and its label"),
        ("text,category", ("--input-var", "text"), "not promptfoo's tests"),
        ("text,__expected", ("--label-column", "text"), "take no --column"),
        ("text,tools", (), "And 295 more. --json lists them all."),
        ("text,# notes", (), "The same in 299 more places."),
    ],
)
def test_a_failed_import_says_so_in_a_few_lines(workspace, header, arguments, words):
    shop(workspace)
    sheet = workspace.write("cards.csv", header + "".join(f"\nWhere is card {n},topic_{n}" for n in range(300)))
    result = workspace.proctor("import", sheet, *arguments)
    assert (result.code, words in result.text) == (2, True), result.text
    assert len(result.text.splitlines()) < 20
