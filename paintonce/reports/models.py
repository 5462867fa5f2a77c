"""The table that compares a batch's models, on the contact sheet and on the command line."""

from paintonce.ipc.batches import ModelTotals
from paintonce.reports.costs import describe_cost

HEADER = ("model", "done", "median time", "refused", "cost")


def row(totals: ModelTotals) -> tuple[str, ...]:
    answered, median = totals.completed + totals.failed, totals.median_seconds
    return (
        totals.model,
        f"{totals.completed:,} of {totals.paintings:,}",
        "unknown" if median is None else f"{median:,.1f} s",
        f"{totals.refused:,} ({totals.refused / answered:.1%})" if totals.refused else "0",
        describe_cost(totals.spent),
    )
