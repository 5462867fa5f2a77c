"""`daemon run`, `daemon stop` and `daemon status`."""

import os
import select
from contextlib import suppress

import click
import msgspec

from paintonce import BadInput, DaemonUnavailable
from paintonce.cli import options, output
from paintonce.ipc import launch
from paintonce.ipc.paths import Paths
from paintonce.ipc.session import Call, result
from paintonce.ipc.upkeep import STOP, Stop, Stopping
from paintonce.ipc.wire import Frames, Reply, frame


@click.group()
def daemon() -> None:
    """Run, stop or look at the daemon. Other commands start it when they need it.

    \b
    Example:
      paintonce daemon status
    """


@daemon.command()
@click.option("--detach", is_flag=True, help="Go into the background, and log to a file.")
def run(detach: bool) -> None:
    """Run the daemon in the foreground.

    \b
    Example:
      PAINTONCE_HOME=/tmp/trial paintonce daemon run
    """
    from paintonce.daemon import process

    process.run(Paths.find(), detached=detach)


@daemon.command(hidden=True)
def start() -> None:
    """There is no need to start the daemon.

    \b
    Example:
      paintonce status
    """
    raise BadInput(
        "The daemon starts with the first command that needs it.", "To start it now, run `paintonce status`."
    )


@daemon.command()
@click.option("--now", is_flag=True, help="Do not wait for requests that have left.")
def stop(now: bool) -> None:
    """Stop the daemon once the requests that have left are answered. Jobs resume at the next start.

    \b
    Example:
      paintonce daemon stop
    """
    output.say("Stopped." if stop_daemon(Paths.find(), now=now) else "The daemon is not running.")


@daemon.command()
@options.json_option
@click.pass_context
def status(context: click.Context) -> None:
    """Say whether the daemon is running (exit code 0) or not (1). It never starts one.

    \b
    Example:
      paintonce daemon status --json
    """
    client, now = options.connect(autostart=False), None
    try:
        now = client.status() if launch.is_running(client.paths) else None
    except DaemonUnavailable as error:
        if error.code != "NOT_RUNNING":
            raise
    if output.wants_json():
        details = msgspec.structs.asdict(now) if now else {}
        output.emit([{"running": bool(now), "socket": str(client.paths.socket), **details}])
    elif now:
        stage = "stopping" if now.stopping else "running"
        output.say(
            f"paintonce {now.version} is {stage} as pid {now.pid}, since {output.when(now.started_at)}."
        )
        output.say(f"Socket: {client.paths.socket}")
    else:
        output.say(f"The daemon is not running: none answers at {client.paths.socket}.")
    context.exit(int(not now))


def stop_daemon(paths: Paths, *, now: bool = False) -> bool:
    """Return when it has gone. False if there was none."""
    if not (stopping := _ask_to_stop(paths, now)):
        return False
    if busy := "\n  ".join(stopping.busy[:20]):
        jobs = output.count(len(stopping.busy), "job")
        if now:
            output.note(
                f"Cutting off {jobs}. A request that had left may be billed, and its picture lost:\n  {busy}"
            )
        else:
            output.note(
                f"Waiting for {jobs}, so that nothing paid for is lost (--now does not wait):\n  {busy}"
            )
    with suppress(ProcessLookupError):
        select.select([os.pidfd_open(stopping.pid)], [], [])
    return True


def _ask_to_stop(paths: Paths, now: bool) -> Stopping | None:
    # With no hello, so that it works on a daemon of any version.
    call, frames = Call(STOP, Stop(now=now)), Frames()
    while channel := launch.dial_running(paths):
        with suppress(ConnectionError), channel:
            channel.sendall(frame({"id": 1, "method": STOP.name, "params": call.params}))
            while data := channel.recv(1 << 16):
                for body in frames.feed(data):
                    stopping: Stopping = result(call, msgspec.msgpack.decode(body, type=Reply))
                    return stopping
    return None
