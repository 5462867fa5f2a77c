"""The refusals that all formats share."""

from paintonce.ipc.errors import BadInput

_MOST_SHOWN = 20


def too_large(limit: int, unit: str) -> BadInput:
    return BadInput(
        f"The file is over the limit of {limit:,} {unit}.", "Split it, or remove what the batch does not use."
    )


def refuse_lines(problems: list[tuple[int, str]], next_step: str) -> None:
    """Raise one error for all the bad lines, if there are any."""
    if not problems:
        return
    listed = [f"  line {line}: {problem}" for line, problem in sorted(problems)[:_MOST_SHOWN]]
    if len(problems) > _MOST_SHOWN:
        listed.append(f"  and {len(problems) - _MOST_SHOWN:,} more")
    raise BadInput("\n".join(["The file cannot be read as it stands:", *listed]) + ".", next_step)
