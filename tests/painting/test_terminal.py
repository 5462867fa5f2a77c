"""Waiting, asking and failing, on a real terminal."""

import socket

import pytest

from tests.terminal import Terminal


@pytest.mark.parametrize("command", ["paint", "batch", "wait"])
def test_a_command_waits_out_a_vendor_that_cannot_be_reached(direct, command):
    (sheet := direct.folder / f"{direct.name}-rows.txt").write_text("a fox\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        direct.configure(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        words = {
            "paint": lambda: ["a fox", "-m", direct.model, "-o", direct.out],
            "batch": lambda: [sheet, "-m", direct.model, "-o", direct.out, "--yes"],
            "wait": lambda: [direct.start().id],
        }[command]()
        with Terminal(direct.daemon, command, *words) as terminal:
            terminal.expect(f"cannot reach {direct.name}")
            direct.configure(base_url=direct.vendor.base_url)
            assert terminal.wait() == 0
    assert len(direct.files) == direct.vendor.charges == 1


def test_text_that_the_terminal_cannot_show_is_spelt_out(direct):
    job = direct.paint("雪")
    with Terminal(direct.daemon, "show", job.id, environ={"PYTHONIOENCODING": "ascii"}) as terminal:
        assert (terminal.wait(), "\\u96ea" in terminal.screen) == (0, True)
