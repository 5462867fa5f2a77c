"""Starting and stopping each system, with its server, in a temporary folder."""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from paintonce.testing import Daemon, until

ROOT = Path(__file__).parent.parent
PEER_PYTHON = ROOT / ".venv-peers/bin/python"
POLL_SECONDS = 3
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
REDIS = shutil.which("redis-server")


class System:
    """The base runs a peer's worker. `slots` is how many jobs it may have under way."""

    python = PEER_PYTHON
    missing = None if PEER_PYTHON.exists() else "the peers' environment; run `make bench`"

    def __init__(self, folder, stack, vendor, slots):
        self.folder, self.out, self._stack = folder, folder / "out", stack
        self.worker, self._servers = None, []
        self.store = folder / "store"
        self.out.mkdir()
        self.store.mkdir()
        self._log = stack.enter_context((folder / "log").open("ab"))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        settings = {"folder": str(folder), "port": self._port, "slots": slots, "poll_seconds": POLL_SECONDS}
        self._environ = {"BENCH": json.dumps(settings | (vars(vendor.address()) if vendor else {}))}
        certificate = vendor and vendor.address().certificate
        self._trust = {"SSL_CERT_FILE": certificate} if certificate else {}
        self._environ |= self._trust
        self.prepare(vendor, slots)
        stack.callback(self.kill)

    def prepare(self, vendor, slots):
        pass

    def start(self):
        self.worker = subprocess.Popen(**self._app("work"), stdout=subprocess.PIPE)
        with self.worker.stdout as pipe:
            assert select.select([pipe], [], [], 60)[0] and pipe.readline(), "the worker did not start"

    def kill(self):
        if self.worker:
            self.worker.kill()
            self.worker.wait()

    def run_no_jobs(self):
        self.kill()

    def unconfirmed(self):
        """The prompts that the system reports as perhaps paid for."""
        return set()

    def pids(self):
        return [process.pid for process in (self.worker, *self._servers)]

    def ask(self, command, *arguments):
        """Run a command of `benchmarks.apps`."""
        done = subprocess.run(**self._app(command, *arguments), stdout=subprocess.PIPE, timeout=300)
        assert done.returncode == 0, f"`{command}` failed"
        return json.loads(done.stdout)

    def _app(self, command, *arguments):
        words = [self.python, "-m", "benchmarks.apps", self.name, command, json.dumps(arguments)]
        return {"args": words, "env": self._environ, "cwd": ROOT, "stderr": self._log}

    def _serve(self, words, stop_signal, ready_text, **options):
        server = subprocess.Popen(words, stdout=self._log, stderr=self._log, env={}, **options)
        self._servers.append(server)
        self._stack.callback(server.wait, 60)
        self._stack.callback(server.send_signal, stop_signal)
        until(lambda: ready_text in (self.folder / "log").read_text().lower())


class Huey(System):
    name = "huey"


class Saq(System):
    name = "saq"
    missing = System.missing if REDIS else "Redis; run `apt-get install redis-server`"

    def prepare(self, vendor, slots):
        settings = f"--bind 127.0.0.1 --port {self._port} --appendonly yes --appendfsync always".split()
        self._serve([REDIS, *settings, "--save", ""], signal.SIGTERM, "ready to accept", cwd=self.folder)


class Dbos(System):
    name = "dbos"
    missing = System.missing if POSTGRES else "Postgres; run `apt-get install postgresql`"

    def prepare(self, vendor, slots):
        data = self.folder / "postgres"
        data.mkdir()
        options = {"cwd": data}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            self.folder.chmod(0o711)
            shutil.chown(data, "postgres")
            options |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        initdb = [POSTGRES.with_name("initdb"), "-D", data, "-U", "bench", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(initdb, check=True, stdout=self._log, stderr=self._log, env={}, **options)
        words = [POSTGRES, "-D", data, "-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        self._serve(words, signal.SIGQUIT, "ready to accept", **options)


class Paintonce(System):
    name = "paintonce"
    python = sys.executable
    missing = None

    def prepare(self, vendor, slots):
        self.daemon = self._stack.enter_context(Daemon(self.folder))
        self.daemon.environ |= self._trust
        self.daemon.log = self.folder / "log"
        self.client, self.store = self.daemon.client, self.daemon.paths.files
        if vendor:
            self.model = self.daemon.use(vendor.address(), concurrency=slots)

    def start(self):
        self.worker = self.daemon.start().process

    def kill(self):
        self.daemon.kill()

    def run_no_jobs(self):
        self.client.wait(self.client.enqueue("dummy.echo", {"message": ""}, queue="noop").id)
        self.client.pause("noop")

    def unconfirmed(self):
        return {job.prompt for job in self.client.jobs(code="SUBMIT_UNCONFIRMED", limit=None)}

    def command(self, *words, stdin="", exit_code=0):
        done = self.daemon.run(*words, stdin=stdin)
        assert done.returncode == exit_code, (
            f"`paintonce {words[0]}` failed: {done.stdout[-2000:]}{done.stderr}"
        )


SYSTEMS = {kind.name: kind for kind in (Paintonce, Huey, Dbos, Saq)}


@contextmanager
def running(name, vendor=None, slots=100):
    # Not /tmp, which is often in memory, where fsync costs nothing.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-", dir="/var/tmp")))
        try:
            system = SYSTEMS[name](folder, stack, vendor, slots)
            system.start()
            os.sync()  # the writes of the set-up and of earlier runs are not this run's to pay for
            yield system
        except Exception as error:
            error.add_note(f"The end of {name}'s log:\n{(folder / 'log').read_text()[-2000:]}")
            raise
