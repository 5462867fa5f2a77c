import re
from pathlib import Path

from paintonce.daemon.jobs.states import MOVES
from paintonce.plugins.painting.purchases import stages

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text()


def test_the_state_diagram_shows_exactly_the_legal_moves():
    legal = {(source, target) for source, targets in MOVES.items() for target in targets}
    assert set(re.findall(r"(\w+) --> (\w+)", PAGE)) == legal


def test_the_table_of_stages_shows_exactly_the_legal_moves():
    rows = re.findall(r"(?m)^\| `(\w+)` \|[^|]*\|([^|]*)\|$", PAGE)
    shown = {stage: set(re.findall(r"\w+", targets)) for stage, targets in rows}
    assert shown == {stage: stages.MOVES.get(stage, set()) for stage in stages.Stage}


def test_the_tour_has_at_most_twelve_files():
    assert 0 < len(re.findall(r"(?m)^\d+\. `[\w/.]+`", PAGE)) <= 12


def test_the_files_that_the_page_names_exist():
    folders = ("daemon", "ipc", "plugins", "paintonce/review")
    files = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*")]
    files += [path.as_posix() for path in ROOT.glob("tests/*.py")]
    named = re.findall(r"`([\w/]+\.(?:py|js))`", PAGE)
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_painting_plugin_queries_none_of_the_daemons_tables():
    tables = re.findall(
        r"CREATE TABLE (\w+)", "".join(path.read_text() for path in ROOT.glob("daemon/sql/*"))
    )
    query = re.compile(rf"\b(FROM|JOIN|UPDATE|INTO) ({'|'.join(tables)}|sqlite_sequence)\b")
    sources = [path for path in ROOT.glob("plugins/painting/**/*.py") if path.parent.name != "migrations"]
    assert [path.name for path in sources if query.search(path.read_text())] == []
