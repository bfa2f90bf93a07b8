"""Comparing text the way that a person sees it."""

import unicodedata
from functools import lru_cache

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2012\u2013\u2212", "'''\"\"----")


def fold(text: str, invisible_as: str = "") -> str:
    """Normalise `text` for comparing: letter case, runs of spaces, Unicode form, curly quotes and invisible characters
    no longer make a difference.
    """
    if not text.isascii():
        import regex  # slow to import, and needless for ASCII

        text = regex.sub(r"[\p{Default_Ignorable_Code_Point}\p{Cf}]", invisible_as, text)
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).translate(_TYPOGRAPHY)
    return " ".join(text.lower().split())


fold_phrase = lru_cache(maxsize=4096)(fold)
"""The same for a check's phrases, which are short, and recur in every trial and often in many cases."""
