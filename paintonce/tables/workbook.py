"""Reads a workbook in a child process, whose memory is capped.

A few kilobytes of XLSX can stand for gigabytes: one stray cell in the far corner, or one long string that
every cell shares. calamine allocates them before it can be asked the size, and aborts if it cannot.
"""

import io
import subprocess
import sys
import zipfile
from contextlib import suppress

import msgspec

from paintonce.ipc.errors import BadInput, PaintonceError, Problem
from paintonce.ipc.tables import Table
from paintonce.tables.refusals import too_large

ZIP = b"PK\x03\x04"
SIGNATURES = (ZIP, b"\xd0\xcf\x11\xe0")  # the second is old Excel's, and that of encrypted XLSX
MAX_MEMORY = 600_000_000
_MAX_XML = 200_000_000
_MAX_SECONDS = 60

Request = tuple[bytes, set[str], str | None]
Reply = tuple[Table | None, Problem | None]


def read(data: bytes, wanted: set[str], worksheet: str | None) -> Table:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > _MAX_XML:
            raise too_large(_MAX_XML, "bytes when unpacked")
    try:
        child = subprocess.run(
            # -P: a file in the user's folder must not be imported in place of a module.
            [sys.executable, "-P", "-m", "paintonce.tables.worksheets"],
            input=msgspec.msgpack.encode((data, wanted, worksheet)),
            capture_output=True,
            timeout=_MAX_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise too_large(_MAX_SECONDS, "seconds of reading") from None
    if child.returncode < 0 or b"MemoryError" in child.stderr:
        raise BadInput(
            f"The workbook is over the limit of {MAX_MEMORY:,} bytes of memory.",
            "Look for a stray cell far from the table (Ctrl+End in Excel), or save the worksheet as CSV.",
        )
    if child.returncode:
        cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise PaintonceError(f"The workbook reader failed: {cause}", "Save the worksheet as CSV.")
    table, problem = msgspec.msgpack.decode(child.stdout, type=Reply)
    if problem:
        raise BadInput(problem.message, problem.next_step)
    assert table
    return table
