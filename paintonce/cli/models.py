"""`models`."""

from collections.abc import Sequence

import click

from paintonce import BadInput, Client, NotFound
from paintonce.cli import layout, option_types, options, output
from paintonce.ipc.errors import suggest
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
@click.option(
    "--survives-crash", is_flag=True, help="Only models at which a crash cannot lose a paid picture."
)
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
    """List the models that you can use, with their prices.

    TEXT is a provider, part of a model's name, or a whole name, which shows that model in detail.
    With TEXT or a filter, providers that are not set up are included.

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
    if not shown:
        output.note("No model matches all of that.")
    elif len(shown) == 1 and not is_overview:
        _describe(shown[0])
    else:
        _list(sorted(shown, key=lambda m: (not m.ready, m.name.startswith("sketch/"))))
    if local := dict.fromkeys(_provider(m) for m in found if m.free and not m.ready):
        output.note(f"\nFor a server of your own, with no key: {', '.join(local)}.")
    if others := dict.fromkeys(_provider(m) for m in found if not (m.free or m.ready)):
        more = " `paintonce models PROVIDER` shows their models." * is_overview
        output.note(f"\nNot set up: {', '.join(others)}.\n`paintonce keys` says what each needs.{more}")
    return None


def _provider(model: ModelInfo) -> str:
    return model.name.partition("/")[0]


def _named(client: Client, text: str) -> list[ModelInfo]:
    every, wanted = client.models(), text.lower()
    providers = set(map(_provider, every))
    if of_provider := [model for model in every if _provider(model).lower() == wanted.rstrip("/")]:
        return of_provider
    named = [model for model in every if wanted in " ".join([model.name, *model.aliases]).lower()]
    if listed := [model for model in named if model.name == text and model.facts in ("list", "config")]:
        return listed
    if text.partition("/")[0] in providers:
        try:
            return [client.model(text)]
        except (BadInput, NotFound):
            if not named:  # otherwise it was part of a name
                raise
    if not named:
        raise NotFound(
            f"There is no provider or model called {wanted[:200]!r}.",
            f"{suggest(wanted, providers, 'Providers')} Part of a model's name works too, such as flux.",
        )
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


def _list(found: Sequence[ModelInfo]) -> None:
    """One line a model. The rest is in `_describe`."""
    has_choice = {_provider(m) for m in found if not m.default}
    rows = [
        [m.name + " (default)" * (m.default and _provider(m) in has_choice), _price(m), _takes(m)]
        for m in found
    ]
    output.table(["model", "per image", "accepts"], rows)
    notes = _price_notes(found) + [f"{m.name} {_retirement(m)}." for m in found if m.retires]
    if risky := dict.fromkeys(_provider(m) for m in found if not (m.survives_crash or m.free)):
        notes.append(
            f"A crash can lose a paid request to some or all of the models at {', '.join(risky)}. "
            "--survives-crash leaves those out."
        )
    output.note("\n".join(["", *notes, "`paintonce models NAME` shows a model's sizes and limits."]))


def _describe(model: ModelInfo) -> None:
    is_known = model.facts != "none"
    dated = f", as of {model.price_date}" if model.price_date else ""
    facts = {
        "model": model.name,
        "aliases": ", ".join(f"{_provider(model)}/{alias}" for alias in model.aliases),
        "price": _price(model) + f" an image{dated}" * bool(model.price and not model.free),
        "takes": _takes(model),
        "sizes": model.sizes * is_known,
        "-n": f"at most {model.max_count}" * is_known,
        "-p": ", ".join(model.params or ()),
        "crash": _crash(model),
        "note": model.retires and f"It {_retirement(model)}.",
    }
    for name, text in facts.items():
        if text:
            output.say(f"{name:<9}{text}", indent=9)
    from_schema = ["These facts are from the vendor's schema, and your config."] * (model.facts == "vendor")
    if notes := _price_notes([model]) + from_schema:
        output.note("\n".join(["", *notes]))


def _price(model: ModelInfo) -> str:
    return "free" if model.free else f"{'~' * model.estimated}{model.price or 'unknown'}"


def _price_notes(found: Sequence[ModelInfo]) -> list[str]:
    meanings = {
        "*": "* The price varies with the request, such as its size or quality.",
        "~": "~ The price is an estimate, so a budget needs --price.",
    }
    return [meaning for mark, meaning in meanings.items() if any(mark in _price(m) for m in found)]


def _takes(model: ModelInfo) -> str:
    return "not known" if model.facts == "none" else ", ".join(model.supports)


def _retirement(model: ModelInfo) -> str:
    successor = f"; use {model.successor}" if model.successor else ""
    return f"{'was retired' if model.retired else 'retires'} on {model.retires}{successor}"


def _crash(model: ModelInfo) -> str:
    if model.free:
        return "safe: a request that is lost is sent again, for free"
    if model.survives_crash:
        return "safe: if the daemon dies, the vendor keeps the picture for it to collect"
    routes = f" The same model is safe as: {', '.join(model.safe_routes)}." if model.safe_routes else ""
    return f"risk: if the daemon dies before the answer, the picture is lost and may be billed.{routes}"
