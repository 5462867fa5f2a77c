"""Checks on the values of options, made here so that a refusal names the option."""

import math
from pathlib import Path
from typing import Any

import click


def _number(kind: type[int] | type[float], low: float, high: float) -> "click.ParamType[float]":
    # click's own ranges let NaN through, and print their bounds in every help.
    def number(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            noun = "whole number" if kind is int else "number"
            raise ValueError(f"Give a {noun} from {low:,} to {high:,}.")
        return value

    return click.types.FuncParamType(number)


def _text(text: str) -> str:
    # Taken as absent, an empty model would buy from the default vendor, and an empty filter match every job.
    if not text.strip():
        raise ValueError("It is empty. Is a shell variable unset?")
    return text


def _key(text: str) -> str:
    if len(text) > 500:
        raise ValueError("It is over the limit of 500 characters.")
    return _text(text)


class _Destination(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            self.fail("Here - does not stand for stdout. Give a path, or leave the option out.", param, ctx)
        return super().convert(TEXT.convert(value, param, ctx), param, ctx)


TEXT = click.types.FuncParamType(_text)
KEY = click.types.FuncParamType(_key)
COUNT = _number(int, 1, 1_000_000)
REPEAT = _number(int, 1, 1000)
SEED = _number(int, -(2**63), 2**63 - 1)
PRIORITY = _number(int, -1_000_000, 1_000_000)
SECONDS = _number(float, 0, 10**9)
DESTINATION = _Destination()
REPORT = _Destination(dir_okay=False, path_type=Path)
