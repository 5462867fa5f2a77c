"""The protocol as a JSON Schema. `python -m paintonce.ipc.schema > docs/protocol.schema.json` renews the copy."""

import json
from typing import Any

import msgspec

from paintonce.ipc import PROTOCOL, apps, batches, gallery, jobs, paintings, repeats, takes, upkeep
from paintonce.ipc.wire import Failure, Method

METHODS: dict[str, Method[Any, Any]] = {
    value.name: value
    for module in (upkeep, jobs, paintings, repeats, batches, gallery, takes, apps)
    for value in vars(module).values()
    if isinstance(value, Method)
}


def schema() -> dict[str, Any]:
    kinds: list[Any] = [Failure, jobs.Event]
    kinds += [kind for method in METHODS.values() for kind in (method.params, method.result)]
    schemas, definitions = msgspec.json.schema_components(kinds)
    of = dict(zip(kinds, schemas, strict=True))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"paintonce protocol {PROTOCOL}",
        "error": of[Failure],
        "event": of[jobs.Event],
        "methods": {
            name: {"params": of[method.params], "result": of[method.result], "read_only": method.read_only}
            for name, method in METHODS.items()
        },
        "$defs": dict(sorted(definitions.items())),
    }


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
