"""One JSON object a line: to stderr, to the journal with its priority, or to a rotated file."""

import logging
import logging.handlers
import os
import sys
from pathlib import Path
from typing import Any

import msgspec
import structlog
from structlog.typing import FilteringBoundLogger

MAX_LOG_BYTES = 5 << 20
_SYSLOG = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"<{_SYSLOG.get(record.levelno, 6)}>{super().format(record)}"


def configure(file: Path | None) -> FilteringBoundLogger:
    handler: logging.Handler = logging.StreamHandler()
    steps: list[Any] = [structlog.processors.add_log_level, structlog.processors.format_exc_info, _render]
    if file:
        handler = logging.handlers.RotatingFileHandler(
            file, maxBytes=MAX_LOG_BYTES, backupCount=2, encoding="utf-8"
        )
    if not file and _is_journal():
        handler.setFormatter(_JournalFormatter())
    else:
        steps.insert(0, structlog.processors.TimeStamper("iso"))
    # A full disk must not turn every log line into a traceback.
    logging.raiseExceptions = False
    logging.basicConfig(handlers=[handler], level=logging.WARNING, format="%(message)s")
    logger = logging.getLogger("paintonce")
    logger.setLevel(logging.INFO)
    structlog.configure(
        processors=steps,
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda: logger,
        cache_logger_on_first_use=True,
    )
    log: FilteringBoundLogger = structlog.get_logger()
    return log


def _render(logger: object, level: str, event: dict[str, Any]) -> str:
    try:
        return msgspec.json.encode(event, enc_hook=repr).decode()
    except (UnicodeError, TypeError):
        return ascii(event)


def _is_journal() -> bool:
    stream = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
