"""The code blocks of README.md and docs/*.md work. A block's fence says how it is checked:

python  Run as a script of its own.
sh      Run with `bash -e`. A page's blocks run in order, and share a scratch folder and a daemon.
shell   Not run, as it installs, pays or needs systemd. Its `paintonce` commands and options must exist.
toml    Must parse and, unless it is another program's file, load as a config.
json    Must parse, whole or as one value a line.

A block fenced `text output` must be part of what the last block before it printed.

A block that follows a paragraph of just `[name](path):` is an excerpt: it must be in that file, and is not run.
"""

import importlib
import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from importlib.metadata import entry_points
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import click
import pytest
from markdown_it import MarkdownIt

from paintonce import BadInput
from paintonce.cli import cli
from paintonce.daemon.config import Config
from paintonce.daemon.registry import Registry
from paintonce.ipc.paths import Paths
from paintonce.plugins.painting.providers.providers import Providers
from paintonce.plugins.painting.providers.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["bash", "-e", "-c"]}
FOREIGN_TABLES = {"build-system", "project", "tool", "mcp_servers"}
FORBIDDEN_PROGRAMS = """systemctl loginctl journalctl systemd-run sudo pip pipx uv uvx npm npx git make
    curl wget claude codex gemini"""

# A block could store a key, or name a provider that needs none, so a clean environment is not enough.
OFFLINE_DAEMON = """
import os, sys

if {"daemon", "paintonce.daemon"} & set(sys.orig_argv):
    import aiohttp

    async def refuse(self, request, *args, **kwargs):
        with open(os.path.join(os.path.dirname(__file__), "refused"), "a") as refused:
            print(request.url, file=refused)
        raise RuntimeError("a docs block must not reach a vendor")

    aiohttp.BaseConnector.connect = refuse
"""

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    place: str
    language: str
    text: str
    source: Path | None


def blocks(page):
    tokens = MarkdownIt().parse(page.read_text("utf-8"))
    for index, token in enumerate(tokens):
        if token.type == "fence":
            link = index > 1 and re.fullmatch(r"\[[^\]]+\]\(([^)]+)\):", tokens[index - 2].content)
            source = page.parent / link[1] if link else None
            yield Block(f"{page.name}:{token.map[0] + 1}", token.info.strip(), token.content, source)


def keep_offline(daemon):
    guards = daemon.folder / "guards"
    guards.mkdir()
    (guards / "sitecustomize.py").write_text(OFFLINE_DAEMON)
    for name in FORBIDDEN_PROGRAMS.split():
        (guards / name).write_text(f"#!/bin/sh\necho {name} >> {shlex.quote(str(guards))}/refused\nexit 1\n")
        (guards / name).chmod(0o755)
    path = os.pathsep.join([str(guards), str(Path(sys.executable).parent), daemon.environ["PATH"]])
    daemon.environ |= {"PATH": path, "PYTHONPATH": str(guards), "LANG": "C.UTF-8"}
    daemon.out.mkdir()
    return daemon


