import re
from pathlib import Path

from paintonce.daemon.jobs.states import MOVES
from paintonce.plugins.painting.purchases import failures, stages

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()


def test_the_state_diagram_shows_exactly_the_legal_moves():
    legal = {(source, target) for source, targets in MOVES.items() for target in targets}
    assert set(re.findall(r"(\w+) --> (\w+)", PAGE)) == legal


def test_the_table_of_stages_shows_exactly_the_legal_moves():
    rows = re.findall(r"(?m)^\| `(\w+)` \|[^|]*\|([^|]*)\|$", PAGE)
    shown = {stage: set(re.findall(r"\w+", targets)) for stage, targets in rows}
    assert shown == {stage: stages.MOVES.get(stage, set()) for stage in stages.Stage}


def test_the_manual_lists_every_failure_code():
    listed = set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/money.md").read_text()))
    assert failures.FAILURES.keys() - listed == set()


def test_the_files_that_the_page_names_exist():
    named = re.findall(r"(?m)^\d+\. `([\w/.]+)`", PAGE)
    assert 0 < len(named) <= 12
    assert [name for name in named if not (ROOT / "plugins/painting" / name).exists()] == []


def test_the_painting_plugin_queries_none_of_the_daemons_tables():
    tables = re.findall(
        r"CREATE TABLE (\w+)", "".join(path.read_text() for path in ROOT.glob("daemon/sql/*"))
    )
    query = re.compile(rf"\b(FROM|JOIN|UPDATE|INTO) ({'|'.join(tables)}|sqlite_sequence)\b")
    sources = [path for path in ROOT.glob("plugins/painting/**/*.py") if path.parent.name != "migrations"]
    assert [path.name for path in sources if query.search(path.read_text())] == []
