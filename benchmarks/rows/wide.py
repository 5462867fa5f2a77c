"""Every command and client method, through each way in that has it, with the daemon's longest stall."""

import itertools
import os
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

from PIL import Image

from benchmarks.report import Figure
from benchmarks.rows import Row, milliseconds, prompt_file, scaled
from benchmarks.systems import running
from benchmarks.vendor import Terms, selling
from benchmarks.ways import RawSocket, mcp_tools, stall_watch

ECHO = "dummy.echo"
HELD = "held"  # a paused provider, whose paintings stay queued
_numbers = itertools.count()


def fresh():
    return f"new{next(_numbers)}"


class Case(NamedTuple):
    """`given` makes what one run acts on, untimed. It is `x` in the functions and {} in the command."""

    label: str
    python: Callable | None = None
    command: str | None = None
    tool: Callable | None = None
    given: Callable = fresh
    socket: bool = True
    exit_code: int = 0


def painting_case(label, system, model, given=list):
    def python(client, images):
        job = client.paint(fresh(), model=model, images=images, out=f"{system.out}/")
        assert client.wait(job.id, 120).check().files

    def tool(images):
        return "paint", {"prompt": fresh(), "model": model, "images": list(map(str, images))}

    options = "".join(f" --image {{0[{number}]}}" for number in range(len(given())))
    return Case(label, python, f"paint fox -m {model}{options}", tool, given)


def small_cases(system, stack, scale):
    client, model = system.client, system.model
    for _ in range(100):
        client.enqueue(ECHO, {"message": ""})

    def painted():
        return client.wait(client.paint(fresh(), model=model, out=f"{system.out}/").id, 60).check()

    def queued():
        return client.paint(fresh(), model=HELD).id

    def cancelled():
        return client.cancel(queued()).id

    def mislaid():
        os.unlink((job := painted()).files[0].path)
        return job.id

    job = painted()
    id, path = job.id, job.files[0].path
    return [
        painting_case("paint, until delivered", system, model),
        Case("paint, detached", lambda c, x: c.paint(x, model=HELD), f"paint {{}} -m {HELD} --detach"),
        Case(
            "estimate",
            lambda c, x: c.estimate(x),
            "paint {} --dry-run",
            lambda x: ("estimate", {"prompt": x}),
        ),
        Case("enqueue", lambda c, x: c.enqueue(ECHO, {"message": x})),
        Case("get", lambda c, x: c.get(id)),
        Case("show, history", lambda c, x: c.history(id), f"show {id}"),
        Case("show a file, trace", lambda c, x: c.trace(path), f"show {path}"),
        Case("wait", lambda c, x: c.wait(id), f"wait {id}", lambda x: ("wait", {"id": id})),
        Case("ls", lambda c, x: c.jobs(), "ls", lambda x: ("list", {"limit": 100})),
        Case("cancel", lambda c, x: c.cancel(x), "cancel {}", lambda x: ("cancel", {"id": x}), queued),
        Case("recover", lambda c, x: c.recover([x]).ids[0], "recover {} --detach", given=mislaid),
        Case("quote_resubmit", lambda c, x: c.quote_resubmit([x]).ids[0], given=cancelled),
        Case("resubmit", lambda c, x: c.resubmit([x]).ids[0], "resubmit {} -y --detach", given=cancelled),
        Case("rm", lambda c, x: c.remove([x]).ids[0], "rm {} -y", given=cancelled),
        Case("pause", lambda c, x: c.pause(ECHO), f"pause {ECHO}", given=lambda: client.resume(ECHO)),
        Case("resume", lambda c, x: c.resume(ECHO), f"resume {ECHO}", given=lambda: client.pause(ECHO)),
        Case("status", lambda c, x: c.status(), "status"),
        Case("models", lambda c, x: c.models(), "models", lambda x: ("models", {})),
        Case("keys, providers", lambda c, x: c.providers(), "keys"),
        Case("keys set", lambda c, x: c.set_key("fal", x), "keys set fal"),
        Case("plugins", lambda c, x: c.plugins(), "plugins"),
        Case("apps add", command="apps add {}"),
        Case("batch_names", lambda c, x: c.batch_names()),
        Case("daemon status", command="daemon status"),
        Case("completions", command="completions bash"),
    ]


