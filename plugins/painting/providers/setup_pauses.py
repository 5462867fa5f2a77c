"""Pauses for a key, credit or config that is wrong. A new key or config lifts them by itself."""

import shlex
from collections.abc import Iterator
from functools import partial

from paintonce.plugins import Caller, Host, Pause, Problem
from paintonce.plugins.painting.providers.accounts import Accounts, Vendor
from paintonce.plugins.painting.providers.keys import Variables, url_of
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.transport import NoCredit, VendorError

_CODES = {
    "NO_KEY",
    "KEY_UNREADABLE",
    "BAD_KEY",
    "NO_CREDIT",
    "BAD_CONFIG",
    "UNKNOWN_PROVIDER",
    "PLUGIN_BROKEN",
}


class SetupPauses:
    def __init__(self, host: Host, accounts: Accounts) -> None:
        self._host = host
        self._accounts = accounts

    async def add(self, painting: Painting, problem: Problem) -> None:
        name, credentials_id = painting.provider, painting.credentials_id
        token = f"{credentials_id}\n{self._accounts.signature(name, credentials_id)}"
        await self._host.db.write(
            partial(self._host.jobs.pause, pause=Pause(name, "", problem, token)), patient=True
        )

    def explain(self, vendor: Vendor, refusal: VendorError) -> Problem:
        name, words, keys = vendor.name, vendor.account.scrub(refusal), self._accounts.keys
        resume = f"`paintonce resume {shlex.quote(name)}`"
        if isinstance(refusal, NoCredit):
            return Problem(
                refusal.code,
                f"{name} has no credit or quota left ({words}).",
                f"Top it up, then run {resume}.",
            )
        variables = self._accounts.lent(vendor.provider, vendor.painting.credentials_id)
        key = keys.find(vendor.provider, variables)
        stored = key and key.source not in variables.keys
        remedy = f"Run `paintonce keys set {name}`." if stored else keys.advice(vendor.provider, variables)
        rejected = f"the key from {key.source}" if key else "a request with no key"
        return Problem(
            refusal.code,
            f"{name} rejected {rejected} ({words}).",
            f"{remedy} A new key lifts the pause; with the same one, run {resume}.",
        )

    def mended(self) -> list[Pause]:
        """The pauses whose cause the user has since changed."""
        signature = self._accounts.signature
        return [
            pause
            for pause, credentials_id, was in self._in_force()
            if was != signature(pause.queue, credentials_id)
        ]

    def review(self, newcomer: Caller | None) -> None:
        """A key that is missing or rejected gives way to any client's key for the same host."""
        if newcomer:
            self._borrow_keys(newcomer)
        if mended := self.mended():
            self._host.db.write(partial(self._host.jobs.resume, pauses=mended), patient=True)

    def _borrow_keys(self, newcomer: Caller) -> None:
        accounts = self._accounts
        for pause, credentials_id, _ in self._in_force():
            if pause.reason.code == "NO_CREDIT":
                continue
            for provider in accounts.providers.working([pause.queue]):
                theirs = Variables.read(provider, newcomer.environ)
                if theirs.keys and theirs.url == url_of(credentials_id):
                    accounts.lend(provider, theirs, in_place_of=credentials_id)
        for provider in accounts.providers.working(accounts.wanting_key):
            accounts.lend(provider, accounts.brought(provider, newcomer))

    def _in_force(self) -> Iterator[tuple[Pause, str, str]]:
        """Each with the credentials that met it, and their signature then."""
        for pause in self._host.jobs.pauses:
            if pause.reason.code in _CODES:
                credentials_id, _, signature = pause.token.partition("\n")
                yield pause, credentials_id, signature
