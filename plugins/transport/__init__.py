"""The public API for vendor transports."""

from paintonce.ipc.errors import BadInput
from paintonce.ipc.money import Money
from paintonce.plugins.transport.base import Endpoint, Transport
from paintonce.plugins.transport.models import Model, PriceRule, extend_models, read_models
from paintonce.plugins.transport.orders import InputImage, Order, Quote, Size
from paintonce.plugins.transport.replies import (
    BadKey,
    BadRequest,
    Blocked,
    Busy,
    Done,
    Expired,
    Failed,
    Lost,
    NoCredit,
    NoImage,
    Picture,
    Running,
    Task,
    TaskFailed,
    Unclear,
    VendorError,
    read_json,
)

__all__ = [
    "BadInput",
    "BadKey",
    "BadRequest",
    "Blocked",
    "Busy",
    "Done",
    "Endpoint",
    "Expired",
    "Failed",
    "InputImage",
    "Lost",
    "Model",
    "Money",
    "NoCredit",
    "NoImage",
    "Order",
    "Picture",
    "PriceRule",
    "Quote",
    "Running",
    "Size",
    "Task",
    "TaskFailed",
    "Transport",
    "Unclear",
    "VendorError",
    "extend_models",
    "read_json",
    "read_models",
]
