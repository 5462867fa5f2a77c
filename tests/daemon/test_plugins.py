"""A broken plugin is reported, and costs only its own jobs."""

import uuid

import pytest

from paintonce import NotFound
from paintonce.ipc.wire import Method, Nothing
from tests.daemon.harness import finished, install, query

PLUGIN = """
import sys
from paintonce.ipc.wire import Nothing
from paintonce.plugins import *

class Odd(Handler):
    name, input, output = "odd", str, str
    async def execute(self, context): return context.input
    async def answer(self, params, caller): return "answered"
    def methods(self): return {{Method("odd.ask", Nothing, str): self.answer}}
    {inside}

@hookimpl
def register_handlers(register): register(Odd)
{after}
"""
ASK = Method("odd.ask", Nothing, str)


@pytest.fixture
def plug(idle, monkeypatch):
    """Restart the daemon with a new version of one plugin."""
    ours = idle.modules

    def plug(inside="", after=""):
        name = f"z{uuid.uuid4().hex}"
        (idle.folder / f"{name}.py").write_text(PLUGIN.format(inside=inside, after=after))
        monkeypatch.syspath_prepend(idle.folder)
        idle.modules = (*ours, name)
        idle.restart()
        return idle.client.plugins()[-1]

    return plug


@pytest.mark.parametrize(
    ("inside", "after", "said"),
    [
        ("", "import no_such_module", "no_such_module"),
        ("", "sys.exit(1)", "SystemExit"),
        ("", "API_VERSION = 2", "API_VERSION 2"),
        ("", "@hookimpl\ndef register_handler(register): pass", "no hook called register_handler"),
        ("name = 'dummy.echo'", "", "taken by the plugin dummy"),
        ("def methods(self): return {Method('job.get', Nothing, str): self.answer}", "", "job.get"),
        ("del input", "", "input"),
        ("retry = 3", "", "Odd.retry"),
        ("recovery = 'resume'", "", "Odd.recovery"),
        ("migrations = ['CREATE TABLE half (a); CREATE NONSENSE']", "", "syntax error"),
        ("def __init__(self, host): sys.exit(1)", "", "SystemExit"),
        ("async def start(self): raise OSError('no GPU')", "", "no GPU"),
    ],
)
def test_its_jobs_wait_until_it_is_mended_and_others_run(idle, plug, inside, after, said):
    plug()
    idle.client.pause("odd")
    job = idle.client.enqueue("odd", "hello")
    assert said in plug(inside, after).problem
    idle.client.resume("odd")
    assert [check.detail for check in idle.client.doctor() if said in check.detail and not check.ok]
    assert idle.client.get(job.id).paused.code == "JOB_UNKNOWN_TYPE"
    assert finished(idle).state == "completed"
    with pytest.raises(NotFound):
        idle.client.call(ASK, Nothing())
    assert not query(idle, "SELECT 1 FROM sqlite_schema WHERE name = 'half'")
    assert plug().problem is None
    assert (idle.client.wait(job.id, 30).output, idle.client.call(ASK, Nothing())) == ("hello", "answered")


def test_checks_that_raise_do_not_stop_doctor(idle, plug):
    plug("def checks(self, caller): raise KeyError")
    assert not next(check for check in idle.client.doctor() if check.name == "odd").ok


def test_each_migration_runs_once_and_to_its_end(idle, plug):
    scripts = ["CREATE TABLE t (a); SELECT 1; INSERT INTO t VALUES (1) -- the first"]
    plug(f"migrations = {scripts}")
    scripts += ["INSERT INTO t VALUES (2) -- the second", "INSERT INTO t VALUES (3)"]
    for _ in range(2):
        plug(f"migrations = {scripts}")
        assert query(idle, "SELECT a FROM t") == [(1,), (2,), (3,)]


def test_installed_plugins_are_found_and_the_command_names_the_broken_one(probed):
    install(probed, "rotten", "import no_such_module")
    assert finished(probed.start()).state == "completed"
    said = probed.run("plugins").stdout
    assert "rotten" in said
    assert "no_such_module" in said
