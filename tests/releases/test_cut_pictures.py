"""A rerun finds the cut pictures that 0.1.0 took for whole ones."""

import hashlib
from collections import Counter

import pytest

from paintonce.plugins.painting.batches import cut_pictures
from paintonce.plugins.painting.purchases import wholeness
from tests.daemon.harness import query
from tests.painting.conftest import Shop
from tests.painting.test_wholeness import sample


def cut_short(daemon, file):
    """As 0.1.0 would have left it: half a picture in the folder, in the store and in the records."""
    whole = file.read_bytes()
    was, now = (hashlib.sha256(data).hexdigest() for data in (whole, whole[:-40]))
    for path in (file, daemon.paths.files / f"{now}.png"):
        path.write_bytes(whole[:-40])
    query(
        daemon,
        f"""UPDATE upgrade SET last_painting = (SELECT max(number) FROM painting);
        UPDATE delivery SET source = '{now}.png', sha256 = '{now}' WHERE sha256 = '{was}';
        UPDATE purchase SET details = unhex(replace(hex(details), hex('{was}'), hex('{now}')))""",
    )
    return whole


def test_a_rerun_fetches_a_cut_picture_again_or_fails_it(daemon, task_vendor, direct_vendor, tmp_path):
    for vendor, state in ((task_vendor, "completed"), (direct_vendor, "failed")):
        shop, rows = Shop(daemon, vendor, tmp_path / state), [f"{state} fox", f"{state} hen"]
        shop.run_batch(rows)
        whole = cut_short(daemon, file := shop.files[0])
        plan, status = shop.run_batch(rows)
        assert "cut picture for a whole one: 1 of these" in " ".join(plan.notes)
        assert (status.states, vendor.charges) == (Counter(["completed", state]), 2)
        assert (file.read_bytes() == whole) == (state == "completed")
        again = shop.batch(rows, dry_run=True)
        assert (again.new, again.redeliver, again.unresolved) == (0, 0, int(state == "failed"))


@pytest.mark.parametrize("form", ["png", "jpeg", "webp", "gif"])
def test_the_quick_look_agrees_with_the_full_check(form, tmp_path):
    data, path = sample(form, 0), tmp_path / "picture"
    for each in (data, data + b"\n", data[:-1], data[: len(data) // 2], data[:3], b""):
        path.write_bytes(each)
        assert cut_pictures._is_cut(path) != wholeness.is_whole(each)
