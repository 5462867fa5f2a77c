"""The commands, as a person or a script meets them."""

import csv
import io
import os
import re
import shutil
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import click
import pytest
from PIL import Image

from paintonce.cli import cli, output
from paintonce.ipc.money import Money
from paintonce.ipc.paintings import Price
from paintonce.testing import Drop, Refuse, until
from tests.daemon import probe
from tests.daemon.harness import finished, install, start
from tests.painting.conftest import objects, only_sale
from tests.simulators.openai import error
from tests.terminal import Terminal

PAINTONCE = [sys.executable, "-m", "paintonce"]


def on_a_terminal(shop, *words, typed="", columns=200):
    with Terminal(shop.daemon, *words, columns=columns) as terminal:
        terminal.type(typed)
        return terminal.wait(), terminal.screen


def test_a_first_picture_needs_no_config_key_or_daemon(idle_daemon):
    assert idle_daemon.run("daemon", "status").returncode == 1
    results = [idle_daemon.run("paint", "A lighthouse, at dusk!") for _ in range(2)]
    paths = sorted(idle_daemon.folder.glob("a-lighthouse-at-dusk-*.png"))
    assert sorted(result.stdout.strip() for result in results) == [str(path) for path in paths]
    assert [Image.open(path).size for path in paths] == [(1024, 768)] * 2
    assert "no AI model" in results[0].stderr


def test_json_has_every_promised_key_and_a_picture_leads_back_to_its_job(direct):
    (job,) = objects(direct.cli("paint", "a fox", "-m", direct.model, "-o", direct.out / "a.png", "--json"))
    assert (job["state"], job["prompt"], job["billed"], job["error"]) == ("completed", "a fox", "yes", None)
    moved = shutil.move(job["files"][0]["path"], direct.folder / "moved.png")
    shown = direct.cli("show", moved).stdout
    assert job["id"] in shown
    assert "0.00595 USD" in shown
    assert objects(direct.cli("show", job["id"][:5], "--json"))[0]["id"] == job["id"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["paint", "a fox", "-m", "fal"], "FAL_KEY"),
        (["paint", "a fox", "-m", "sketch", "-p", "steps"], "NAME=VALUE"),
        (["paint", os.fsdecode(b"caf\xe9"), "-m", "sketch"], "UTF-8"),
        (["wait", "abcdef012345"], "not found"),
        (["cancel"], "No jobs were named"),
        (["batch", "missing.csv"], "missing.csv"),
        (["statsu"], "status"),
        (["paint", "a fox", "-m", ""], "--model"),
        (["paint", "a fox", "--key", ""], "--key"),
        (["paint", "a fox", "-o", "-"], "stdout"),
        (["paint", "a", "red", "fox"], "paint 'a red fox'"),
        (["paint", "a fox", "--seed", "9" * 30], "--seed"),
        (["wait", "abcd", "--timeout", "nan"], "--timeout"),
        (["cancel", "--batch", "", "--state", "pending"], "--batch"),
        (["export", "cats", "-o", "cats.xlsx"], "cats.csv"),
        (["ls", "--provider", "fall"], "Did you mean 'fal'"),
        (["spend", "--batch", "cts"], "no batch called"),
    ],
)
def test_bad_input_exits_with_2_and_no_traceback(shared_daemon, words, said):
    result = shared_daemon.run(*words)
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (2, "", False)
    assert said in result.stderr


def test_a_foreground_paint_that_meets_a_pause_leaves_no_job_behind(direct):
    paint = "paint", "a fox", "-m", direct.model, "-o", direct.out, "--key", direct.name
    direct.cli("keys", "set", direct.name, stdin="sk-a-wrong-key\n")
    result = direct.cli(*paint)
    assert (result.returncode, direct.client.jobs(queue=direct.name)) == (3, [])
    assert f"paintonce keys set {direct.name}" in result.stderr
    direct.cli("keys", "set", direct.name, stdin=direct.vendor.key)
    assert (direct.cli(*paint).returncode, direct.vendor.charges) == (0, 1)


def test_ctrl_c_detaches_and_a_timeout_exits_with_4(tasks):
    tasks.vendor.seconds = 3600
    command = [*PAINTONCE, "paint", "a fox", "-m", tasks.model, "-o", tasks.out]
    process = subprocess.Popen(command, env=tasks.daemon.environ, stderr=subprocess.PIPE, text=True)
    until(lambda: tasks.vendor.seen("poll"))
    (job,) = tasks.client.jobs(queue=tasks.name)
    assert tasks.cli("wait", job.id, "--timeout", "0").returncode == 4
    process.send_signal(signal.SIGINT)
    assert f"paintonce wait {job.id}" in process.communicate(timeout=30)[1]
    tasks.vendor.finish()
    assert (tasks.cli("wait", job.id).stdout, tasks.vendor.charges) == (f"{tasks.files[0]}\n", 1)


