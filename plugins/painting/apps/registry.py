"""Apps: each is a client name with a token, a daily cap and its own names for models."""

import re
import time
from collections.abc import Mapping

import msgspec

from paintonce.ipc.apps import OWN_CLIENTS, AddApp, App, AppRef, ChangeApp, Token
from paintonce.ipc.jobs import UNFINISHED
from paintonce.ipc.wire import Nothing
from paintonce.plugins import BadInput, Caller, NotFound, Reader, Selection, Transaction
from paintonce.plugins.painting.money import budgets, ledger
from paintonce.plugins.painting.money.budgets import Budget
from paintonce.plugins.painting.providers import model_list
from paintonce.plugins.painting.requests.models import choose_model
from paintonce.plugins.painting.services import Services
from paintonce.plugins.painting.sql import column, first, update

_LIVE = "FROM app WHERE token_sha256 IS NOT NULL"
_MOST_ALIASES = 200


async def add(services: Services, request: AddApp, caller: Caller) -> App:
    host, name = services.host, request.name
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise BadInput(
            f"{name[:80]!r} cannot be an app's name.", "Use up to 64 letters, digits, dots and dashes."
        )
    budget = Budget.parse("client", name, request.budget)
    aliases = _checked(services, {}, request.aliases, caller)
    has_jobs = await host.db.scan(lambda db: host.jobs.select(db, Selection(client=name)))

    def write(tx: Transaction) -> None:
        earlier = first(tx, "SELECT token_sha256 FROM app WHERE name = ?", (name,))
        if earlier and earlier[0] not in (None, request.token_sha256):
            step = f"Change it with `paintonce apps set {name}`. For a new token, remove it and add it again."
            raise BadInput(f"There is already an app called {name}.", step, code="NAME_TAKEN")
        has_spent = budgets.of_client(tx, name) or first(
            tx, "SELECT 1 FROM spent WHERE client = ? LIMIT 1", (name,)
        )
        if not earlier and (name in (*OWN_CLIENTS, "mcp", caller.client) or has_jobs or has_spent):
            said = f"Another client has the name {name}, and an app would share its jobs and its cap."
            raise BadInput(said, "Choose another name.", code="NAME_TAKEN")
        row = name, request.token_sha256, msgspec.json.encode(aliases).decode(), time.time()
        tx.execute("REPLACE INTO app (name, token_sha256, aliases, created_at) VALUES (?, ?, ?, ?)", row)
        budgets.save_for_client(tx, budget)
        tx.after_commit(lambda: host.reserved_clients.add(name))

    await host.db.write(write)
    return _describe(host.db, name)


async def change(services: Services, request: ChangeApp, caller: Caller) -> App:
    name = request.name

    def write(tx: Transaction) -> None:
        aliases = _checked(services, _describe(tx, name).aliases, request.aliases, caller)
        update(tx, "app", {"name": name}, aliases=msgspec.json.encode(aliases).decode())
        if request.budget is not None:
            budgets.save_for_client(tx, Budget.parse("client", name, request.budget))

    await services.host.db.write(write)
    return _describe(services.host.db, name)


async def remove(services: Services, request: AppRef, caller: Caller) -> Nothing:
    """Its token and links stop working, and nothing more is sent for it. What was paid for is still collected."""
    jobs, name = services.host.jobs, request.name

    def write(tx: Transaction) -> None:
        if not update(tx, "app", {"name": name}, token_sha256=None):
            raise _unknown(tx, name)
        tx.execute("DELETE FROM app_try WHERE app = ?", (name,))
        unfinished = jobs.rows(tx, jobs.select(tx, Selection(client=name, states=UNFINISHED)))
        jobs.cancel(tx, [number for number, job in unfinished.items() if job.is_waiting])
        # A request that the vendor turns away as busy becomes unsent again, and must then find no money.
        budgets.save_for_client(tx, Budget("client", name, {}))

    await services.host.db.write(write, use_spare=True)
    return Nothing()


async def listing(services: Services, request: Nothing, caller: Caller) -> list[App]:
    db = services.host.db
    return [_describe(db, name) for name in column(db, f"SELECT name {_LIVE} ORDER BY name")]


async def authenticate(services: Services, request: Token, caller: Caller) -> AppRef:
    return AppRef(owner(services.host.db, request.token_sha256))


async def models(services: Services, request: Token, caller: Caller) -> list[str]:
    """The app's aliases, and then the models that are set up and that it may use."""
    app = _describe(services.host.db, owner(services.host.db, request.token_sha256))
    known = await model_list.models(services, Nothing(), caller)
    usable = [
        model.name for model in known if model.ready and not model.retired and (model.free or app.budget)
    ]
    return list(dict.fromkeys([*app.aliases, *usable]))


def owner(db: Reader, token_sha256: str) -> str:
    if not (row := first(db, "SELECT name FROM app WHERE token_sha256 = ?", (token_sha256,))):
        raise bad_token()
    return str(row[0])


def bad_token() -> BadInput:
    step = "Use the token that `paintonce apps add` printed as the API key."
    return BadInput("The API key is not the token of any app.", step, code="BAD_TOKEN")


def aliases_of(db: Reader, name: str) -> dict[str, str]:
    (aliases,) = column(db, "SELECT aliases FROM app WHERE name = ?", (name,))
    return msgspec.json.decode(aliases, type=dict[str, str])


def _describe(db: Reader, name: str) -> App:
    if not (row := first(db, f"SELECT created_at {_LIVE} AND name = ?", (name,))):
        raise _unknown(db, name)
    (budget,) = budgets.of_client(db, name)
    spent = [ledger.money(budget.spent(db, currency), currency) for currency in budget.amounts]
    return App(name, [*budget.amounts.values()], spent, aliases_of(db, name), row[0])


def _unknown(db: Reader, name: str) -> NotFound:
    return NotFound.among(name, column(db, f"SELECT name {_LIVE}"), "app")


def _checked(
    services: Services, earlier: Mapping[str, str], changes: Mapping[str, str], caller: Caller
) -> dict[str, str]:
    """Each model in its one true spelling, so that a new default model changes no alias."""
    aliases = dict(earlier)
    for alias, wanted in changes.items():
        if not (re.fullmatch(r"\S{1,200}", alias) and alias.isprintable()):
            raise BadInput(f"{alias[:80]!r} cannot be an alias.", "Use up to 200 characters and no spaces.")
        if wanted:
            try:
                provider, model = choose_model(services.host, services.accounts, wanted, caller)
            except NotFound as error:
                step = error.next_step.replace("-m ", f"--alias {alias}=")
                raise NotFound(error.message, step, code=error.code) from None
            aliases[alias] = f"{provider.name}/{model.name}"
        else:
            aliases.pop(alias, None)
    if len(aliases) > _MOST_ALIASES:
        raise BadInput(f"An app may have {_MOST_ALIASES} aliases.", "Give fewer.")
    return aliases
