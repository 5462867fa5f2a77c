"""The painting plugin's part of config.toml."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct, ValidationError, convert, field

from paintonce.plugins import BadInput
from paintonce.plugins.transport import Money

Positive = Annotated[float, Meta(gt=0, le=1e9)]
STRAY = "holds a stray character, perhaps an invisible one that came with a paste"


class BadVariable(BadInput):
    """It names the variable. The value may be a secret, and is not repeated."""

    def __init__(self, name: str, complaint: str, code: str = "BAD_CONFIG") -> None:
        super().__init__(f"{name} {complaint}.", "Correct or unset it.", code=code)
        self.name = name


class ProviderSettings(Struct, forbid_unknown_fields=True):
    transport: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    default_model: str | None = None
    concurrency: Annotated[int, Meta(ge=1)] | None = None
    requests_per_second: Positive | None = None
    timeout: Positive = 600  # for one submit or download, and until a task counts as overdue
    free: bool | None = None
    proxy: str | None = None
    allow_private_results: bool = False
    prices: dict[str, str] = {}
    models: dict[str, dict[str, Any]] = {}
    headers: dict[str, str] = {}
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        _require_money(*self.prices.values(), *(m["price"] for m in self.models.values() if "price" in m))
        if self.base_url is not None and (complaint := url_complaint(self.base_url, takes_api_version=True)):
            raise ValueError(f"base_url {complaint}")
        # Echoing the value could put a key that was pasted here into a message.
        if self.api_key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.api_key_env):
            raise ValueError("api_key_env must be the name of a variable, not the key itself")


class Settings(Struct, dict=True):
    default_model: str | None = None
    daily_budget: list[str] | str = []
    proxy: str | None = None
    tables: dict[str, dict[str, Any]] = field(default_factory=dict, name="providers")

    def __post_init__(self) -> None:
        _require_money(*self.daily_amounts)
        # One at a time, because msgspec's messages leave out the names of tables.
        self.providers = {name: _provider(name, table) for name, table in self.tables.items()}

    @property
    def daily_amounts(self) -> list[str]:
        return [self.daily_budget] if isinstance(self.daily_budget, str) else self.daily_budget


def _provider(name: str, table: dict[str, Any]) -> ProviderSettings:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"the provider name {name!r} may hold only letters, digits, '.', '_' and '-'")
    if secrets := table.keys() & {"api_key", "key", "token"}:
        key = min(secrets)
        raise ValueError(
            f"unknown key `{key}` under [providers.{name}]; keys go in `paintonce keys set {name}`"
        )
    if "daily_budget" in table:  # as when it is added at the end of the file
        raise ValueError(
            f"`daily_budget` is under [providers.{name}]; move it to the top, above every [table]"
        )
    try:
        return convert(table, ProviderSettings)
    except ValidationError as error:
        raise ValueError(f"under [providers.{name}], {error}") from None


def has_stray(text: str) -> bool:
    """Whether it holds something invisible, or the mark that stands for bytes that were not UTF-8."""
    return not text.isprintable() or "\N{REPLACEMENT CHARACTER}" in text


def url_complaint(text: str, *, takes_api_version: bool = False) -> str | None:
    if has_stray(text):
        return STRAY
    try:
        url = urlsplit(text)
        url.port  # noqa: B018 - reading it checks it
    except ValueError:
        return "is not a valid URL"
    if url.scheme not in ("http", "https") or not url.hostname or re.search(r"\s", text):
        return "must be a URL that begins with http:// or https://"
    is_version = takes_api_version and re.fullmatch(r"api-version=[\w.-]+", url.query) and not url.fragment
    if url.username or (url.query and not is_version):
        return "must not hold a password or a query; use `headers` or a key"
    return None


def _require_money(*amounts: object) -> None:
    for amount in amounts:
        try:
            Money.parse(str(amount))
        except BadInput as error:
            raise ValueError(str(error).rstrip(".")) from None
