"""`paint` and `wait`."""

import codecs
import json
import shlex
import sys
import time
from typing import Any

import click

from paintonce import BadInput, Client, Paused
from paintonce.cli import option_types, options, output, selection, waiting
from paintonce.ipc.batches import parse_value
from paintonce.ipc.session import deadline_after

_MAX_STDIN_BYTES = 1_000_000  # more than the longest prompt takes in any encoding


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
@options.model_option(help="`paintonce models` lists them. Default: that of the one vendor that is set up.")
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
    help="A name of your own for this request, not an API key. Repeating it gives the same job, and buys nothing more.",
)
@options.priority_option(default=0, help="Higher goes first. Default: 0.")
@click.option("--dry-run", is_flag=True, help="Show the price and the request, and send nothing.")
@options.price_option
@options.picture_options
@click.pass_context
def paint(
    context: click.Context, /, prompt: str, params: tuple[str, ...], detach: bool, dry_run: bool, **rest: Any
) -> None:
    """Make a picture, and print its path. With - for the prompt, it is read from stdin.

    \b
    Examples:
      paintonce paint "a lighthouse at dusk" -o first.png
      paintonce paint "a red fox" -m fal/flux-dev --aspect 16:9 --seed 7
      paintonce paint "make it night" -m openai --image day.png -p quality=low
      paintonce paint - -m fal --dry-run < prompt.txt
    """
    parsed = {name: parse_value(text) for name, text in options.named_values(params).items()}
    if prompt == "-":
        prompt = _read_prompt()
    client, asked_at = options.connect(), time.time()
    if dry_run:
        _show_request(client, prompt, params=parsed, **rest)
        return
    job = client.paint(prompt, params=parsed, refuse_if_paused=not detach, **rest)
    if job.created_at < asked_at:
        output.note(
            f"That key belongs to job {job.id}, so nothing is bought, and its pictures stay where they were sent."
        )
    else:
        for note in job.notes:
            output.note(note)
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
    code = waiting.report_jobs([job])
    if job.queue == "sketch" and not rest["model"]:
        output.note("For a real picture, give it a vendor's key: `paintonce keys` says how.")
    context.exit(code)


def _read_prompt() -> str:
    if sys.stdin and sys.stdin.isatty():
        output.note("Type the prompt, and end it with Ctrl-D on a line of its own.")
    with options.asking():
        try:
            data = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1) if sys.stdin else b""
        except KeyboardInterrupt:
            raise click.Abort from None
    if len(data) > _MAX_STDIN_BYTES:
        raise BadInput(f"The prompt on stdin is over the limit of {_MAX_STDIN_BYTES:,} bytes.", "Shorten it.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        prompt = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        prompt = None
    if prompt is None or "\0" in prompt:
        raise BadInput(
            "The prompt on stdin is not UTF-8 text.", "Save it as UTF-8. Give a picture with --image."
        )
    if not prompt.strip():
        raise BadInput("The prompt on stdin is empty.", "Pipe one in, or give it in place of the -.")
    return prompt.rstrip("\r\n")


def _show_request(client: Client, prompt: str, key: str | None, priority: int, **picture: Any) -> None:
    preview = client.preview(prompt, **picture)
    if key and (earlier := client.jobs(key=key)):
        preview.notes.append(f"That key belongs to job {earlier[0].id}, so paint would send and buy nothing.")
    if output.wants_json():
        output.emit([preview])
        return
    output.say(f"{preview.model} would cost {output.price(preview.price)}.")
    if preview.method:
        output.verbatim(f"\n{preview.method} {preview.url}\nContent-Type: {preview.content_type}\n")
        output.verbatim(json.dumps(preview.body, indent=2, ensure_ascii=False))
    for note in (*preview.notes, "Nothing was sent."):
        output.note(note)


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="JOB_OR_BATCH...")
@click.option(
    "--timeout", type=option_types.SECONDS, metavar="SECONDS", help="Give up waiting, with exit code 4."
)
@options.json_option
@click.pass_context
def wait(context: click.Context, targets: tuple[str, ...], timeout: float | None) -> None:
    """Wait for jobs or batches, and print their results. It goes on waiting through a restart of the daemon.

    \b
    Examples:
      paintonce wait 3f9a
      paintonce wait products --timeout 600
    """
    client, deadline = options.connect(), deadline_after(timeout)
    ids, batches = selection.split_targets(client, targets)
    codes = [waiting.report_jobs(waiting.wait_for_jobs(client, ids, deadline))] if ids else []
    context.exit(max(codes + [waiting.wait_for_batch(client, name, deadline) for name in batches]))
