"""Waiting, asking and failing, on a real terminal."""

import re
import socket

import pytest

from paintonce.testing import Drop, Refuse, until
from tests.painting.conftest import Shop, only_sale
from tests.terminal import Terminal

CTRL_C, CTRL_D = "\x03", "\x04"
WAITING = ["paint", "batch", "wait", "resubmit"]


def words_for(shop, command):
    """A command that buys one picture and waits for it."""
    if command == "paint":
        return ["paint", "a fox", "-m", shop.model, "-o", shop.out]
    if command == "batch":
        (sheet := shop.folder / f"{shop.name}-rows.txt").write_text("a fox\n")
        return ["batch", sheet, "-m", shop.model, "-o", shop.out, "--yes"]
    return ["wait", shop.start().id] if command == "wait" else ["resubmit", refused(shop).id, "--yes"]


def refused(shop):
    shop.vendor.inject("submit", Refuse(shop.vendor.refusal("bad_request")))
    return shop.paint()


def lost(shop):
    """A job whose task was bought, though the reply with its id never came."""
    shop.vendor.inject("submit", Drop())
    return shop.paint()


def slow_words_for(shop, command):
    shop.vendor.seconds = 3600
    if command == "recover":
        return ["recover", lost(shop).id, "--task", only_sale(shop.vendor).id]
    return words_for(shop, command)


def await_bar(shop, terminal):
    until(lambda: shop.vendor.seen("poll") and re.search(r"[\u2800-\u28ff]", terminal.screen))


