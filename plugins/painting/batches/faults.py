"""What is wrong with a batch's rows, gathered so that one run names it all."""

from collections import defaultdict
from collections.abc import Iterable

from paintonce.plugins import BadInput

_MOST_FAULTS = 20
_MOST_RUNS = 5


class Faults:
    def __init__(self) -> None:
        self._lines: dict[str, set[int]] = defaultdict(set)
        self._ways_past: dict[str, str] = {}

    def add(self, line: int, fault: object, way_past: str = "") -> None:
        for message in str(fault).splitlines():
            self._lines[message].add(line)
            self._ways_past[message] = way_past

    def keep_only(self, lines: Iterable[int]) -> None:
        if not self._lines:
            return
        wanted = set(lines)
        kept = {message: own & wanted for message, own in self._lines.items()}
        self._lines = defaultdict(set, {message: own for message, own in kept.items() if own})

    @property
    def lines(self) -> set[int]:
        return set().union(*self._lines.values())

    def in_words(self) -> list[str]:
        """The commonest first."""
        found = sorted(self._lines.items(), key=lambda item: (-len(item[1]), min(item[1])))
        listed = [
            f"{message} ({_span(sorted(lines))})\n    {self._ways_past[message]}".rstrip()
            for message, lines in found[:_MOST_FAULTS]
        ]
        return listed + [f"And {len(found) - _MOST_FAULTS:,} more faults."] * (len(found) > _MOST_FAULTS)

    def refusal(self, rows: int) -> BadInput:
        faulty = len(self.lines)
        head = f"Nothing was sent. {'1 row has a fault' if faulty == 1 else f'{faulty:,} rows have faults'}:"
        rest = f", or pass --skip-faults to paint the other {rows - faulty:,}" if rows > faulty else ""
        return BadInput(
            "\n  ".join([head, *self.in_words()]), f"Mend that and run it again{rest}.", code="BAD_ROWS"
        )


def _span(lines: list[int]) -> str:
    """Sorted line numbers, as in "lines 2-5, 9"."""
    runs: list[list[int]] = []
    for line in lines:
        if runs and runs[-1][-1] == line - 1:
            runs[-1].append(line)
        else:
            runs.append([line])
    shown = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_MOST_RUNS]]
    more = f" and {sum(map(len, runs[_MOST_RUNS:])):,} more" if len(runs) > _MOST_RUNS else ""
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(shown)}{more}"
