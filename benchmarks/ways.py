"""The raw socket and MCP as the benchmarks drive them, and a watch on the daemon's stalls."""

import json
import multiprocessing
import subprocess
import sys
import time
from contextlib import contextmanager

from paintonce import Client
from paintonce.ipc import launch
from paintonce.ipc.session import Session, result


class RawSocket(Client):
    """Makes the client's calls, but counts only the time from a request's first byte to its reply's last."""

    def _prepare(self):
        self.channel, self._session = launch.dial(self.paths), Session(self.name, {})
        self.channel.settimeout(300)
        self.seconds = 0

    def _run(self, steps):
        answer = None
        try:
            while True:
                call = steps.send(answer)
                request, replies = self._session.request(call)[1], []
                began = time.perf_counter()
                self.channel.sendall(request)
                while not replies:
                    data = self.channel.recv(1 << 20)
                    assert data, "the daemon hung up"
                    replies = list(self._session.receive(data))
                self.seconds += time.perf_counter() - began
                answer = result(call, replies[0])
        except StopIteration as done:
            return done.value


@contextmanager
def mcp_tools(daemon, *options):
    """A function that calls a tool of a running `paintonce mcp`."""
    words = [sys.executable, "-P", "-m", "paintonce", "mcp", "--name", daemon.client.name, *options]
    words += ["--folder", str(daemon.folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, env=daemon.environ, cwd=daemon.folder, text=True, **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def ask(method, **params):
            send(id=time.monotonic_ns() // 1000, method=method, params=params)
            while "id" not in (reply := json.loads(server.stdout.readline())):
                pass
            assert "result" in reply and not reply["result"].get("isError"), reply

        client = {"name": "bench", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        yield lambda name, arguments: ask("tools/call", name=name, arguments=arguments)


@contextmanager
def stall_watch(home):
    """A function that gives the slowest ping, in ms, since it was last called.

    The pings come from another process, so that the benchmark's own work is not taken for a stall.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    pinger = context.Process(target=_ping, args=(home, theirs))
    pinger.start()
    theirs.close()

    def longest():
        ours.send(None)
        return ours.recv()

    try:
        yield longest
    finally:
        pinger.kill()
        pinger.join()


def _ping(home, pipe):
    client, longest = Client(home, autostart=False, environ={}), 0
    while True:
        began = time.perf_counter()
        client.plugins()
        longest = max(longest, time.perf_counter() - began)
        if pipe.poll(0.005):
            pipe.recv()
            pipe.send(longest * 1000)
            longest = 0
