"""`python -m tests.releases.make_judged` saves a data folder with takes, verdicts, an app and an economy batch.

Beside the folder go the batch that waits at the vendor, and what the daemon had spent.
"""

import msgspec

from paintonce.ipc.apps import ADD_APP, AddApp, digest
from paintonce.ipc.money import Money
from paintonce.testing import VendorBatch, until
from tests.releases.make import OUT, saving
from tests.simulators.openai_batches import OpenAIBatchSimulator

MUGS = [{"prompt": "kept"}, {"prompt": "redone"}, {"prompt": "rejected"}]
POSTERS = [{"prompt": "first poster"}, {"prompt": "second poster"}]
TOKEN = "the-token-of-webui"


class Beside(msgspec.Struct):
    at_vendor: VendorBatch
    mugs_spent: Money


def fill(client, vendor, model):
    options = {"models": [model], "out": OUT + "{prompt}.png", "budget": ["50 USD"]}
    client.batch(MUGS, name="mugs", **options)
    client.batch_status("mugs", 60)
    ids = {job.prompt: job.id for job in client.jobs(batch="mugs")}
    client.reject([ids["kept"], ids["redone"]])
    client.wait_many(client.redo("mugs").ids)
    client.keep(ids["kept"], take=1)
    client.reject(ids["rejected"])
    client.call(
        ADD_APP, AddApp(name="webui", token_sha256=digest(TOKEN), budget=["5 USD"], aliases={"x": model})
    )
    vendor.seconds = 3600
    client.batch(POSTERS, name="posters", economy=True, **options)
    until(lambda: any(call.match for call in vendor.seen("poll")))
    (at_vendor,) = vendor.batches.values()
    return Beside(at_vendor, client.batch_status("mugs").spent[0].money)


if __name__ == "__main__":
    with saving("-judged", OpenAIBatchSimulator) as (client, vendor, model, target):
        target.with_name(f"{target.name}.json").write_bytes(msgspec.json.encode(fill(client, vendor, model)))
