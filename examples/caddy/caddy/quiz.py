"""The form in which the rules quiz is answered."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class Choice:
    label: Literal["A", "B", "C"]
