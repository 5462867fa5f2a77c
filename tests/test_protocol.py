"""The protocol page, its schema and the daemon agree."""

import json
import re
import socket
from importlib.metadata import entry_points
from pathlib import Path

import jsonschema
import msgspec

from paintonce.daemon.host import Daemon
from paintonce.ipc import PROTOCOL, launch
from paintonce.ipc.paths import Paths
from paintonce.ipc.schema import METHODS, schema
from paintonce.ipc.wire import frame

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "protocol.md").read_text("utf-8")
SCHEMA = schema()


def type_name(part):
    if "items" in part:
        return f"{type_name(part['items'])}[]"
    return part.get("type") or part["$ref"].rpartition("/")[2]


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "protocol.schema.json").read_text("utf-8"))
    assert published == SCHEMA, "run: python -m paintonce.ipc.schema > docs/protocol.schema.json"
    jsonschema.Draft202012Validator.check_schema(published)


def test_the_methods_on_the_page_have_the_types_that_it_gives():
    listed = re.findall(r"(?m)^\| `([\w.]+)` \| `(\w+)` \| `([\w\[\]]+)` \|", PAGE)
    assert listed
    for name, params, result in listed:
        method = SCHEMA["methods"][name]
        assert (params, result) == (type_name(method["params"]), type_name(method["result"])), name
    assert f"version is {PROTOCOL}." in PAGE


async def test_the_daemon_serves_exactly_the_published_methods(tmp_path):
    built_in = [point for point in entry_points(group="paintonce") if point.module.startswith("paintonce.")]
    paths = Paths.find(tmp_path)
    daemon = Daemon(paths, built_in)
    with socket.socket(socket.AF_UNIX) as listener:
        with paths.socket_address() as address:
            listener.bind(address)
        await daemon.start(listener)
        served = {name: method for name, (method, _) in daemon._server.methods.items()}
        await daemon.close()
    # The connection itself answers these.
    assert served == {
        name: m for name, m in METHODS.items() if name not in ("hello", "call.cancel", "job.subscribe")
    }


def test_what_a_real_daemon_sends_fits_the_schema(daemon):
    def check(value, part):
        jsonschema.Draft202012Validator({"$defs": SCHEMA["$defs"], **part}).validate(value)

    def call(method, **params):
        check(params, SCHEMA["methods"][method]["params"])
        channel.sendall(frame({"id": 1, "method": method, "params": params}))
        while "event" in (reply := msgspec.msgpack.decode(incoming.read(int.from_bytes(incoming.read(4))))):
            check(reply["event"], SCHEMA["event"])
        if "error" in reply:
            check(reply["error"], SCHEMA["error"])
            return reply["error"]
        check(reply["result"], SCHEMA["methods"][method]["result"])
        return reply["result"]

    with launch.dial(daemon.paths) as channel, channel.makefile("rb") as incoming:
        call("hello", protocol=PROTOCOL)
        job = call("painting.paint", prompt="a fox", size="64x64")
        call("job.subscribe", select={"ids": [job["id"]]})
        assert call("job.get", id=job["id"])["files"]
        assert call("job.history", id=job["id"])["attempts"]
        assert call("job.get", id="none")["kind"] == "NotFound"
        table = {"columns": ["prompt"], "rows": [["a hen"]], "lines": [2]}
        call("batch.run", table=table, folder=str(daemon.folder), name="farm", templates={"size": "64x64"})
        assert call("batch.status", name="farm", timeout=None)["finished"]
        for name, method in METHODS.items():
            if method.read_only and not SCHEMA["$defs"][method.params.__name__]["properties"]:
                assert "next_step" not in call(name)
