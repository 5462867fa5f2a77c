"""Pauses for a key, credit, route or config that is wrong. They end by themselves once it is mended."""

import asyncio
import shlex
from collections import defaultdict
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from paintonce.plugins import BadInput, Caller, Host, Pause, Problem, Reader, Transaction, job_id, steps
from paintonce.plugins.painting.providers import credentials
from paintonce.plugins.painting.providers.accounts import Accounts, Vendor
from paintonce.plugins.painting.providers.credentials import Credentials
from paintonce.plugins.painting.providers.network import Untrusted
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests.paintings import Painting
from paintonce.plugins.transport import NoCredit, VendorError

UNTRUSTED = "BAD_CERTIFICATE"
_KEY_CODES = {"NO_KEY", "BAD_KEY", "NO_CREDIT"}
_OF_ONE_COMMAND = {"NO_KEY", "NO_PROXY", UNTRUSTED}  # whichever key buys, another command's work may be fine
_CODES = {*_KEY_CODES, *_OF_ONE_COMMAND, "KEY_UNREADABLE", "BAD_CONFIG", "UNKNOWN_PROVIDER", "PLUGIN_BROKEN"}
_REVIEW_SECONDS = 1


class SetupPauses:
    def __init__(self, host: Host, accounts: Accounts) -> None:
        self._host = host
        self._accounts = accounts
        self._examples: dict[Pause, int] = {}  # a painting that each is for, which saves searching its work
        self._timer: asyncio.TimerHandle | None = None

    async def add(self, painting: Painting, problem: Problem) -> None:
        name, credentials_id, jobs = painting.provider, painting.credentials_id, self._host.jobs
        token = f"{credentials_id}\n{self._accounts.signature(name, credentials_id)}"

        def pause(tx: Transaction) -> None:
            now = Painting.load(tx, painting.number)
            if not now or now.credentials_id != credentials_id:
                return  # it was given another key while this one was being refused
            batch, tag, reason = "", "", problem
            if _is_of_one_command(credentials_id, problem.code):
                batch = jobs.rows(tx, [now.job])[now.job].batch
                reason = replace(problem, next_step=f"{problem.next_step} {_other_way(batch, now.job)}")
                if not batch:
                    jobs.set_tag(tx, now.job, tag := credentials_id)
            jobs.pause(tx, Pause(name, batch, reason, token, tag=tag))

        await self._host.db.write(pause, patient=True)
        self._review_later()

    async def join(self, painting: Painting) -> bool:
        """Outside a batch, a job waits with those that came with the same variables. Says whether it must."""
        host, tag = self._host, painting.credentials_id
        if not any(pause.tag for pause in host.jobs.paused(painting.provider, "", tag)):
            return False
        if host.jobs.rows(host.db, [painting.job])[painting.job].batch:
            return False
        await host.db.write(partial(host.jobs.set_tag, number=painting.job, tag=tag), patient=True)
        return True

    def explain(self, vendor: Vendor, refusal: VendorError | Untrusted) -> Problem:
        name, words, painting = vendor.name, vendor.account.scrub(refusal), vendor.painting
        batch = self._host.jobs.rows(self._host.db, [painting.job])[painting.job].batch
        own_pause = _is_of_one_command(
            painting.credentials_id, UNTRUSTED if isinstance(refusal, Untrusted) else refusal.code
        )
        resume = f"`paintonce resume {shlex.quote((own_pause and batch) or name)}`"
        if isinstance(refusal, Untrusted):
            return Problem(UNTRUSTED, f"Cannot reach {name}: {words}.", f"Once that is mended, run {resume}.")
        if isinstance(refusal, NoCredit):
            said = f"{name} has no credit or quota left ({words})."
            return Problem(refusal.code, said, f"Top it up, then run {resume}.")
        rejected = f"the key from {vendor.key_source}" if vendor.key_source else "a request with no key"
        return Problem(
            refusal.code,
            f"{name} rejected {rejected} ({words}).",
            f"Give it a new key with `paintonce keys set {name}`, or try the same one with {resume}.",
        )

    def mended(self) -> list[Pause]:
        """The pauses whose cause the user has since changed, or whose work has gone."""
        in_force = self._in_force()
        self._examples = {pause: self._examples.get(pause, 0) for pause in in_force}
        return [
            pause
            for pause in in_force
            if pause.token.partition("\n")[2] != self._accounts.signature(pause.queue, _credentials_id(pause))
            or not (self._has_work(pause) or self._outlives_work(pause))
        ]

    def review(self, newcomer: Caller | None) -> None:
        if newcomer:
            self._accounts.welcome(newcomer)
            self._take_certificates(newcomer)
        if mended := self.mended():
            self._host.db.write(partial(self._host.jobs.resume, pauses=mended), patient=True)
        self._review_later()

    async def give_stored_key(self, provider: Provider) -> tuple[int, int]:
        """Move the work whose own key is gone or refused. Says how many paintings moved, and how many keep theirs."""
        accounts, name = self._accounts, provider.name
        held = [
            pause for pause in self._in_force() if pause.queue == name and pause.reason.code in _KEY_CODES
        ]
        refused = {Credentials.parse(_credentials_id(pause)).key for pause in held}
        moved = kept = 0
        groups = await self._host.db.scan(partial(self._by_credentials, name))
        for credentials_id, paintings in groups.items():
            wanted = Credentials.parse(credentials_id)
            stored = wanted._replace(key="")
            if not wanted.key or not (new_key := accounts.key(provider, stored)):
                continue
            key = accounts.key(provider, wanted)
            if key and wanted.key not in refused:
                kept += len(paintings) * (key.value != new_key.value)
                continue
            for step in steps(paintings):
                await self._host.db.write(
                    partial(credentials.assign, paintings=step, credentials_id=stored.id)
                )
            moved += len(paintings)
        return moved, kept

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _take_certificates(self, newcomer: Caller) -> None:
        """Work that met an unknown authority takes those of a command that has the same key and route."""
        accounts = self._accounts
        for pause in self._in_force():
            if pause.reason.code == UNTRUSTED:
                with suppress(BadInput):
                    provider = accounts.providers.get(pause.queue)
                    was = Credentials.parse(_credentials_id(pause))
                    if any(accounts.read(provider, newcomer).authorities.values()):
                        now = Credentials.parse(accounts.authorize(provider, newcomer))
                        if now != was and (now.key, now.proxy, now.url) == (was.key, was.proxy, was.url):
                            self._host.db.write(partial(self._reassign, pause, now.id), patient=True)

    def _reassign(self, pause: Pause, credentials_id: str, tx: Transaction) -> None:
        credentials.assign(tx, self._by_credentials(pause.queue, tx)[_credentials_id(pause)], credentials_id)
        self._host.jobs.resume(tx, [pause])

    def _by_credentials(self, provider: str, db: Reader) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for painting, credentials_id in credentials.unsent(self._host, db, provider):
            groups[credentials_id].append(painting)
        return groups

    def _has_work(self, pause: Pause) -> bool:
        host, wanted = self._host, _credentials_id(pause)
        if (example := Painting.load(host.db, self._examples[pause])) and example.credentials_id == wanted:
            job = host.jobs.rows(host.db, [example.job])[example.job]
            if job.is_waiting and pause.batch in ("", job.batch):
                return True
        unsent = credentials.unsent(host, host.db, pause.queue, pause.batch)
        self._examples[pause] = next((painting for painting, its in unsent if its == wanted), 0)
        return bool(self._examples[pause])

    def _outlives_work(self, pause: Pause) -> bool:
        """What is wrong with a stored key holds for the next command too, until another account wants to pass."""
        if _is_of_one_command(_credentials_id(pause), pause.reason.code):
            return False
        stored = Credentials.parse(_credentials_id(pause))
        latest = self._accounts.latest.get(pause.queue, stored)
        waiting = any(credentials.unsent(self._host, self._host.db, pause.queue))
        return not waiting and (latest.key, latest.url) == (stored.key, stored.url)

    def _review_later(self) -> None:
        """No command need follow the `cancel` that takes a pause's last work."""
        self.close()
        if any(self._examples.get(pause, True) for pause in self._in_force()):
            self._timer = asyncio.get_running_loop().call_later(_REVIEW_SECONDS, self.review, None)

    def _in_force(self) -> list[Pause]:
        return [pause for pause in self._host.jobs.pauses if pause.reason.code in _CODES]


def _credentials_id(pause: Pause) -> str:
    """A token is the id of the credentials that met the pause, and then their signature at the time."""
    return pause.token.partition("\n")[0]


def _is_of_one_command(credentials_id: str, code: str) -> bool:
    return bool(Credentials.parse(credentials_id).key) or code in _OF_ONE_COMMAND


def _other_way(batch: str, job: int) -> str:
    if batch:
        return "Or run the batch again with another key or proxy in the environment."
    return f"Or correct the variables and ask again; if job {job_id(job)} is still queued, cancel it first."
