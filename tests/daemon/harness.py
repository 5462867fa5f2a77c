"""A daemon inside the test's own process, which starts in milliseconds, and helpers for either kind."""

import asyncio
import socket
import threading
from contextlib import closing
from importlib.metadata import EntryPoint

import apsw
import msgspec
import uvloop

from paintonce import Client
from paintonce.daemon.host import Daemon as Host
from paintonce.ipc import PROTOCOL, launch
from paintonce.ipc.wire import Frames, frame
from paintonce.testing import Daemon, until

PLUGINS = ("paintonce.plugins.dummy", "tests.daemon.probe")
PAINTING = ("paintonce.plugins.painting", "paintonce.contrib_transports")


class Engine:
    """The daemon's parts on a loop that runs only when it is told to."""

    def __init__(self, paths, modules):
        self.loop = uvloop.new_event_loop()
        paths.socket.unlink(missing_ok=True)
        self._listener = socket.socket(socket.AF_UNIX)
        with paths.socket_address() as address:
            self._listener.bind(address)
        paths.socket.chmod(0o600)
        points = [EntryPoint(module.rpartition(".")[2], module, "paintonce") for module in modules]

        async def start():
            self.host = Host(paths, points)
            await self.host.start(self._listener)

        try:
            self.run(start())
        except BaseException:
            self._listener.close()
            self.loop.close()
            raise

    def run(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, 60))

    def crash(self):
        """Only the commit in flight still reaches the disk."""
        self.host.db.close()
        self.run(self._unwind())
        self.loop.run_until_complete(self.loop.shutdown_default_executor())
        self.loop.close()

    async def _unwind(self):
        for connection in list(self.host._server.connections):
            connection.transport.abort()
        self.host._server._server.close()
        for run in self.host.jobs.runs.values():
            run.context.closed = True
        tasks = (
            {run.task for run in self.host.jobs.runs.values()}
            | self.host._server.tasks
            | {self.host._sweeper}
        )
        for task in tasks:
            task.cancel()
        await self.host.jobs.hooks.close()
        await asyncio.wait(tasks)
        for extension in self.host.extensions:
            await extension.close()


class Embedded(Daemon):
    """A stand-in for the process, with the same socket, client and config."""

    engine = None
    modules = PLUGINS

    def start(self):
        self.paths.data.chmod(0o700)
        started = []
        # The test's own thread may be running a loop.
        opener = threading.Thread(target=lambda: started.append(self._open()))
        opener.start()
        opener.join()
        if isinstance(started[0], Exception):
            raise started[0]
        self.engine = started[0]
        self.host = self.engine.host
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        return self

    def kill(self, number=None):
        if self.engine:
            self.engine.loop.call_soon_threadsafe(self.engine.loop.stop)
            self._thread.join()
            self.engine = None
        self.client.close()

    def stop(self):
        self.inside(self.host.jobs.stop())
        self.kill()

    def inside(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.engine.loop).result(60)

    def write(self, change):
        async def write():
            return await self.host.db.write(change)

        return self.inside(write())

    def drop_connections(self):
        async def drop():
            for connection in list(self.host._server.connections):
                connection.transport.abort()

        self.inside(drop())

    def _open(self):
        try:
            return Engine(self.paths, self.modules)
        except Exception as error:
            return error

    def _serve(self):
        self.engine.loop.run_forever()
        self.engine.crash()


class Peer:
    """A client that speaks raw frames."""

    def __init__(self, daemon, hello=True):
        self.channel = launch.dial(daemon.paths)
        self.channel.settimeout(30)
        self._messages = self._read()
        if hello:
            assert "result" in self.ask("hello", protocol=PROTOCOL)

    def send(self, method, id=1, **params):
        self.channel.sendall(frame({"id": id, "method": method, "params": params}))

    def ask(self, method, **params):
        self.send(method, **params)
        return self.receive()

    def receive(self):
        """None once the daemon has hung up."""
        return next(self._messages, None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def _read(self):
        frames = Frames()
        try:
            while data := self.channel.recv(1 << 16):
                yield from map(msgspec.msgpack.decode, frames.feed(data))
        except ConnectionResetError:
            return


def install(daemon, name, source):
    """Give a daemon process a plugin, as pip would."""
    site = daemon.folder / "site"
    (info := site / f"{name}-1.0.dist-info").mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[paintonce]\n{name} = {name}\n")
    (site / f"{name}.py").write_text(source)
    daemon.environ["PYTHONPATH"] = str(site)


def start(daemon, do="nothing", name="", type="probe", **options):
    return daemon.client.enqueue(type, {"do": do, "name": name}, **options).id


def started(daemon, do, name, type="probe", **options):
    job = start(daemon, do, name, type, **options)
    reached(daemon, f"run {name}")
    return job


def finished(daemon, do="nothing", **options):
    return daemon.client.wait(start(daemon, do, **options), 30)


def trace(daemon):
    file = daemon.paths.data / "trace"
    return file.read_text().splitlines() if file.exists() else []


def reached(daemon, line, times=1):
    until(lambda: trace(daemon).count(line) >= times)


def open_gate(daemon, name=""):
    """Without a name, every gate."""
    (daemon.paths.data / f"open-{name}").touch()


def states(daemon, *ids):
    return [daemon.client.get(id).state for id in ids]


def query(daemon, sql):
    with closing(apsw.Connection(str(daemon.paths.database))) as db:
        db.set_busy_timeout(5000)
        return db.execute(sql).fetchall()


def new_client(daemon, kind=Client, **options):
    return kind(daemon.paths.data, **{"autostart": False, "environ": {}} | options)
