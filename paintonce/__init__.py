"""Buy AI images through a daemon that survives restarts and never pays twice without asking."""

from typing import TYPE_CHECKING, Any

from paintonce.client import Client
from paintonce.ipc import VERSION as __version__
from paintonce.ipc.batches import BatchStatus, Plan
from paintonce.ipc.errors import (
    BadInput,
    Conflict,
    DaemonUnavailable,
    JobFailed,
    NotFound,
    PaintonceError,
    Paused,
    Problem,
    StorageError,
    WaitTimeout,
)
from paintonce.ipc.jobs import Affected, Cost, File, History, Job, NextStep, Pause, Progress, State
from paintonce.ipc.money import Money
from paintonce.ipc.paintings import (
    Estimate,
    FoundModel,
    ModelInfo,
    Preview,
    Price,
    ProviderInfo,
    Removal,
    Resubmission,
    Spent,
)
from paintonce.ipc.takes import Redo

if TYPE_CHECKING:
    from paintonce.async_client import AsyncClient
else:

    def __getattr__(name: str) -> Any:
        # Importing asyncio would add half again to the start-up time of every command.
        if name != "AsyncClient":
            raise AttributeError(f"module 'paintonce' has no attribute {name!r}")
        from paintonce.async_client import AsyncClient

        return AsyncClient


__all__ = [
    "Affected",
    "AsyncClient",
    "BadInput",
    "BatchStatus",
    "Client",
    "Conflict",
    "Cost",
    "DaemonUnavailable",
    "Estimate",
    "File",
    "FoundModel",
    "History",
    "Job",
    "JobFailed",
    "ModelInfo",
    "Money",
    "NextStep",
    "NotFound",
    "PaintonceError",
    "Pause",
    "Paused",
    "Plan",
    "Preview",
    "Price",
    "Problem",
    "Progress",
    "ProviderInfo",
    "Redo",
    "Removal",
    "Resubmission",
    "Spent",
    "State",
    "StorageError",
    "WaitTimeout",
    "__version__",
]
