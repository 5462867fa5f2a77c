"""The model that a provider's name stands for, where the config names none."""

from paintonce.plugins import Reader
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.sql import column
from paintonce.plugins.transport import Transport


class Defaults:
    def __init__(self) -> None:
        self._used_by_0_1: set[str] = set()

    def load(self, db: Reader) -> None:
        self._used_by_0_1 = set(column(db, "SELECT model FROM model_used_by_0_1"))

    def model(self, provider: Provider, transport: Transport) -> str:
        # With another default, a repeat of what was bought would be a new picture.
        former = transport.former_default
        return former if f"{provider.name}/{former}" in self._used_by_0_1 else transport.usual_model()
