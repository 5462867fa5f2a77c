"""The public plugin API. Vendor transports have theirs in `paintonce.plugins.transport`."""

from paintonce.ipc import VERSION
from paintonce.ipc.errors import (
    BadInput,
    Conflict,
    NotFound,
    PaintonceError,
    Paused,
    Problem,
    StorageError,
    suggest,
)
from paintonce.ipc.jobs import Job, Options, Pause, Selection, State
from paintonce.ipc.upkeep import Check, Uncollected
from paintonce.ipc.wire import Method, Params
from paintonce.plugins.handler import (
    Capacity,
    Extension,
    Fail,
    Handler,
    JobContext,
    Methods,
    RetryPolicy,
    Snooze,
)
from paintonce.plugins.hooks import API_VERSION, RegisterHandler, RegisterTransport, hookimpl
from paintonce.plugins.host import (
    Caller,
    Database,
    Files,
    Host,
    JobGroup,
    JobRow,
    Jobs,
    Reader,
    StoredFile,
    Transaction,
    as_json,
    steps,
)
from paintonce.plugins.ids import job_id

__all__ = [
    "API_VERSION",
    "VERSION",
    "BadInput",
    "Caller",
    "Capacity",
    "Check",
    "Conflict",
    "Database",
    "Extension",
    "Fail",
    "Files",
    "Handler",
    "Host",
    "Job",
    "JobContext",
    "JobGroup",
    "JobRow",
    "Jobs",
    "Method",
    "Methods",
    "NotFound",
    "Options",
    "PaintonceError",
    "Params",
    "Pause",
    "Paused",
    "Problem",
    "Reader",
    "RegisterHandler",
    "RegisterTransport",
    "RetryPolicy",
    "Selection",
    "Snooze",
    "State",
    "StorageError",
    "StoredFile",
    "Transaction",
    "Uncollected",
    "as_json",
    "hookimpl",
    "job_id",
    "steps",
    "suggest",
]
