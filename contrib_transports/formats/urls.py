"""Base URLs as people write them."""

import re


def before_v1(base_url: str) -> str:
    """For a transport whose paths bring their own `/v1`."""
    return re.sub(r"/v1(/.*)?$", "", base_url.rstrip("/"))