def test_resubmit_states_the_cost_and_needs_a_yes(direct):
    direct.configure(prices={direct.vendor.model: "0.30 USD"})
    direct.vendor.inject("submit", Drop())
    job = direct.paint()
    refused = direct.cli("resubmit", job.id, stdin="y\n")
    assert (refused.returncode, "0.30 USD" in refused.stderr, direct.vendor.charges) == (2, True, 1)
    assert [direct.cli("resubmit", job.id, "--yes").returncode for _ in range(2)] == [0, 0]
    assert direct.vendor.charges == 2
    assert "about 0.30 USD + perhaps 0.30 USD" in direct.cli("spend", "--provider", direct.name).stdout


def test_a_usage_error_is_json_when_json_was_asked_for(shared_daemon):
    result = shared_daemon.run("paint", "a fox", "-n", "abc", "--json")
    assert (result.returncode, objects(result)[0]["error"]["code"]) == (2, "BAD_INPUT")


def test_a_misspelt_code_is_refused_and_wait_follows_the_job_that_took_over(direct):
    direct.vendor.inject("submit", Drop())
    job = direct.paint()
    resubmit = "resubmit", "--provider", direct.name, "--yes", "--code"
    typo = direct.cli(*resubmit, "SUBMIT_UNCONFIRMD")
    assert (typo.returncode, "Did you mean 'SUBMIT_UNCONFIRMED'" in typo.stderr) == (2, True)
    assert [direct.cli(*resubmit, "SUBMIT_UNCONFIRMED").returncode for _ in range(2)] == [0, 0]
    waited = direct.cli("wait", job.id)
    assert (waited.returncode, waited.stdout) == (0, f"{direct.files[0]}\n")


def test_show_and_status_point_to_each_other(direct):
    name = direct.client.batch(
        [{"prompt": "a fox"}], models=[direct.model], name=direct.name + "b", out=direct.out
    ).name
    (job,) = direct.client.jobs(batch=name)
    assert f"paintonce status {name}" in direct.cli("show", name).stderr
    assert f"paintonce show {job.id}" in direct.cli("status", job.id).stderr


@pytest.mark.parametrize("columns", [60, 80])
def test_a_narrow_terminal_loses_nothing_that_matters(direct, columns):
    direct.paint("a fox " * 30)
    for words, wanted in (
        (["keys"], "`paintonce keys set fal`"),
        (["models", "openai"], "mask"),
        (["models", "openai/gpt-image-2"], "multiples of 16"),
        (["spend", "--provider", direct.name], "USD"),
        (["ls", "--provider", direct.name], "a fox a fox"),
        (["status"], "completed"),
    ):
        screen = on_a_terminal(direct, *words, columns=columns)[1]
        assert wanted in screen
        # A link, as in another test's pause, is not broken.
        assert [line for line in screen.splitlines() if len(line) > columns and " " in line.strip()] == []


def test_control_characters_never_reach_the_terminal(direct):
    nasty = "\x1b]0;title\x07\x9b2J\u202e"
    direct.vendor.inject("submit", Refuse(error(400, "odd", nasty)))
    job = direct.paint(f"a fox {nasty}")
    for words in (
        ["ls", "--provider", direct.name],
        ["show", job.id],
        ["wait", job.id],
        ["show", job.id, "--json"],
    ):
        result = direct.cli(*words)
        printed = result.stdout + result.stderr
        assert "title" in printed
        assert not set(printed) & set("\x1b\x07\x9b\u202e")


def test_a_batch_asks_on_a_terminal_and_needs_yes_without_one(direct):
    (sheet := direct.folder / f"{direct.name}.csv").write_bytes(
        "Prompt;n\r\nCafé au lait, très chaud;1\r\n".encode("cp1252")
    )
    batch = "batch", sheet, "-m", direct.model, "--out", direct.out
    assert "--encoding" in direct.cli(*batch, "--dry-run").stdout
    assert direct.cli(*batch, stdin="y\n").returncode == 2
    assert on_a_terminal(direct, *batch, typed="n\n")[0] == 2
    assert direct.vendor.charges == 0
    code, screen = on_a_terminal(direct, *batch, typed="y\n")
    assert (code, "1 of 1 done" in screen, direct.prompts) == (0, True, ["Café au lait, très chaud"])
    assert (direct.cli(*batch).returncode, direct.vendor.charges) == (0, 1)


