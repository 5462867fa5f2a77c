"""Base URLs as people write them, and ids in paths."""

import re
from urllib.parse import quote


def segment(id: str) -> str:
    """An id as one level of a path, whatever characters it holds."""
    return quote(id, safe="")


def before_v1(base_url: str) -> str:
    """For a transport whose paths bring their own `/v1`."""
    return re.sub(r"/v1(/.*)?$", "", base_url.rstrip("/"))
