"""`models`."""

from collections.abc import Sequence

import click

from paintonce import BadInput, Client, NotFound
from paintonce.cli import layout, option_types, options, output
from paintonce.ipc.paintings import ModelInfo


@click.command()
@click.argument("text", type=option_types.TEXT, required=False)
@click.option("--all", "every", is_flag=True, help="Also providers that are not set up, and retired models.")
@click.option("--ready", is_flag=True, help="Only providers that are set up.")
@click.option(
    "--supports",
    multiple=True,
    type=click.Choice(["text", "image", "mask", "seed", "negative", "economy"]),
    help="Only models that take this. Repeat it for more.",
)
@click.option("--survives-crash", is_flag=True, help="Only models whose requests survive a crash.")
@click.option(
    "--search", type=option_types.TEXT, metavar="WORDS", help="Search that provider's own catalogue."
)
@options.json_option
def models(
    text: str | None,
    every: bool,
    ready: bool,
    supports: tuple[str, ...],
    survives_crash: bool,
    search: str | None,
) -> None:
    """List the models of the providers that are set up. TEXT, or a filter, looks among all providers.

    TEXT is a provider, part of a name, or a whole name. For a model that is not listed, the vendor's schema is read.

    \b
    Examples:
      paintonce models fal
      paintonce models --supports mask --ready
      paintonce models fal --search kontext
      paintonce models replicate/black-forest-labs/flux-2-pro
    """
    if search is not None:
        if not text or supports or survives_crash:
            raise BadInput(
                "--search needs a provider, and takes no filter.",
                "Write `paintonce models fal --search WORDS`.",
            )
        return _search(options.connect(), text, search)
    named = _named(options.connect(), text or "")
    found = [
        m
        for m in named
        if set(supports) <= set(m.supports) and m.ready >= ready and m.survives_crash >= survives_crash
    ]
    if output.wants_json():
        return output.emit(found)
    if not every:
        found = [m for m in found if not m.retired] or found
    is_overview = not (text or every or supports or survives_crash)
    shown = [m for m in found if m.ready or not is_overview]
    _show(sorted(shown, key=lambda m: (not m.ready, m.name.startswith("sketch/"))))
    if is_overview and (others := dict.fromkeys(m.name.partition("/")[0] for m in found if not m.ready)):
        output.note(
            f"\nNot set up: {', '.join(others)}.\n"
            "`paintonce models PROVIDER` or --all shows their models, and `paintonce keys` says what each needs."
        )
    return None


def _named(client: Client, text: str) -> list[ModelInfo]:
    every, wanted = client.models(), text.lower()
    providers = {model.name.partition("/")[0] for model in every}
    if of_provider := [
        model for model in every if model.name.lower().partition("/")[0] == wanted.rstrip("/")
    ]:
        return of_provider
    named = [model for model in every if wanted in " ".join([model.name, *model.aliases]).lower()]
    is_listed = any(model.name == text and model.facts in ("list", "config") for model in named)
    if text.partition("/")[0] in providers and not is_listed:
        try:
            return [client.model(text)]
        except (BadInput, NotFound):
            if not named:  # otherwise it was part of a name
                raise
    if not named:
        raise NotFound.among(wanted, providers, "provider or model")
    return named


def _search(client: Client, provider: str, words: str) -> None:
    found = client.search_models(provider, words)
    if output.wants_json():
        output.emit(found)
    elif found:
        rows = ([each.name, layout.cut(" ".join(each.description.split()), 100)] for each in found)
        output.table(["model", "the vendor says"], rows)
        output.note("\n`paintonce models NAME` shows what one takes.")
    else:
        output.note(f"{provider} has no image model for those words.")


def _show(found: Sequence[ModelInfo]) -> None:
    output.table(["model", "ready", "crash", "price", "n", "takes"], map(_row, found))
    notes = ["\nPrices are per image; * varies with the request. --json gives their dates."]
    if any(m.estimated for m in found):
        notes.append("A price with ~ is an estimate, so a budget needs --price.")
    notes.append(
        "crash: safe models answer with a task that outlives a crash; with the others, a request in flight is lost."
    )
    notes += [_safe_route(m) for m in found if m.safe_routes and len(found) > 1]
    if len(found) == 1:
        notes += _details(found[0])
    output.note("\n".join(notes))


def _row(model: ModelInfo) -> list[object]:
    takes = "not known" if model.facts == "none" else f"{', '.join(model.supports)}; {model.sizes}"
    if model.retires:
        successor = f", use {model.successor}" if model.successor else ""
        notice = f"{'retired' if model.retired else 'retires'} on {model.retires}{successor}"
        takes = notice if model.retired else f"{takes}; {notice}"
    return [
        f"{model.name}{' (default)' * model.default}",
        "yes" if model.ready else "no",
        "safe" if model.survives_crash else "risk",
        "free" if model.free else f"{'~' * model.estimated}{model.price or 'unknown'}",
        "?" if model.facts == "none" else model.max_count,
        takes,
    ]


def _safe_route(model: ModelInfo) -> str:
    _, *others = dict.fromkeys(route.partition("/")[0] for route in model.safe_routes)
    also = f" (also at {', '.join(others)})" if others else ""
    return f"A safe route to {model.name}: {model.safe_routes[0]}{also}"


def _details(model: ModelInfo) -> list[str]:
    lines = ["These facts are from the vendor's schema, and your config."] * (model.facts == "vendor")
    lines += [f"-p can set: {', '.join(model.params)}."] if model.params else []
    return lines + ([f"Safe routes to it: {', '.join(model.safe_routes)}."] if model.safe_routes else [])
