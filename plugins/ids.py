"""A job has a number in the database and an id for people. Each gives the other, so ids need no index.

An id is the number, scrambled, in hex with the lowest digit first. Neighbouring jobs therefore differ in
their first characters, and a prefix fixes the number's lowest digits.
"""

import re

LENGTH = 12
_MODULUS = 16**LENGTH
_FACTOR = 0x9E3779B97F4B
_INVERSE = pow(_FACTOR, -1, _MODULUS)
_PREFIX = re.compile(r"[0-9a-f]{4,12}")


def job_id(number: int) -> str:
    return f"{number * _FACTOR % _MODULUS:012x}"[::-1]


def job_numbers(prefix: str, lowest: int = 0, highest: int = _MODULUS - 1) -> range:
    """The numbers within those bounds whose ids begin with the prefix."""
    if not _PREFIX.fullmatch(prefix):
        return range(0)
    step: int = 16 ** len(prefix)
    return range(lowest + (int(prefix[::-1], 16) * _INVERSE - lowest) % step, highest + 1, step)
