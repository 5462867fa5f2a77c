"""`daemon run`, `daemon stop` and `daemon status`."""

import select
import time
from contextlib import suppress
from typing import Any, TypeVar

import click
import msgspec

from paintonce import BadInput, PaintonceError
from paintonce.cli import options, output
from paintonce.ipc import last_run, launch, linux, service
from paintonce.ipc.paths import Paths
from paintonce.ipc.session import Call, Session, result
from paintonce.ipc.upkeep import STATUS, STOP, UNCOLLECTED, Stop, Stopping, Uncollected
from paintonce.ipc.wire import Frames, Method, Nothing, Reply, frame

R = TypeVar("R")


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
@click.option(
    "--now",
    is_flag=True,
    help="Do not wait for answers to requests that were sent, whose pictures may then be lost.",
)
def stop(now: bool) -> None:
    """Stop the daemon, once the requests that it has sent are answered. Jobs resume at the next start.

    \b
    Example:
      paintonce daemon stop
    """
    paths = Paths.find()
    stopped = stop_daemon(paths, now=now)
    if not stopped and service.is_installed(paths):
        # Between a crash and its restart there is no daemon to ask.
        service.try_systemctl("stop", service.SERVICE)
    output.say("Stopped." if stopped else "The daemon is not running.")
    describe_last_run(paths)


@daemon.command()
@options.json_option
@click.pass_context
def status(context: click.Context) -> None:
    """Say whether the daemon is running (exit code 0) or not (1), and what is paid for and uncollected.

    It never starts one.

    \b
    Example:
      paintonce daemon status --json
    """
    paths, uncollected = Paths.find(), None
    if now := _ask_running(paths, STATUS):
        # An older daemon has no such call, and one whose folder has changed cannot say.
        with suppress(PaintonceError):
            uncollected = _ask_running(paths, UNCOLLECTED)
    if output.wants_json():
        details: dict[str, Any] = {"uncollected": uncollected}
        if now:
            details |= msgspec.structs.asdict(now)
        elif note := last_run.read(paths):
            details = {"uncollected": note.uncollected, "stopped_at": note.at, "problem": note.problem}
        output.emit([{"running": bool(now), "socket": str(paths.socket), **details}])
    elif now:
        stage = "stopping" if now.stopping else "running"
        output.say(
            f"paintonce {now.version} is {stage} as pid {now.pid}, since {output.when(now.started_at)}."
        )
        output.say(f"Socket: {paths.socket}")
        options.mention_version(now.version)
        for each in uncollected or ():
            output.say(describe_uncollected(each))
    else:
        output.say(f"The daemon is not running: none answers at {paths.socket}.")
        describe_last_run(paths)
    context.exit(int(not now))


def describe_last_run(paths: Paths) -> None:
    note = last_run.read(paths)
    if note and note.problem:
        output.say(f"At {output.when(note.at)}: {note.problem}")
    if note and note.uncollected:
        for each in note.uncollected:
            output.say(describe_uncollected(each))
        output.say("Nothing is collected while the daemon is down. `paintonce status` starts it.")
    elif (not note or note.uncollected is None) and paths.database.exists():
        output.say(
            "It left no record of what is uncollected, so paid results may be waiting, and can expire. "
            "`paintonce status` starts it."
        )


def describe_uncollected(each: Uncollected) -> str:
    counts = [(each.paid, "paid result", ""), (each.perhaps_paid, "result", " that may be billed")]
    what = " and ".join(output.count(number, noun) + more for number, noun, more in counts if number)
    if each.expires_at is None:
        expiry = "How long results last there is not known"
    elif (seconds := each.expires_at - time.time()) > 0:
        expiry = f"The first may expire in {output.duration(seconds)}, at {output.when(each.expires_at)}"
    else:
        expiry = f"The first may have expired at {output.when(each.expires_at)}"
    return f"Uncollected at {each.queue}: {what}. {expiry}."


def _ask_running(paths: Paths, method: Method[Nothing, R]) -> R | None:
    """None if there is no daemon, also if it ends meanwhile. A `Client` would wait for the next one."""
    call = Call(method, Nothing())
    while channel := launch.dial_running(paths):
        session = Session("cli", {})
        with suppress(ConnectionError), channel:
            channel.sendall(session.request(call)[1])
            while data := channel.recv(1 << 16):
                for reply in session.receive(data):
                    answer: R = result(call, reply)
                    return answer
    return None


def stop_daemon(paths: Paths, *, now: bool = False) -> bool:
    """Return when it has gone. False if there was none."""
    if not (stopping := _ask_to_stop(paths, now)):
        return False
    if busy := "\n  ".join(stopping.busy[:20]):
        jobs = output.count(len(stopping.busy), "job")
        if now:
            output.note(
                f"Cutting off {jobs}. A request that was already sent may be billed, and its picture lost:\n  {busy}"
            )
        else:
            output.note(
                f"Waiting for {jobs}, so that nothing paid for is lost (--now does not wait):\n  {busy}"
            )
    for pid in filter(None, (stopping.pid, stopping.supervisor_pid)):
        with suppress(ProcessLookupError):
            select.select([linux.pidfd_open(pid)], [], [])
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
