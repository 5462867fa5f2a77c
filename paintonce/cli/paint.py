"""`paint` and `wait`."""

import shlex
import time
from typing import Any

import click

from paintonce import Paused
from paintonce.cli import option_types, options, output, selection, waiting
from paintonce.ipc.batches import parse_value
from paintonce.ipc.session import deadline_after


class _OnePrompt(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.allow_extra_args = True  # only so as to explain them
        extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:
            quoted = shlex.quote(" ".join([ctx.params["prompt"], *extra]))
            ctx.fail(f"There are extra words. Put quotes around the prompt: paintonce paint {quoted}")
        return extra


@click.command(cls=_OnePrompt)
@click.argument("prompt")
@options.model_option(help="`paintonce models` lists them. Default: the one that is set up.")
@click.option(
    "--out",
    "-o",
    type=option_types.DESTINATION,
    default="./",
    help="A file or a folder. Default: this folder.",
)
@click.option("-n", type=option_types.COUNT, metavar="N", default=1, help="How many images.")
@click.option(
    "--seed",
    type=option_types.SEED,
    metavar="N",
    help="Makes the picture repeatable, where the model allows.",
)
@click.option(
    "--key",
    type=option_types.KEY,
    metavar="KEY",
    help="The same key gives the same job, and buys nothing more.",
)
@options.priority_option(default=0, help="Higher goes first.")
@options.picture_options
@click.pass_context
def paint(context: click.Context, /, prompt: str, params: tuple[str, ...], detach: bool, **rest: Any) -> None:
    """Make a picture, and print its path.

    \b
    Examples:
      paintonce paint "a lighthouse at dusk" -o first.png
      paintonce paint "a red fox" -m fal/flux-dev --aspect 16:9 --seed 7
      paintonce paint "make it night" -m openai --image day.png -p quality=low
    """
    client, asked_at = options.connect(), time.time()
    parsed = {name: parse_value(text) for name, text in options.named_values(params).items()}
    job = client.paint(prompt, params=parsed, refuse_if_paused=not detach, **rest)
    if job.created_at < asked_at:
        output.note(
            f"That key belongs to job {job.id}, so nothing is bought, and its pictures stay where they were sent."
        )
    if detach:
        output.result(job, job.id)
        if job.paused:
            output.note_problems([job.paused], "It is queued behind a pause. ")
        return
    (job,) = waiting.wait_for_jobs(client, [job.id])
    if (reason := job.paused) and job.created_at >= asked_at:
        # Left in the queue, it would spend later, when nobody expects it. Removing it also frees its key.
        job = client.cancel(job.id)
        if job.finished and job.billed == "no":
            client.remove([job.id])
            raise Paused(
                f"{reason.message} Nothing was charged, and no job is left.",
                reason.next_step,
                code=reason.code,
            )
    context.exit(waiting.report_jobs([job]))


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="JOB_OR_BATCH...")
@click.option(
    "--timeout", type=option_types.SECONDS, metavar="SECONDS", help="Give up waiting, with exit code 4."
)
@options.json_option
@click.pass_context
def wait(context: click.Context, targets: tuple[str, ...], timeout: float | None) -> None:
    """Wait for jobs or batches, and print their results. It outlives a daemon restart.

    \b
    Examples:
      paintonce wait 3f9a
      paintonce wait products --timeout 600
    """
    client, deadline = options.connect(), deadline_after(timeout)
    ids, batches = selection.split_targets(client, targets)
    codes = [waiting.report_jobs(waiting.wait_for_jobs(client, ids, deadline))] if ids else []
    context.exit(max(codes + [waiting.wait_for_batch(client, name, deadline) for name in batches]))
