"""The stages of a purchase, and the legal moves between them."""

from enum import StrEnum
from typing import Final


class Stage(StrEnum):
    INTENDED = "intended"  # the request may have left, and no usable answer is on disk
    ACCEPTED = "accepted"  # the vendor has a task
    READY = "ready"  # the images exist, and some are not in the store yet
    STORED = "stored"
    DELIVERED = "delivered"
    FAILED = "failed"  # the vendor's verdict
    CANCELLED = "cancelled"  # the vendor confirmed that it dropped the task, free of charge
    LOST = "lost"  # there is nowhere left to look
    REMOVED = "removed"  # after `rm`, from any stage: only the charge is left


# The vendor may still have something for us.
OPEN: Final = frozenset({Stage.INTENDED, Stage.ACCEPTED, Stage.READY})

# The moves back are for `recover`, a task id that the user gave, and a file that has gone from the store.
MOVES: Final = {
    Stage.INTENDED: {Stage.ACCEPTED, Stage.READY, Stage.STORED, Stage.FAILED, Stage.LOST},
    Stage.ACCEPTED: {Stage.READY, Stage.STORED, Stage.FAILED, Stage.CANCELLED, Stage.LOST, Stage.INTENDED},
    Stage.READY: {Stage.STORED, Stage.LOST, Stage.ACCEPTED},
    Stage.STORED: {Stage.DELIVERED, Stage.READY, Stage.ACCEPTED},
    Stage.DELIVERED: {Stage.STORED, Stage.READY, Stage.ACCEPTED},
    Stage.FAILED: {Stage.INTENDED, Stage.ACCEPTED},
    Stage.LOST: {Stage.INTENDED, Stage.ACCEPTED, Stage.READY, Stage.STORED},
}
