import pytest

from proctor.curate.masking import Masker

# Put together here, so that no scanner takes this file for a leak.
KEYS = [
    "sk-" + "proj-" + "a1B2c3D4" * 4,
    "sk-" + "ant-api03-" + "abcdefghijklmnopqrstuvwx",
    "gh" + "p_" + "A1b2" * 9,
    "AK" + "IA" + "ABCDEFGH23456789",
    "ey" + "JhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    "9f8e7d6c5b4a3921" * 2,
    "-----BEGIN " + "PRIVATE KEY-----\nMIIB\n-----END PRIVATE KEY-----",
]
PRIVATE = {
    "key": KEYS,
    "email": ["jo.o'neil+shop@mail.example.co.uk", "jürgen@bücher.example", "jo%40example.com"],
    "card": ["4111 1111 1111 1111", "4111-1111-1111-1112", "4111111111111111", "3782 822463 10005"],
    "phone": [
        *("+1 (415) 555-0132", "(415) 555-0132", "415.555.0132", "1-800-555-0199", "4155550132", "555-0132"),
        *("+44 20 7946 0958", "020 7946 0958", "06 12 34 56 78", "+49 (0)30 1234567", "030/1234567", "138 0013 8000"),
    ],
}


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in PRIVATE.items() for text in texts])
def test_private_values_are_masked(kind, text):
    masker = Masker()
    assert masker.mask(f"It is {text}, thanks. 请用{text}谢谢") == f"It is [{kind}], thanks. 请用[{kind}]谢谢"
    assert masker.counts == {kind: 2}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("order 1182 4111 1111 1111 1111 12 28", "order 1182 [card] 12 28"),
        ("my password is hunter22.", "my password is [key]."),
        ("API_KEY=abcd1234&x=1", "API_KEY=[key]&x=1"),
        ("postgres://app:s3cret@db/shop", "postgres://app:[key]@db/shop"),
        ("call me on 9123 4567", "call me on [phone]"),
        ({"phone": 4155550132, "password": "x", "n": [2]}, {"phone": "[phone]", "password": "[key]", "n": [2]}),
    ],
)
def test_what_stands_around_a_private_value_stays(text, masked):
    assert Masker().mask(text) == masked


@pytest.mark.parametrize(
    "text",
    [
        "Order 1182 of 2024-03-05 14:30, or 05.03.2024 14:30, cost 1,250.00 or 1 250 000",
        "order number 4155550132, #4155550133, INV-4155550134, tracking 1Z999AA10123456784",
        "see /docs/reference/api/v2/orders/list-all-of-them and 192.168.100.200",
        "id 123e4567-e89b-12d3-a456-426614174000 from 2019-2024",
        "my password is wrong, ask @support about risk-management-frameworks or sk-learn",
    ],
)
def test_ordinary_values_stay(text):
    assert Masker().mask(text) == text
