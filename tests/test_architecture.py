import re
from pathlib import Path

from paintonce.daemon.jobs.states import MOVES


def test_the_state_diagram_shows_exactly_the_legal_moves():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    legal = {(source, target) for source, targets in MOVES.items() for target in targets}
    assert set(re.findall(r"(\w+) --> (\w+)", page)) == legal
