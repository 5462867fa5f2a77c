"""A budget: a limit for a day, for a client's day, or for the batches that share it."""

import shlex
from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

from paintonce.ipc.batches import Balance
from paintonce.plugins import BadInput, Problem, Reader, Transaction
from paintonce.plugins.painting.money import ledger
from paintonce.plugins.painting.sql import column
from paintonce.plugins.transport import Money, Quote

Kind = Literal["day", "batch", "client"]

_TODAY = "SELECT sum(reserved) FROM spent WHERE day = :day AND billed != 'no' AND currency = :currency"
_SPENT = {
    "day": _TODAY,
    "client": f"{_TODAY} AND client = :name",
    "batch": "SELECT sum(reserved) FROM budget_spent WHERE budget = :number AND currency = :currency",
}
_MEMBERS = "SELECT number, amounts FROM budget_member JOIN batch_budget ON number = budget"
# A job that several batches wait for must fit the budgets of them all. So must a take for a file that they share.
_OF_JOB = f"""{_MEMBERS} WHERE batch = ?1 UNION {_MEMBERS} WHERE NOT ended AND batch IN (
    SELECT batch FROM cell INDEXED BY cell_painting WHERE painting = ?2 AND awaited = ?3
    UNION ALL SELECT other.batch FROM cell AS own INDEXED BY cell_painting
        CROSS JOIN cell AS other INDEXED BY cell_painting USING (painting, destination)
        WHERE own.batch = ?1 AND own.painting IN (SELECT ?2 UNION
            SELECT take.painting FROM take AS named JOIN take USING (picture) WHERE named.painting = ?2))"""


class Budget(NamedTuple):
    kind: Kind
    name: str  # of the client, or of the batch for which it was looked up
    amounts: dict[str, Money]
    number: int = 0  # of a batch budget's record

    @classmethod
    def parse(cls, kind: Kind, name: str, texts: Iterable[str], number: int = 0) -> "Budget":
        amounts = [Money.parse(text) for text in texts]
        by_currency = {amount.currency: amount for amount in amounts}
        if len(by_currency) < len(amounts):
            raise BadInput("A budget names one currency twice.", "Give one amount per currency.")
        return cls(kind, name, by_currency, number)

    @classmethod
    def decode(cls, kind: Kind, name: str, amounts: str, number: int = 0) -> "Budget":
        return cls.parse(kind, name, msgspec.json.decode(amounts), number)

    def encode(self) -> str:
        return msgspec.json.encode([str(amount) for amount in self.amounts.values()]).decode()

    def spent(self, db: Reader, currency: str) -> int:
        values = {"day": ledger.today(), "name": self.name, "number": self.number, "currency": currency}
        return int(next(db.execute(_SPENT[self.kind], values))[0] or 0)

    def left(self, db: Reader, currency: str) -> int:
        return ledger.units(self.amounts.get(currency)) - self.spent(db, currency)

    def balance(self, db: Reader, currency: str, also_spent: int = 0) -> Balance:
        limit, spent = self.amounts[currency], self.spent(db, currency) + also_spent
        left = max(ledger.units(limit) - spent, 0)
        others = "SELECT batch FROM budget_member WHERE budget = ? AND batch != ? ORDER BY 1"
        shared_with = column(db, others, (self.number, self.name))
        return Balance(limit, ledger.money(spent, currency), ledger.money(left, currency), shared_with)

    @property
    def title(self) -> str:
        if self.kind == "client":
            return f"the daily budget of {self.name}"
        return "daily_budget in the config" if self.kind == "day" else "the batch's budget"

    def require_cover(self, provider: str, model: str, quote: Quote) -> None:
        """Refuse a purchase that this budget could not count."""
        if quote.free:
            return
        if not self.amounts:
            raise BadInput(
                f"{provider} costs money, and {self.name} has no budget, so it can use only free providers.",
                'The user can allow spending with --budget "5.00 USD".',
                code="NO_BUDGET",
            )
        if not quote.worst:
            raise BadInput(
                f"{provider}/{model} has no known worst-case price, so {self.title} cannot be enforced.",
                "Look up the most that one image costs at the vendor. Give it with --price 'AMOUNT CURRENCY', or under "
                f'[providers.{provider}] in the config: prices = {{ "{model}" = "AMOUNT CURRENCY" }}.',
                code="PRICE_UNKNOWN",
            )
        if (currency := quote.worst.currency) not in self.amounts:
            where = "daily_budget" if self.kind == "day" else "--budget"
            raise BadInput(
                f"{provider}/{model} is priced in {currency}, and {self.title} has no amount in {currency}.",
                f'Add one to {where}, such as "10.00 {currency}". Currencies are never converted.',
                code="BUDGET_CURRENCY",
            )

    def reached(self, db: Reader, currency: str) -> Problem:
        batch = shlex.quote(self.name)
        next_step = {
            "day": "Work goes on after midnight, or when you raise daily_budget.",
            "batch": f"Run `paintonce rerun {batch}` with a higher --budget, or with --new-budget to start it "
            f"afresh. To drop the rest: `paintonce cancel {batch}`.",
            "client": "It starts afresh at midnight. Only the user can raise it.",
        }[self.kind]
        said = f"Buying more could exceed {self.title}, {self.balance(db, currency)}."
        return Problem("BUDGET_REACHED", said, next_step)


def of_batch(db: Reader, batch: str, painting: int = 0, job: int = 0) -> list[Budget]:
    rows = db.execute(_OF_JOB, (batch, painting, job)) if batch else ()
    return [Budget.decode("batch", batch, amounts, number) for number, amounts in rows]


def of_purchase(db: Reader, job: int) -> list[Budget]:
    query = (
        "SELECT amounts, number FROM budget_charge JOIN batch_budget ON number = budget WHERE purchase = ?"
    )
    return [Budget.decode("batch", "", *row) for row in db.execute(query, (job,))]


def of_client(db: Reader, client: str) -> list[Budget]:
    saved = column(db, "SELECT amounts FROM client_budget WHERE client = ?", (client,))
    return [Budget.decode("client", client, amounts) for amounts in saved]


def save_for_client(tx: Transaction, budget: Budget) -> None:
    tx.execute("REPLACE INTO client_budget VALUES (?, ?)", (budget.name, budget.encode()))


def balances(db: Reader, budgets: Iterable[Budget]) -> list[Balance]:
    return [budget.balance(db, currency) for budget in budgets for currency in budget.amounts]


def lowest_limits(balances: Iterable[Balance]) -> list[Money]:
    limits = sorted((balance.limit for balance in balances), key=ledger.units, reverse=True)
    return list({limit.currency: limit for limit in limits}.values())