def table_cases(count, model, system, stack, scale):
    """They begin by making a batch of that many rows, which the rest act on."""
    count = scaled(count, scale)
    rows = prompt_file(system.folder, count)
    name, words = rows.stem, f"batch {rows} -m {model} -o {system.out / rows.stem} -y"

    def batch(client, x, **options):
        return client.batch(rows, models=[model], out=system.out / name, **options)

    def ended():
        assert model == HELD or set(system.client.batch_status(name, 300).states) == {"completed"}

    def picture():
        ended()
        return random.choice(system.client.jobs(batch=name, limit=100)).id

    judging = [
        Case("keep", lambda c, x: c.keep(x), "keep {}", given=picture),
        Case("reject", lambda c, x: c.reject(x), "reject {}", given=picture),
        Case("redo", lambda c, x: c.redo(x).ids[0], "redo {} -y --detach", given=picture),
    ]
    cases = [
        Case("batch, planned", partial(batch, dry_run=True), f"{words} --dry-run"),
        Case("batch, admitted", batch, socket=False),
        Case("batch, run again", batch, f"{words} --detach", given=ended),
        Case("rerun", lambda c, x: c.rerun(name), f"rerun {name} -y --detach"),
        Case("status of a batch", lambda c, x: c.batch_status(name), f"status {name}"),
        Case("ls --all", lambda c, x: c.jobs(batch=name, limit=None), f"ls --all --batch {name}"),
        Case("export, batch_results", lambda c, x: c.batch_results(name), f"export {name}"),
        Case("sheet", command=f"sheet {name} -o {{}}.html"),
        *(judging if model != HELD else []),
        Case("spend", lambda c, x: c.spend(by=["day", "model"]), "spend --by day --by model"),
        Case("doctor", lambda c, x: c.doctor(), "doctor", exit_code=1),  # it reports the pause
        Case("gc", lambda c, x: c.gc(), "gc"),
        Case("backup", lambda c, x: c.backup(system.folder / x), "backup {}"),
        Case("cancel a batch", lambda c, x: c.cancel_many(batch=name), socket=False),
        Case("rm a batch", lambda c, x: c.remove(batch=name).ids[count - 1], socket=False),
    ]
    rows_are = "queued" if model == HELD else "painted"
    return [case._replace(label=f"{count:,} {rows_are} rows: {case.label}") for case in cases]


def large_cases(system, stack, scale):
    client, jobs, orphans, subscribers = system.client, *(scaled(n, scale) for n in (10_000, 1000, 200))

    def inline_model(name, image_bytes):
        vendor = stack.enter_context(selling(Terms((0, 0), image_bytes=image_bytes, inline=True))).address()
        return system.daemon.use(vendor, name, prices={vendor.model: "0.1 CNY"})

    def input_images():
        paths = [system.folder / f"{fresh()}.png" for _ in range(16)]
        for path in paths:
            Image.frombytes("RGB", (600, 600), os.urandom(600 * 600 * 3)).save(path, compress_level=0)
        return paths

    def echoes(client, count=jobs):
        return [job.id for job in client.enqueue_many(ECHO, [{"message": ""}] * count)]

    def litter():
        for _ in range(orphans):
            (system.store / f"{os.urandom(32).hex()}.png").write_bytes(b"orphan")

    def subscribed():
        client.pause(ECHO)
        ids = echoes(client, 100)
        streams = [client.subscribe(ids) for _ in range(subscribers)]
        assert not any(next(stream).finished for stream in streams)
        return streams

    def follow(client, streams):
        pool = ThreadPoolExecutor(subscribers)
        client.resume(ECHO)
        endings = pool.map(lambda stream: sum(job.finished for job in stream), streams, timeout=120)
        pool.shutdown(wait=False)
        assert set(endings) == {100}

    return [
        painting_case("paint, 8 MB inline result", system, inline_model("large", 8_000_000)),
        painting_case("paint, 16 inputs of 1 MB", system, inline_model("edits", 0), input_images),
        Case(f"enqueue_many and wait_many, {jobs:,} jobs", lambda c, x: c.wait_many(echoes(c))),
        Case(f"gc, {orphans:,} orphans", lambda c, x: c.gc(now=True), "gc --now", given=litter),
        Case(f"{subscribers} subscribers follow 100 jobs", follow, given=subscribed, socket=False),
    ]


def wide(make_cases, runs, name, scale):
    with ExitStack() as stack:
        vendor = stack.enter_context(selling(Terms((0, 0))))
        system = stack.enter_context(running(name, vendor, slots=100))
        daemon, client = system.daemon, system.client
        daemon.config["default_model"] = system.model
        daemon.use(vendor.address(), HELD)
        client.pause(HELD)
        cases = make_cases(system, stack, scale)
        raw = RawSocket(daemon.paths.data, name=client.name)
        stack.enter_context(closing(raw.channel))
        call_tool = stack.enter_context(mcp_tools(daemon, "--budget", "100000 CNY"))
        longest_stall = stack.enter_context(stall_watch(daemon.paths.data))

        def by_socket(case, x):
            raw.seconds = 0
            case.python(raw, x)
            return raw.seconds * 1000

        ways = {
            "CLI": lambda case, x: milliseconds(
                system.command, *case.command.format(x).split(), stdin="sk-x", exit_code=case.exit_code
            ),
            "Python": lambda case, x: milliseconds(case.python, client, x),
            "socket": by_socket,
            "MCP": lambda case, x: milliseconds(call_tool, *case.tool(x)),
        }
        for case in cases:
            offered = case.command, case.python, case.socket and case.python, case.tool
            stall = 0
            for way in list(itertools.compress(ways, offered)) * runs:
                x = case.given()
                longest_stall()
                yield Figure(case.label, ways[way](case, x), column=way)
                stall = max(stall, longest_stall())
            yield Figure(case.label, stall, column="longest stall")


ROWS = {
    "wide-small": Row(partial(wide, small_cases, 3)),
    "wide-large": Row(partial(wide, large_cases, 1)),
    "wide-painted": Row(partial(wide, partial(table_cases, 1000, "dashscope"), 1)),
    "wide-queued": Row(partial(wide, partial(table_cases, 100_000, HELD), 1)),
}
