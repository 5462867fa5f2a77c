"""Operations on paintings, their providers and what they cost."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from paintonce.ipc import paintings
from paintonce.ipc.arguments import (
    AnyPath,
    Filter,
    PictureOptions,
    absolute,
    many,
    new_key,
    select,
    with_absolute_paths,
)
from paintonce.ipc.jobs import Affected, Job
from paintonce.ipc.operations import Operation
from paintonce.ipc.paintings import (
    Estimate,
    FoundModel,
    ModelInfo,
    Preview,
    Price,
    ProviderInfo,
    Removal,
    Resubmission,
    SpendKey,
    Spent,
)
from paintonce.ipc.session import Steps, ask
from paintonce.ipc.wire import Nothing


class PaintingOperations:
    @Operation
    def paint(
        self,
        prompt: str,
        *,
        out: AnyPath | None = None,
        key: str | None = None,
        priority: int = 0,
        metadata: Mapping[str, Any] | None = None,
        refuse_if_paused: bool = False,
        daily_budget: Sequence[str] | None = None,
        replace_own_only: bool = False,
        **options: Unpack[PictureOptions],
    ) -> Steps[Job]:
        """Start a painting and return at once. Without `out`, a file or folder, it stays in the store."""
        request = paintings.Paint(
            prompt=prompt,
            out=None if out is None else absolute(out),
            key=new_key() if key is None else key,
            priority=priority,
            metadata=dict(metadata or {}),
            refuse_if_paused=refuse_if_paused,
            daily_budget=None if daily_budget is None else many(daily_budget),
            replace_own_only=replace_own_only,
            **with_absolute_paths(options),
        )
        return ask(paintings.PAINT, request)

    @Operation
    def estimate(self, prompt: str, **options: Unpack[PictureOptions]) -> Steps[Estimate]:
        """Check and price a painting without making it."""
        return ask(paintings.ESTIMATE, paintings.Painting(prompt=prompt, **with_absolute_paths(options)))

    @Operation
    def preview(
        self, prompt: str, *, out: AnyPath | None = None, **options: Unpack[PictureOptions]
    ) -> Steps[Preview]:
        """The price, and the request as `paint` would send it. It sends nothing, and needs no key."""
        place = None if out is None else absolute(out)
        return ask(
            paintings.PREVIEW, paintings.Paint(prompt=prompt, out=place, **with_absolute_paths(options))
        )

    @Operation
    def quote_remove(self, ids: Iterable[str] | None = None, **filter: Unpack[Filter]) -> Steps[Removal]:
        """How many paid pictures `remove` would lose."""
        return ask(paintings.QUOTE_REMOVE, select(ids, filter))

    @Operation
    def recover(
        self, ids: Iterable[str] | None = None, *, task_id: str | None = None, **filter: Unpack[Filter]
    ) -> Steps[Affected]:
        """Fetch and deliver what was paid for. Always free. Each painting gets a new job."""
        return ask(paintings.RECOVER, paintings.Recover(select=select(ids, filter), task_id=task_id))

    @Operation
    def quote_resubmit(
        self, ids: Iterable[str] | None = None, **filter: Unpack[Filter]
    ) -> Steps[Resubmission]:
        """What buying these again would cost. Pass its `ids` to `resubmit`."""
        return ask(paintings.QUOTE_RESUBMIT, select(ids, filter))

    @Operation
    def resubmit(
        self, ids: Iterable[str], *, batch: str | None = None, approved_price: Price | None = None
    ) -> Steps[Affected]:
        """Pay again for failed paintings. Each id buys once, however often it is passed."""
        return ask(
            paintings.RESUBMIT, paintings.Resubmit(ids=many(ids), batch=batch, approved_price=approved_price)
        )

    @Operation
    def trace(self, file: AnyPath) -> Steps[Job]:
        """The painting that a picture came from."""
        return ask(paintings.TRACE, paintings.FileRef(absolute(file)))

    @Operation
    def spend(
        self,
        *,
        by: Sequence[SpendKey] = (),
        since: str | None = None,
        provider: str | None = None,
        batch: str | None = None,
        client: str | None = None,
    ) -> Steps[list[Spent]]:
        return ask(
            paintings.SPEND,
            paintings.Spend(by=list(by), since=since, provider=provider, batch=batch, client=client),
        )

    @Operation
    def models(self) -> Steps[list[ModelInfo]]:
        return ask(paintings.MODELS, Nothing())

    @Operation
    def model(self, name: str) -> Steps[ModelInfo]:
        """One model's facts. Those of an unlisted model are read afresh from its vendor, for free."""
        return ask(paintings.MODEL, paintings.ModelRef(name))

    @Operation
    def search_models(self, provider: str, text: str) -> Steps[list[FoundModel]]:
        """Search a vendor's own catalogue, for free."""
        return ask(paintings.SEARCH_MODELS, paintings.SearchModels(provider=provider, text=text))

    @Operation
    def providers(self) -> Steps[list[ProviderInfo]]:
        return ask(paintings.PROVIDERS, Nothing())

    @Operation
    def set_key(self, provider: str, key: str | None) -> Steps[ProviderInfo]:
        """Store a provider's key or, with None, remove it."""
        return ask(paintings.SET_KEY, paintings.SetKey(provider=provider, key=key))