@pytest.mark.parametrize("command", ["paint", "batch", "wait"])
def test_a_command_waits_out_a_vendor_that_cannot_be_reached(direct, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        direct.configure(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        with Terminal(direct.daemon, *words_for(direct, command)) as terminal:
            terminal.expect(f"cannot reach {direct.name}")
            direct.configure(base_url=direct.vendor.base_url)
            assert terminal.wait() == 0
    assert len(direct.files) == direct.vendor.charges == 1


def test_a_note_under_the_bar_gets_a_clean_line(tasks):
    with Terminal(tasks.daemon, *slow_words_for(tasks, "paint"), columns=300) as terminal:
        await_bar(tasks, terminal)
        tasks.vendor.chaos = lambda call: Drop()
        terminal.expect("a poll failed")
        tasks.vendor.chaos = lambda call: None
        tasks.vendor.finish()
        assert terminal.wait() == 0
    assert re.search(
        r"\r +\r+\w+: a poll failed, and will be repeated: [^\r\u2800-\u28ff]+\r\n", terminal.screen
    )


def test_text_that_the_terminal_cannot_show_is_spelt_out(direct):
    job = direct.paint("雪")
    with Terminal(direct.daemon, "show", job.id, environ={"PYTHONIOENCODING": "ascii"}) as terminal:
        assert (terminal.wait(), "\\u96ea" in terminal.screen) == (0, True)


@pytest.mark.parametrize(("typed", "code"), [("y\n", 0), ("n\n", 2), ("\n", 2), (CTRL_D, 2), (CTRL_C, 130)])
@pytest.mark.parametrize("command", ["batch", "resubmit", "rm"])
def test_only_a_yes_goes_ahead(direct, command, typed, code):
    if command == "rm":
        refused(direct)
    words = ["rm", "--provider", direct.name] if command == "rm" else words_for(direct, command)[:-1]
    before = direct.client.jobs(queue=direct.name)
    with Terminal(direct.daemon, *words) as terminal:
        terminal.expect("[y/N]")
        terminal.type(typed)
        assert terminal.wait() == code
    assert ("Nothing was done." in terminal.screen.splitlines()) == bool(code), terminal.screen
    assert (direct.client.jobs(queue=direct.name) == before) == bool(code)
    assert direct.vendor.charges == (not code and command != "rm")


@pytest.mark.parametrize(("typed", "code"), [("sk-typed\n", 0), (CTRL_D, 2), (CTRL_C, 130)])
def test_a_key_is_asked_for_unseen_and_the_terminal_is_left_as_it_was(direct, typed, code):
    with Terminal(direct.daemon, "keys", "set", direct.name) as terminal:
        terminal.expect("Key:")
        terminal.type(typed)
        assert (terminal.wait(), terminal.echoes) == (code, True)
    assert "sk-typed" not in terminal.screen
    assert ("Nothing was done." if code else "Stored") in terminal.screen
    assert (direct.daemon.paths.keys / direct.name).read_text().strip() == (
        direct.vendor.key if code else "sk-typed"
    )


def test_no_key_is_asked_for_a_provider_that_does_not_exist(shared_daemon):
    with Terminal(shared_daemon, "keys", "set", "fall") as terminal:
        assert (terminal.wait(), "Key:" in terminal.screen, "'fal'" in terminal.screen) == (2, False, True)


@pytest.mark.parametrize("command", [*WAITING, "recover"])
def test_ctrl_c_detaches_and_names_a_way_back_that_works(tasks, command):
    with Terminal(tasks.daemon, *slow_words_for(tasks, command)) as terminal:
        await_bar(tasks, terminal)
        terminal.type(CTRL_C)
        assert (terminal.wait(), terminal.shows_cursor) == (130, True)
    tasks.vendor.finish()
    back = re.search(r"come back: `paintonce ([^`]+)`", terminal.screen)[1]
    assert (tasks.cli(*back.split()).returncode, len(tasks.files), tasks.vendor.charges) == (0, 1, 1)


@pytest.mark.parametrize("command", [*WAITING, "recover"])
def test_a_failure_under_the_bar_is_explained_once(tasks, command):
    tasks.vendor.failing = True
    with Terminal(tasks.daemon, *slow_words_for(tasks, command)) as terminal:
        await_bar(tasks, terminal)
        tasks.vendor.finish()
        assert (terminal.wait(), terminal.shows_cursor) == (1, True)
    (job,) = tasks.client.jobs(queue=tasks.name)
    assert job.error.code in terminal.screen
    assert terminal.screen.count("paintonce ls --batch") <= 1


@pytest.mark.parametrize("command", WAITING)
def test_a_pause_ends_the_wait_and_says_what_to_do(direct, command):
    words = words_for(direct, command) if command == "resubmit" else None
    direct.client.set_key(direct.name, "sk-wrong")
    with Terminal(direct.daemon, *(words or words_for(direct, command))) as terminal:
        assert (terminal.wait(), direct.vendor.charges) == (3, 0)
    assert f"`paintonce keys set {direct.name}`" in terminal.screen


@pytest.mark.parametrize("command", [*WAITING, "recover"])
def test_the_bar_outlives_a_daemon_that_is_killed(mortal, command):
    with Terminal(mortal.daemon, *slow_words_for(mortal, command)) as terminal:
        await_bar(mortal, terminal)
        # The waiting command starts the next daemon itself.
        mortal.daemon.kill()
        mortal.vendor.finish()
        assert terminal.wait() == 0
    assert len(mortal.files) == mortal.vendor.charges == 1


@pytest.mark.parametrize("columns", [1, 30])
@pytest.mark.parametrize("command", ["paint", "batch"])
def test_the_bar_fits_a_narrow_terminal(tasks, command, columns):
    with Terminal(tasks.daemon, *slow_words_for(tasks, command), columns=columns) as terminal:
        until(lambda: tasks.vendor.seen("poll"))
        if columns > 1:
            await_bar(tasks, terminal)
        tasks.vendor.finish()
        assert terminal.wait() == 0
    frames = [line for line in terminal.screen.splitlines() if re.match(r"[\u2800-\u28ff]", line)]
    assert all(len(frame) <= columns for frame in frames), frames
    assert str(tasks.out) in terminal.screen


def test_cancel_says_that_a_request_has_left_and_the_waiting_command_ends(tasks):
    tasks.vendor.seconds, hold = 3600, tasks.vendor.hold("submit")
    with Terminal(tasks.daemon, *words_for(tasks, "paint")) as waiting:
        assert hold.reached.wait(30)
        (job,) = tasks.client.jobs(queue=tasks.name)
        with Terminal(tasks.daemon, "cancel", job.id) as terminal:
            assert (terminal.wait(), "it ends after a step" in terminal.screen) == (0, True)
        hold.release()
        assert (waiting.wait(), f"Job {job.id} cancelled" in waiting.screen) == (1, True)


@pytest.mark.parametrize("command", ["cancel", "recover", "resubmit", "rm", "wait"])
def test_an_unknown_job_is_refused(shared_daemon, command):
    with Terminal(shared_daemon, command, "abcdef012345", columns=40) as terminal:
        assert (terminal.wait(), "not found" in " ".join(terminal.screen.split())) == (2, True)


@pytest.mark.parametrize("interrupted", [False, True])
def test_daemon_stop_waits_for_a_request_that_has_left_even_after_ctrl_c(
    daemon, direct_vendor, tmp_path, interrupted
):
    shop, hold = Shop(daemon, direct_vendor, tmp_path), direct_vendor.hold("submit")
    job = shop.start()
    assert hold.reached.wait(30)
    with Terminal(daemon, "daemon", "stop") as terminal:
        terminal.expect(job.id)
        if interrupted:
            terminal.type(CTRL_C)
            terminal.expect("The daemon goes on with")
        hold.release()
        assert (terminal.wait(), daemon.process.wait(30)) == (130 if interrupted else 0, 0)
    daemon.start()
    assert (shop.wait(job).state, direct_vendor.charges) == ("completed", 1)


def test_the_progress_line_keeps_all_its_words_at_80_columns(tasks):
    tasks.vendor.seconds = 3600
    tasks.vendor.inject("submit", Refuse(tasks.vendor.refusal("bad_request")))
    plan = tasks.batch(["a fox", "an owl"])
    with Terminal(tasks.daemon, "wait", plan.name, columns=80) as terminal:
        until(lambda: re.search(r"0 of 2 done, spent about [\d.]+ \w+, 1 failed", terminal.screen))
        terminal.type(CTRL_C)
        assert terminal.wait() == 130


@pytest.mark.parametrize("command", ["batch", "redo", "resubmit"])
def test_a_missing_key_is_named_before_any_question(direct, command):
    words = ["redo", direct.paint().id] if command == "redo" else words_for(direct, command)[:-1]
    direct.client.set_key(direct.name, None)
    with Terminal(direct.daemon, *words) as terminal:
        terminal.expect("has no key.")
        assert (terminal.wait(), "[y/N]" in terminal.screen) == (2, False)
    if command != "resubmit":
        assert direct.cli(*words, "--dry-run").returncode == 0
