"""Start the tests' daemons as forks of a process that has the modules loaded.

Importing is most of a start's cost, and the suite starts hundreds of daemons. Each is still a process of its own that
runs `paintonce daemon run`. One with unusual variables gets a new interpreter, as does any that a command starts.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "paintonce.cli.daemon",
        "paintonce.daemon.process",
        "paintonce.daemon.host",
        "paintonce.daemon.folder_guard",
        "paintonce.daemon.logs",
        "paintonce.plugins.painting.handler",
        "paintonce.plugins.painting.calls",
        "paintonce.plugins.painting.economy.tracker",
        "anyio._backends._asyncio",
        "PIL.PngImagePlugin",
    ]
)
# No module reads these while it is being imported.
_USUAL = {
    "PATH",
    "LANG",
    "LC_ALL",
    "PYTHONPATH",
    "TMPDIR",
    "HOME",
    "PAINTONCE_HOME",
    "http_proxy",
    "no_proxy",
}


def can_fork(environ):
    has_hook = any(Path(folder, "sitecustomize.py").exists() for folder in _python_path(environ))
    return environ.keys() <= _USUAL and not has_hook


class ForkedDaemon:
    """It has what the tests use of `subprocess.Popen`."""

    def __init__(self, environ, log):
        self._process = _context.Process(target=_run, args=(environ, str(log)), daemon=True)
        self._process.start()
        self._reading = threading.Lock()  # the exit code can be read only once
        self.pid = self._process.pid

    def poll(self):
        with self._reading:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        with self._reading:
            self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("paintonce daemon run", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _python_path(environ):
    return [folder for folder in environ.get("PYTHONPATH", "").split(os.pathsep) if folder]


def _run(environ, log):
    from paintonce.cli import main

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), 2)
    os.environ.clear()
    os.environ.update(environ)
    sys.path[:0] = _python_path(environ)
    sys.argv = ["paintonce", "daemon", "run"]
    main()
