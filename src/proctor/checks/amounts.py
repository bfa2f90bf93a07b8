"""The numbers in a text, each with its sign, wherever the currency stands."""

import re

from proctor.text.folding import fold

_SYMBOL = r"[$¢£¤¥\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0]"
# A minus after other letters is a hyphen, as in "INV-104", so the codes have to be known.
_CODE = "usd|eur|gbp|jpy|cny|rmb|chf|cad|aud|nzd|hkd|sgd|inr|krw|brl|mxn|zar|sek|nok|dkk|pln|czk|huf|aed|kr|rs|rp|fr"
_CURRENCY = rf"(?:[a-z]{{0,3}}{_SYMBOL}|(?:{_CODE})\.?)"
# These patterns are slow to compile and few runs need them, so that is left to their first use.
_AMOUNT = rf"""(?x)
    (?<![\w.])
    (?:
        # After a number or its unit, a minus parts the ends of a range: "5%-10%", "5€-10€".
        (?<![%)])(?<!\d{_SYMBOL})(?<!\d\ {_SYMBOL})(?P<minus>-)(?:{_CURRENCY}\ ?)?
      | (?<!\d\ ){_CURRENCY}\ ?(?P<inner_minus>-\ ?)?
    )?
    (?P<digits>\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?|\.\d+)
"""
_MONEY = rf"(?:{_CURRENCY} ?\d[\d,.]*|\d[\d,.]* ?{_CURRENCY}|\d[\d,]*\.\d\d)"
# In a sentence these are an aside, a dash or a bullet. They are a sign only where the amount is all that is written.
_NEGATIVE_AS_A_WHOLE = rf"\({_MONEY}\)|{_CURRENCY} ?\([\d,.]+\)|{_MONEY} ?-(?: ?{_CURRENCY})?|- {_MONEY}"


def amounts_in(text: str) -> list[float]:
    """Read every number in a text. "-$5", "$-5", "-5 €" and a ledger's "($5.00)" are all -5."""
    text = fold(text)
    is_negative = re.fullmatch(_NEGATIVE_AS_A_WHOLE, text) and not re.search(r"\d[.,]-", text)  # "€5,-" is €5.00
    return [
        float(found["digits"].replace(",", "")) * (-1 if is_negative or found["minus"] or found["inner_minus"] else 1)
        for found in re.finditer(_AMOUNT, text)
    ]
