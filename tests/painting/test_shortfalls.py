"""A batch says what `paint` says about pictures of the wrong size, missing ones and flagged ones."""

import csv
import io

import apsw

from paintonce.plugins.painting.migrations import MIGRATIONS
from paintonce.plugins.painting.purchases import shortfalls
from paintonce.testing import Replace, Reply
from tests.painting.conftest import inline, picture
from tests.simulators.fal import FalSimulator


def counts(status):
    return {each.kind: each.count for each in status.shortfalls}


def test_wrong_sizes_and_missing_pictures_are_in_the_summary_status_and_export(direct):
    right, wrong = picture(size=(1024, 1536), mode="1", colour=1), picture()
    replies = {"whole": inline(right, right), "short": inline(right), "small": inline(wrong, wrong)}
    direct.vendor.chaos = lambda call: Replace(replies[call.json["prompt"]])
    plan, status = direct.run_batch(list(replies), n=2, size="1024x1536")
    assert counts(status) == {"wrong_size": 2, "missing": 1}

    export = direct.cli("export", plan.name)
    for text in (direct.cli("wait", plan.name).stdout, direct.cli("status", plan.name).stdout, export.stderr):
        assert "2 x wrong size" in text and "got 64x64" in text and "1 x missing" in text
    assert {row["prompt"]: row["notes"] for row in csv.DictReader(io.StringIO(export.stdout))} == {
        "whole": "",
        "short": "The vendor made 1 of 2 images.",
        "small": "Asked for 1024x1536, and got 64x64.",
    }

    # Another batch counts its own rows, whoever paid for them.
    _, other = direct.run_batch(["whole", "short"], n=2, size="1024x1536", name=f"{plan.name}-2")
    assert counts(other) == {"missing": 1}

    # What was bought before the counts were kept is counted by a migration.
    copy, live = apsw.Connection(":memory:"), apsw.Connection(str(direct.daemon.paths.database))
    with copy.backup("main", live, "main") as backup:
        backup.step()
    live.close()
    copy.execute("DELETE FROM shortfall")
    assert shortfalls.record_all in MIGRATIONS
    shortfalls.record_all(copy)
    assert shortfalls.of_batch(copy, plan.name) == status.shortfalls


def test_flagged_pictures_are_counted(open_shop):
    with FalSimulator() as vendor:

        def flag_the_second(call):
            if call.method == "GET" and call.path.rpartition("/")[2] in vendor.sales:
                images = [{"url": link} for link in vendor.links(*vendor.sales.values())]
                return Replace(Reply({"images": images, "has_nsfw_concepts": [False, True]}))
            return None

        vendor.chaos, shop = flag_the_second, open_shop(vendor)
        _, status = shop.run_batch(["a"], n=2, models=[f"{shop.name}/flux-dev"])
    assert counts(status) == {"flagged": 1}
