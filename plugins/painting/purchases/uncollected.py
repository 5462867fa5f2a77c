"""What has been paid for and is still with the vendor, and when it may expire."""

from collections.abc import Iterator
from contextlib import suppress

from paintonce.plugins import BadInput, Reader, Uncollected, as_json
from paintonce.plugins.painting.providers.providers import Providers
from paintonce.plugins.painting.purchases.stages import OPEN
from paintonce.plugins.painting.sql import AMONG

_OWED = f"""SELECT provider, transport, sum(billed = 'yes'), sum(billed = 'maybe'), min(sent_at),
        min(expires_at - (due_at - sent_at))
    FROM purchase JOIN submission ON submission.number = purchase.submission
    WHERE stage {AMONG} AND billed != 'no' GROUP BY provider, transport, upload IS NULL"""


def uncollected(providers: Providers, db: Reader) -> Iterator[Uncollected]:
    for provider, transport, paid, perhaps_paid, first_sent_at, expiry in list(
        db.execute(_OWED, (as_json(OPEN),))
    ):
        lifetime = None
        with suppress(BadInput):
            lifetime = providers.transport(transport).result_lifetime
        # Most vendors count from when the result was ready. We know only that this was after the sending.
        yield Uncollected(
            provider, paid, perhaps_paid, expiry or (first_sent_at + lifetime if lifetime else None)
        )
