"""Each tool's arguments. The docstrings and descriptions are what the agent reads."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from paintonce.ipc.wire import Params

LONGEST_WAIT = 15

JobId = Annotated[str, Meta(description="A job id from paint or list.")]
WaitSeconds = Annotated[
    float, Meta(ge=0, description=f"How long to wait for the picture. More counts as {LONGEST_WAIT}.")
]
Preview = Annotated[bool, Meta(description="Attach a small JPEG of each picture.")]


class Estimate(Params, kw_only=True):
    """Check and price a painting without making it, and see the daily budget and today's spending. Free."""

    prompt: str
    model: Annotated[str | None, Meta(description="PROVIDER or PROVIDER/MODEL, from models.")] = None
    n: Annotated[int, Meta(description="How many images. Each is charged.")] = 1
    size: Annotated[str | None, Meta(description="WIDTHxHEIGHT, such as 1024x768.")] = None
    aspect: Annotated[str | None, Meta(description="WIDTH:HEIGHT, such as 16:9, in place of size.")] = None
    seed: int | None = None
    negative: Annotated[str | None, Meta(description="What to keep out of the picture.")] = None
    images: Annotated[list[str], Meta(max_length=100, description="Input images, in the folder.")] = []
    mask: Annotated[str | None, Meta(description="An image whose white area is to be repainted.")] = None
    params: Annotated[dict[str, Any], Meta(description="Passed on to the vendor.")] = {}


class Paint(Estimate, kw_only=True):
    """Make a picture and save it in the folder. It may cost money. Answers within 20 seconds, with the paths
    or with a job id for wait. Repeating a call is safe: it joins the same job and buys nothing more. For
    another picture of the same request, raise variation.
    """

    out: Annotated[
        str, Meta(description="A file (.png, .jpg, .webp) or subfolder. Another out buys another picture.")
    ] = "."
    variation: Annotated[int, Meta(ge=1, description="Each number buys one take of this request.")] = 1
    wait_seconds: WaitSeconds = LONGEST_WAIT
    preview: Preview = True


class Wait(Params, kw_only=True):
    """Wait for a job. Answers within 20 seconds; call it again while the job has not ended. Free."""

    id: JobId
    wait_seconds: WaitSeconds = LONGEST_WAIT
    preview: Preview = True


class List(Params, kw_only=True):
    """Your jobs, newest first, with their paths and costs."""

    state: Literal["pending", "delayed", "running", "completed", "failed", "cancelled"] | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    before: Annotated[str | None, Meta(description="The last id of the previous page.")] = None


class Cancel(Params, kw_only=True):
    """Cancel one of your jobs. If the vendor has taken it, it may still be charged: see billed."""

    id: JobId


class Models(Params, kw_only=True):
    """The models that are set up, with their prices, sizes and options."""

    text: Annotated[str, Meta(description="Only models with this in their name.")] = ""
