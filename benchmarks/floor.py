"""The least that keeping and delivering a picture can cost: a bare loop, with no queue and no record."""

import hashlib
import http.client
import ssl
import time
from urllib.parse import urlsplit

from benchmarks.apps.files import write_durably


def cpu_seconds(link, certificate, count, folder):
    """Receive the link's bytes into one buffer, hash them, and write and sync them twice, that many times."""
    parts, buffer = urlsplit(link), memoryview(bytearray(100_000_000))
    connection = http.client.HTTPSConnection(
        parts.netloc, context=ssl.create_default_context(cafile=certificate)
    )
    began = time.thread_time()
    for number in range(count):
        connection.request("GET", f"{parts.path}?{parts.query}")
        response = connection.getresponse()
        assert response.status == 200
        image = buffer[: response.readinto(buffer)]
        name = f"{number}-{hashlib.sha256(image).hexdigest()}"
        for copy in ("kept", "delivered"):
            write_durably(folder / f"{name}.{copy}", image)
    return time.thread_time() - began
