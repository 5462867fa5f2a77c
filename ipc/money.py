"""Exact amounts in one currency. There is no conversion anywhere."""

import re
from decimal import Decimal
from functools import lru_cache

from msgspec import Struct

from paintonce.ipc.errors import BadInput


class Money(Struct, frozen=True):
    amount: Decimal
    currency: str

    @staticmethod
    @lru_cache(256)
    def parse(text: str) -> "Money":
        match = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*([A-Za-z]{3})\s*", text)
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", text):
            raise BadInput(f"{text!r} names no currency.", f"Add one, inside quotes: '{text} USD'.")
        if not match:
            raise BadInput(
                f"{text!r} is not an amount of money.",
                "Write a number with no commas, then a currency code: '1.50 USD'.",
            )
        return Money(Decimal(match[1]), match[2].upper())

    def times(self, factor: int | Decimal) -> "Money":
        return Money(self.amount * factor, self.currency)

    def __str__(self) -> str:
        whole, _, fraction = f"{self.amount:f}".partition(".")
        return f"{whole}.{fraction.rstrip('0'):0<2} {self.currency}"
