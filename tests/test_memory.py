import os
import re
from pathlib import Path

import pytest
from PIL import Image

from paintonce import BadInput
from paintonce.testing import Refuse


def peak_megabytes(daemon):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) / 1000


def test_a_photo_used_again_and_again_does_not_pile_up_in_memory(daemon, direct_vendor, tmp_path):
    Image.frombytes("RGB", (1200, 1200), os.urandom(1200 * 1200 * 3)).save(photo := tmp_path / "photo.png")
    model = daemon.use(direct_vendor)
    direct_vendor.chaos = lambda call: Refuse(direct_vendor.refusal("blocked"))
    for number in range(50):
        job = daemon.client.paint(f"edit {number}", model=model, images=[photo])
        assert daemon.client.wait(job.id, 60).error.code == "CONTENT_BLOCKED"
        direct_vendor.calls.clear()
    assert peak_megabytes(daemon) < 250


def test_large_requests_that_are_refused_do_not_pile_up_in_memory(daemon):
    rows = [{"text": f"{number} " + "x" * 100_000} for number in range(100)]
    for _ in range(30):
        with pytest.raises(BadInput, match="no column"):
            daemon.client.batch(rows, prompt="{prompt}")
    assert peak_megabytes(daemon) < 250
