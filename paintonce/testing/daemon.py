"""A real daemon in a folder of its own, as a child process that a test can kill."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from paintonce import Client
from paintonce.ipc import launch
from paintonce.ipc.paths import Paths
from paintonce.testing.simulator import Simulator

T = TypeVar("T")

# Nothing else is inherited: not the developer's keys, proxies or service manager.
_INHERITED = ("PATH", "LANG", "LC_ALL", "PYTHONPATH", "TMPDIR")


def until(condition: Callable[[], T | None], seconds: float = 30) -> T:
    """Wait for a condition to give something true, and give that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"the condition did not come true within {seconds:g} s")
        time.sleep(0.01)
    return value


class Daemon:
    """`config` is written at `start` and by `configure`. The client never starts a daemon by itself."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.paths = Paths.find(folder / "home")
        self.out = folder / "out"
        self.log = folder / "daemon.stderr"
        self.config: dict[str, Any] = {}
        self.environ = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self.environ |= {"HOME": str(folder), "PAINTONCE_HOME": str(self.paths.data)}
        self.client = Client(self.paths.data, name="test", autostart=False, environ={})
        self.process: subprocess.Popen[bytes] | None = None
        self.paths.data.mkdir(parents=True, exist_ok=True)

    def use(self, vendor: Simulator, name: str | None = None, **settings: Any) -> str:
        """Make the simulator a provider, and give the model to ask for. Documented rate limits are lifted."""
        name = name or vendor.transport
        provider = {
            "transport": vendor.transport,
            "base_url": vendor.base_url,
            "options": dict(vendor.options),
        }
        self.config.setdefault("providers", {})[name] = provider | {"concurrency": 100} | settings
        self.paths.keys.mkdir(exist_ok=True)
        (self.paths.keys / name).write_text(vendor.key)
        self.configure()
        return f"{name}/{vendor.model}"

    def configure(self, **settings: Any) -> None:
        self.config |= settings
        draft = self.folder / "config.draft"
        draft.write_bytes(msgspec.toml.encode(self.config))
        draft.replace(self.paths.config)

    def start(self) -> Self:
        """Return once it answers."""
        self.process = process = self._spawn()
        until(lambda: process.poll() is not None or self._answers())
        assert process.poll() is None, self.log.read_text()
        return self

    def kill(self, number: signal.Signals = signal.SIGKILL) -> None:
        if self.process:
            self.process.send_signal(number)
            self.process.wait(120)
        self.client.close()

    def restart(self, number: signal.Signals = signal.SIGKILL) -> None:
        self.kill(number)
        self.start()

    def run(
        self, *words: object, stdin: str = "", environ: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a `paintonce` command in this daemon's folder."""
        return subprocess.run(
            [sys.executable, "-P", "-m", "paintonce", *map(str, words)],
            env={**self.environ, **(environ or {})},
            cwd=self.folder,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        # A command of the test's may have started one on demand.
        if launch.is_running(self.paths):
            self.run("daemon", "stop", "--now")

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            command = [sys.executable, "-P", "-m", "paintonce", "daemon", "run"]
            return subprocess.Popen(command, env=self.environ, stdin=subprocess.DEVNULL, stderr=log)

    def _answers(self) -> bool:
        try:
            launch.dial(self.paths).close()
        except ConnectionError:
            return False
        return True
