import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from proctor.board.addresses import compare_page, run_page, suite_page
from proctor.calibration.label_sheet import JudgedReply
from proctor.calibration.labels import Labels, write_sheet
from tests.board.chromium import served
from tests.board.serving import serving

REPLY = JudgedReply(input="Hello", reply="Hi", criteria=["Greets"])


def ask(address, path, body=None, **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=30)
    try:
        sent = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", f"/{path}", body and json.dumps(body), sent)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.fixture
def board(shop):
    with serving(shop) as address:
        yield address


def trials(shop, case="orders/where-is-1184"):
    return f"trials/{shop.runs[-1]['id']}?case={case}"


def test_the_command_serves_on_the_address_that_it_prints(shop):
    with served(shop.root) as address:
        assert address.startswith("http://127.0.0.1:")
        assert "orders is failing" in ask(address, "")[1]


def test_a_port_in_use_is_a_setup_error(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = shop.proctor("board", "--port", taken.getsockname()[1])
    assert result.code == 2 and "--port" in result.text


def test_only_the_boards_own_pages_read_transcripts(shop, board):
    assert "Where is order 1184?" in ask(board, trials(shop), Host="localhost:9")[1]
    for headers in (
        {"Host": "elsewhere.invalid"},
        {"Host": "localhost.elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "script"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "iframe"},
    ):
        assert ask(board, trials(shop), **headers)[0] == 403, headers
    assert ask(board, "", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")[0] == 200


def test_only_the_boards_own_pages_post_labels(shop, board):
    write_sheet(shop.root, [REPLY])
    label = {"type": "label", "id": REPLY.id, "version": REPLY.label.version, "score": "1", "note": ""}
    label, own = label | {"by": "model", "name": ""}, board.rstrip("/")
    for headers in ({}, {"Origin": "http://elsewhere.invalid"}, {"Origin": "http://127.0.0.1:1"}):
        assert ask(board, "save", label, **headers)[0] == 403
    for wrong in ({"score": "2"}, {"score": "0_1"}, {"id": "gone"}, {"by": "nobody"}):
        assert ask(board, "save", label | wrong, Origin=own)[0] == 400
    assert list(Labels(shop.root).waiting()) == [REPLY.id]
    assert ask(board, "save", label, Origin=own)[0] == 200
    assert Labels(shop.root).labelled("model")[REPLY.id].score == 1


def test_held_out_cases_and_other_files_are_not_served(shop, board):
    held_out = next(case["key"] for case in shop.runs[-1]["suites"][0]["cases"] if case.get("held_out"))
    for path in (trials(shop, held_out), trials(shop) + "&page=-1", "static/../site.py", "proctor.toml", "runs/x.html"):
        assert ask(board, path)[0] == 404, path


def test_the_board_keeps_up_with_the_project(shop, board):
    assert "Expected, in order" in ask(board, trials(shop))[1]
    shop.replace("evals/orders.json", "Where is order 1184?", "Where is parcel 1184?")
    page = ask(board, trials(shop))[1]
    assert "Expected, in order" not in page and "has changed" in page and "Where is order 1184?" in page
    new = shop.reported("run", "safety").json["id"]
    assert ask(board, f"compare/{shop.runs[0]['id']}_{new}.html")[0] == 200
    shop.write("proctor.toml", "[broken")
    status, page = ask(board, "")
    assert status == 500 and "proctor.toml" in page


def test_a_page_keeps_its_edition_while_nothing_changes(shop, board):
    """Or an open page would reload itself for ever."""
    first, second = (one["id"] for one in shop.runs[-2:])
    pages = [
        "",
        "runs.html",
        "models.html",
        suite_page("orders"),
        run_page(second),
        compare_page(first, second),
        "gone",
    ]
    assert [page for page in pages if ask(board, page) != ask(board, page)] == []
    assert [page for page in pages if "follow.js" not in ask(board, page)[1]] == []
    assert "follow.js" not in ask(board, "label.html")[1] + ask(board, "review.html")[1]
