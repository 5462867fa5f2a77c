import shutil
from pathlib import Path

import msgspec
import pytest

from paintonce.ipc.apps import APP_MODELS, Token, digest
from tests.releases.make import connect
from tests.releases.make_judged import TOKEN, Beside
from tests.simulators.openai_batches import OpenAIBatchSimulator


@pytest.mark.parametrize("release", ["0.2.0"])
def test_takes_verdicts_apps_and_a_batch_at_the_vendor_outlive_an_upgrade(idle_daemon, release):
    saved = Path(__file__).with_name(f"{release}-judged")
    beside = msgspec.json.decode(saved.with_name(f"{saved.name}.json").read_bytes(), type=Beside)
    shutil.copytree(saved, idle_daemon.paths.data, dirs_exist_ok=True)
    with OpenAIBatchSimulator() as vendor:
        vendor.batches[beside.at_vendor.id] = beside.at_vendor
        vendor.finish()
        connect(idle_daemon, vendor)
        client = idle_daemon.start().client
        assert {
            cell.job.prompt: (cell.job.take, [take.verdict for take in cell.takes or [cell.job]])
            for cell in client.batch_results("mugs")[1]
        } == {"kept": (1, ["kept", None]), "redone": (2, ["rejected", None]), "rejected": (1, ["rejected"])}
        assert client.batch_status("mugs").spent[0].money == beside.mugs_spent
        assert "x" in client.call(APP_MODELS, Token(digest(TOKEN)))

        assert client.rerun("mugs").bought == 3
        for name, count in (("mugs", 3), ("posters", 2)):
            assert client.batch_status(name, 60).states == {"completed": count}
        assert (len(list(Path("out").iterdir())), vendor.seen("submit")) == (5, [])
