"""Run a command on a pseudo-terminal, as a person would."""

import os
import pty
import subprocess
import sys
import termios
import threading
from contextlib import suppress

import click

from paintonce.testing import until


class Terminal:
    def __init__(self, daemon, *words, columns=200, environ=None):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        # With the terminal as its controlling one, the command gets a typed Ctrl-C as a signal.
        command = ["setsid", "--ctty", sys.executable, "-P", "-m", "paintonce", *map(str, words)]
        environ = daemon.environ | {"TERM": "xterm"} | (environ or {})
        self.process = subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=environ, cwd=daemon.folder
        )
        os.close(theirs)
        self._printed = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def screen(self):
        """All that was printed so far, without colours and cursor movements."""
        return click.unstyle(self._printed.decode(errors="replace"))

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._ours)[3] & termios.ECHO)

    @property
    def shows_cursor(self):
        return self._printed.rfind(b"\x1b[?25h") >= self._printed.rfind(b"\x1b[?25l")

    def expect(self, text):
        until(lambda: text in self.screen or not self._reader.is_alive())
        assert text in self.screen, self.screen

    def type(self, text):
        os.write(self._ours, text.encode())

    def wait(self):
        """The exit code."""
        code = self.process.wait(60)
        self._reader.join()
        assert "Traceback" not in self.screen, self.screen
        return code

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        os.close(self._ours)

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._ours, 1 << 16):
                self._printed += data