def run(block, daemon):
    done = subprocess.run(
        [*RUNNERS[block.language], block.text],
        cwd=daemon.out,
        env=daemon.environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    refused = daemon.folder / "guards/refused"
    assert not refused.exists(), f"{block.place} must be fenced `shell`: it reached for {refused.read_text()}"
    assert done.returncode == 0, f"{block.place} exited with {done.returncode}\n{done.stdout}{done.stderr}"
    return done.stdout + done.stderr


def paintonce_commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        if "paintonce " not in line:
            continue
        lexer = shlex.shlex(re.sub(r"\s\d?>>?\s*\S+", "", line), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for _, group in groupby(lexer, lambda word: bool(re.fullmatch(r"[();<>|&]+|--", word))):
            words = list(group)
            while words and re.fullmatch(r"\w+=.*|\$|if|then|do|exec|time", words[0]):
                del words[0]
            if words and Path(words[0]).name == "paintonce":
                yield words[1:]


def parse(words, command=cli, parent=None):
    """Only click's parser runs: no callback, and no check that a file exists."""
    context = click.Context(command, parent, **command.context_settings)
    _, rest, _ = command.make_parser(context).parse_args(list(words))
    if rest and isinstance(command, click.Group):
        _, subcommand, rest = command.resolve_command(context, rest)
        parse(rest, subcommand, context)
    elif rest:  # a command that takes extra words does so only to explain the mistake
        raise click.UsageError(f"extra arguments: {rest}")


def load_config(text, paths):
    paths.config.write_text(text, "utf-8")
    config, registry = Config(paths.config, [Settings]), Registry(entry_points(group="paintonce"))
    host = SimpleNamespace(settings=config.get, registered=registry.names, load=registry.load, paths=paths)
    # A provider's transport, options and model facts are checked only when it is made.
    for name in config.get(Settings).providers.keys() - {"acme"}:  # the example plugin is not installed
        Providers(host).get(name)


def check_without_running(block, folder):
    if block.source:
        whole = block.source.read_text("utf-8")
        assert any(textwrap.indent(block.text, " " * depth) in whole for depth in (0, 2, 4, 8)), block.source
    elif block.language == "shell":
        for words in paintonce_commands(block.text):
            parse(words)
    elif block.language == "toml" and not FOREIGN_TABLES & tomllib.loads(block.text).keys():
        load_config(block.text, Paths.find(folder))
    elif block.language == "json":
        lines = block.text.splitlines()
        for value in lines if all(re.fullmatch(r"\{.*\}", line) for line in lines) else [block.text]:
            json.loads(value)
    else:
        assert block.language not in ("bash", "console", "py"), "such a block would escape these tests"


@every_page
def test_the_blocks_that_can_run_here_do(page, idle_daemon):
    printed = ""
    for block in blocks(page):
        if block.language in RUNNERS and not block.source:
            printed = run(block, idle_daemon if idle_daemon.process else keep_offline(idle_daemon).start())
        elif block.language == "text output":
            assert block.text in printed, block.place


@every_page
def test_the_other_blocks_are_valid(page, tmp_path):
    for block in blocks(page):
        try:
            check_without_running(block, tmp_path)
        except Exception as error:
            pytest.fail(f"{block.place}: {error!r}")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings], path


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("shell", "paintonce pant fox", "pant"),
        ("shell", "KEY=1 paintonce paint fox \\\n  --sed 7 > log", "--sed"),
        ("shell", "id=$(paintonce paint a fox)", "extra"),
        ("shell", "echo key | paintonce keys put fal  # it's stored", "put"),
        ("shell", "host add paintonce -- paintonce mcp --buget 5", "--buget"),
        ("toml", "[providers.fal]\nconcurency = 2", "concurency"),
        ("toml", "[providers.fal.models.mine]\nmax_cuont = 2", "max_cuont"),
        ("bash", "true", "escape"),
    ],
)
def test_a_wrong_block_is_caught(language, text, complaint, tmp_path):
    with pytest.raises((click.UsageError, BadInput, AssertionError), match=complaint):
        check_without_running(Block("", language, text, None), tmp_path)


def test_a_block_cannot_reach_a_vendor_through_a_daemon_that_it_starts(idle_daemon, task_vendor):
    model = idle_daemon.use(task_vendor)
    with pytest.raises(AssertionError, match="must be fenced `shell`"):
        script = (
            f"paintonce paint fox -m {model} --detach; until [ -s ../guards/refused ]; do sleep 0.05; done"
        )
        run(Block("", "sh", script, None), keep_offline(idle_daemon))
    assert not task_vendor.calls


@pytest.mark.parametrize("page", ["python.md", "plugins.md"])
def test_the_names_that_the_manual_calls_public_can_be_imported(page):
    table = (ROOT / "docs" / page).read_text("utf-8").partition("## Public names")[2]
    rows = [re.findall(r"`([\w.]+)`", line) for line in table.splitlines() if line.startswith("| `")]
    assert rows
    for name, *listed in rows:
        module = importlib.import_module(name)
        assert [public for public in listed if not hasattr(module, public)] == [], name
