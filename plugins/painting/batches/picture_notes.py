"""What a plan says about changes to the pictures that go out and come back."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from paintonce.plugins.painting.batches.cells import PlannedCell
from paintonce.plugins.painting.providers.providers import Provider
from paintonce.plugins.painting.requests import destinations
from paintonce.plugins.painting.requests.images import WRITABLE
from paintonce.plugins.painting.requests.inputs import Inputs

_MOST_KINDS = 5
_CREDENTIALS = (
    "It keeps its AI label but loses any signed content credentials (C2PA), which the stored original keeps."
)


def picture_notes(
    unsent: Sequence[PlannedCell], providers: Mapping[str, Provider], inputs: Inputs, fit: str
) -> list[str]:
    return [*_going_out(unsent, providers, inputs), *_coming_back(unsent, providers, fit)]


def _going_out(
    unsent: Sequence[PlannedCell], providers: Mapping[str, Provider], inputs: Inputs
) -> Iterator[str]:
    edits = {(c.provider, c.spec.model, c.spec.images, c.spec.mask): c for c in unsent if c.spec.images}
    paths: dict[str, set[str]] = defaultdict(set)  # by what is done to them
    for cell in edits.values():
        model = providers[cell.provider].model(cell.spec.model)
        for path, change in inputs.changes(cell.spec, model):
            paths[change].add(path)
    kinds = sorted(paths, key=lambda change: -len(paths[change]))
    for change in kinds[:_MOST_KINDS]:
        count, example = len(paths[change]), min(paths[change])
        which = f"{count:,} input images, such as {example}," if count > 1 else f"The input image {example}"
        yield f"{which} will be {change}."
    if others := set().union(*(paths[change] for change in kinds[_MOST_KINDS:])):
        yield f"Other input images will be converted or shrunk too: {len(others):,}."


def _coming_back(unsent: Sequence[PlannedCell], providers: Mapping[str, Provider], fit: str) -> Iterator[str]:
    painted = [cell for cell in unsent if providers[cell.provider].transport_name != "sketch"]
    if fit and painted:
        yield f"A picture that comes in another size is fitted to {fit}. {_CREDENTIALS}"
        return
    asked = {
        (
            c.provider,
            c.spec.model,
            str(c.spec.params.get("output_format", "")),
            destinations.split(c.destination)[1],
        )
        for c in painted
    }
    endings = set()
    for name, model, chosen, ending in asked:
        comes_as = chosen or providers[name].model(model).output_format
        if ending and WRITABLE[ending[1:].lower()] != WRITABLE.get(comes_as.lower()):
            endings.add(ending.lower())
    if endings:
        yield (
            f"A picture that comes in another format is converted to {' or '.join(sorted(endings))}. "
            f"{_CREDENTIALS} To avoid that, leave the ending out of --out."
        )