def test_a_budget_stop_exits_with_3_and_export_runs_no_formula(direct):
    direct.configure(prices={direct.vendor.model: "1 USD"})
    rows = 'prompt,state\n=1+1,"@SUM(A1)"\n007,-5\n'
    result = direct.cli(
        "batch",
        "-",
        "-m",
        direct.model,
        "--name",
        direct.name + "b",
        "--out",
        direct.out,
        "--budget",
        "1 USD",
        "--yes",
        stdin=rows,
    )
    assert (result.returncode, "higher --budget" in result.stdout, direct.prompts) == (3, True, ["=1+1"])
    first, second = csv.DictReader(io.StringIO(direct.cli("export", direct.name + "b").stdout))
    assert (first["prompt"], first["state"], first["file"], first["cost"]) == (
        "'=1+1",
        "'@SUM(A1)",
        str(direct.files[0]),
        "1",
    )
    assert (second["prompt"], second["state"], second["paintonce_state"], second["billed"]) == (
        "007",
        "-5",
        "pending",
        "no",
    )
    assert objects(direct.cli("export", direct.name + "b", "--json"))[0]["prompt"] == "=1+1"


def test_models_are_listed_for_vendors_that_are_not_set_up(shared_daemon):
    found = objects(shared_daemon.run("models", "openai", "--supports", "mask", "--json"))
    assert found
    assert {(model["name"].split("/")[0], model["ready"], model["survives_crash"]) for model in found} == {
        ("openai", False, False)
    }


def commands(command=cli):
    yield command
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name))


def test_every_help_has_an_example():
    assert [command.name for command in commands() if "Example" not in command.help] == []


def test_help_explains_every_option_and_cuts_no_summary(shared_daemon):
    options = [param for command in commands() for param in command.params if isinstance(param, click.Option)]
    assert [option.name for option in options if not option.help] == []
    assert "..." not in shared_daemon.run("--help").stdout.partition("Commands:")[2]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completions_are_valid_in_their_shell(shared_daemon, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    script = shared_daemon.run("completions", shell).stdout
    assert "_PAINTONCE_COMPLETE" in script
    assert subprocess.run([shell, "-n"], input=script, text=True).returncode == 0


def test_a_client_command_loads_nothing_heavy(shared_daemon):
    imported = shared_daemon.run("status", environ={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.rpartition("|")[2].strip() for line in imported.splitlines()}
    assert "click" in names
    assert not names & {"httpx", "aiohttp", "apsw", "structlog", "tqdm", "asyncio", "PIL"}


def test_status_mentions_pictures_that_are_still_looked_for_and_not_searches_that_failed(idle_daemon):
    install(idle_daemon, "probe", Path(probe.__file__).read_text())
    daemon = idle_daemon.start()
    finished(daemon, "fail", queue="painting.collect")
    assert not re.search("still looking|why jobs failed", daemon.run("status").stdout)
    for _ in range(2):
        start(daemon, queue="painting.collect", start_at=9e9)
    assert "still looking for 2 pictures" in daemon.run("status").stdout


def test_a_free_recover_names_no_cost_and_says_a_shared_reason_once(tasks):
    tasks.vendor.inject("submit", Drop(), *[Refuse(tasks.vendor.refusal("bad_request"))] * 2)
    lost, first, second = (tasks.paint(prompt) for prompt in "abc")
    said = tasks.cli("recover", lost.id, "--task", only_sale(tasks.vendor).id).stderr
    assert said.endswith("Recovered 1 picture, for free.\n")
    assert "cost" not in said
    said = tasks.cli("recover", first.id, second.id).stderr
    assert (said.count("was not charged"), first.id in said, second.id in said) == (1, True, True)
    assert first.error.code in tasks.cli("ls", "--provider", tasks.name, "--state", "failed").stdout


def test_a_limited_run_says_what_it_covered_and_its_examples_have_endings(direct):
    (sheet := direct.folder / f"{direct.name}.txt").write_text("a fox\nan owl\na hare\n")
    batch = "batch", sheet, "-m", direct.model, "--out", direct.out, "--yes"
    assert re.search(r"an-owl-\w+\.(png|\*)$", direct.cli(*batch).stderr, re.MULTILINE)
    limited = direct.cli(*batch, "--limit", "1")
    assert "This run covered 1 of the batch's 3 pictures." in limited.stdout
    assert f"`paintonce rerun {direct.name}`" in limited.stderr


@pytest.mark.parametrize(
    ("exact", "shown"),
    [("1.4236775", "1.43"), ("0.42157", "0.422"), ("0.00595", "0.00595"), ("120", "120.00")],
)
def test_a_quoted_price_is_rounded_up(exact, shown):
    amounts = [Money.parse(f"{exact} USD")]
    assert output.price(Price(1, amounts, amounts)) == f"{shown} USD"
    a_little_less = [Money(amounts[0].amount - Decimal("1e-9"), "USD")]
    assert output.price(Price(1, a_little_less, amounts)) == f"{shown} USD"
