"""config.toml, read again whenever it has changed."""

import os
import resource
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from paintonce.ipc.errors import BadInput, suggest

T = TypeVar("T")
Count = Annotated[int, Meta(ge=1)]
_SPARE_DESCRIPTORS = 256  # for clients, the database and the files being written


class JobSettings(Struct, forbid_unknown_fields=True):
    max_concurrency: Count = 10_000
    queues: dict[str, Count] = {}
    keep_days: Annotated[float, Meta(ge=0)] = 7

    def __post_init__(self) -> None:
        # A running job may hold a connection. With no descriptor left, not even `cancel` would get through.
        _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
        room = max(descriptors - _SPARE_DESCRIPTORS, descriptors // 4)
        self.max_concurrency = min(self.max_concurrency, room)


class FileSettings(Struct, forbid_unknown_fields=True):
    grace_hours: Annotated[float, Meta(ge=0)] = 1
    keep_free_mb: Annotated[float, Meta(ge=0)] = 200


class DaemonSettings(Struct):
    jobs: JobSettings = msgspec.field(default_factory=JobSettings)
    files: FileSettings = msgspec.field(default_factory=FileSettings)


class Config:
    def __init__(self, path: Path, kinds: Iterable[type[Struct]], *, lenient: bool = False) -> None:
        """`lenient` lets unknown top-level keys pass: they may belong to a plugin that failed to load."""
        self.path = path
        self._name = str(path)
        self.problem: BadInput | None = None
        self._kinds: list[type[Struct]] = [DaemonSettings, *kinds]
        self._lenient = lenient
        self._stamp: object = ()
        self._values: dict[type[Any], Any] = {}
        self.reload()
        if self.problem:
            raise self.problem

    def get(self, kind: type[T]) -> T:
        return cast(T, self._values[kind])

    def reload(self) -> bool:
        """Say whether the settings changed. A broken file changes nothing, and sets `problem`."""
        try:
            stat = os.stat(self._name)
            stamp: object = stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino
        except FileNotFoundError:
            stamp = None
        except OSError as error:
            stamp = error.errno  # reading it says why
        if stamp == self._stamp:
            return False
        self._stamp = stamp
        try:
            self._values = self._parse(self.path.read_text("utf-8-sig") if stamp else "")
        except UnicodeError:
            self.problem = self._broken("it is not UTF-8 text")
        except (OSError, ValueError) as error:
            self.problem = self._broken(
                str(error).replace("`$.", "`").replace("Object contains unknown field", "unknown key")
            )
        else:
            self.problem = None
        return not self.problem

    def _parse(self, text: str) -> dict[type[Any], Any]:
        document = tomllib.loads(text)
        known = [name for kind in self._kinds for name in kind.__struct_encode_fields__]
        for name in () if self._lenient else document.keys() - known:
            raise ValueError(f"unknown key `{name}`. {suggest(name, known).rstrip('.')}")
        return {
            kind: msgspec.convert(
                {k: v for k, v in document.items() if k in kind.__struct_encode_fields__}, kind
            )
            for kind in self._kinds
        }

    def _broken(self, cause: str) -> BadInput:
        return BadInput(
            f"{self.path} cannot be used: {cause}.", "Correct the file and try again.", code="BAD_CONFIG"
        )
