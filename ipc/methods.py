"""What both clients share: their operations, their settings and the way to the daemon."""

import os
import socket
from collections.abc import Callable, Mapping

from paintonce.ipc import launch
from paintonce.ipc.operations.batches import BatchOperations
from paintonce.ipc.operations.daemon import DaemonOperations
from paintonce.ipc.operations.jobs import JobOperations
from paintonce.ipc.operations.paintings import PaintingOperations
from paintonce.ipc.operations.takes import TakeOperations
from paintonce.ipc.paths import Paths
from paintonce.ipc.session import Outage


class ClientMethods(JobOperations, PaintingOperations, BatchOperations, TakeOperations, DaemonOperations):
    _prepare: Callable[[], None]

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        name: str = "app",
        autostart: bool = True,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        """`home` stands in for PAINTONCE_HOME. `name` is recorded with this client's jobs and charges.

        `environ` is where the daemon may look for this client's keys and proxies; by default, the process's.
        """
        self.paths = Paths.find(home)
        self.name = name
        self.autostart = autostart
        self._environ = os.environ if environ is None else environ
        self._connected_before = False
        self._prepare()

    def _dial(self, outage: Outage) -> socket.socket:
        """It can block for as long as the daemon takes to start."""
        try:
            channel = launch.dial_ready(self.paths)
        except ConnectionError:
            if not self.autostart and not self._connected_before:
                raise launch.not_running(self.paths) from None
            if not self.autostart or not outage.may_start:
                raise
            channel = launch.start_and_dial(self.paths)
        self._connected_before = True
        return channel
