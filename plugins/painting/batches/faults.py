"""What is wrong with a batch's rows, gathered so that one run names it all."""

from collections import defaultdict

from paintonce.plugins import BadInput

_MOST_FAULTS = 200
_MOST_RUNS = 50


class Faults:
    def __init__(self) -> None:
        self._lines: dict[str, dict[int, None]] = defaultdict(dict)

    def add(self, line: int, fault: object) -> None:
        for message in str(fault).splitlines():
            self._lines[message][line] = None

    def raise_any(self) -> None:
        if not self._lines:
            return
        found = sorted(self._lines.items(), key=lambda item: min(item[1]))
        listed = [f"{_span(sorted(lines))}: {message}" for message, lines in found[:_MOST_FAULTS]]
        if len(found) > _MOST_FAULTS:
            listed.append(f"and {len(found) - _MOST_FAULTS:,} more")
        rows = len(set().union(*self._lines.values()))
        which = "this row" if rows == 1 else f"these {rows:,} rows"
        head = f"Nothing was sent. Mend {which} and run it again:"
        raise BadInput("\n  ".join([head, *listed]), code="BAD_ROWS")


def _span(lines: list[int]) -> str:
    """Sorted line numbers, as in "lines 2-5, 9"."""
    runs: list[list[int]] = []
    for line in lines:
        if runs and runs[-1][-1] == line - 1:
            runs[-1].append(line)
        else:
            runs.append([line])
    shown = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_MOST_RUNS]]
    if len(runs) > _MOST_RUNS:
        shown.append("...")
    return f"{'lines' if len(lines) > 1 else 'line'} {', '.join(shown)}"
