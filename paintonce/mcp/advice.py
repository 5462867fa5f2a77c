"""Next steps for an agent. The daemon's own are for a person at a shell, who can resubmit and raise budgets."""

from paintonce import BadInput, DaemonUnavailable, Job, PaintonceError, Problem, State
from paintonce.ipc.repeats import came_to_nothing, is_fetchable

REPEAT = "Repeat the same call; that never buys twice."
_FETCH = "Repeat the same paint call to fetch the picture for free."
_NEEDS_USER = {
    "NO_BUDGET",
    "BUDGET_CURRENCY",
    "PRICE_UNKNOWN",
    "NO_KEY",
    "BAD_CONFIG",
    "PLUGIN_BROKEN",
    "NAME_TAKEN",
}
_SHELL_WORDS = {
    "`paintonce models`": "the models tool",
    "use `batch` with --repeat": "raise `variation`",
    "with --image": "in `images`",
    "--image": "`images`",
    "with -m": "with `model`",
    "-m PROVIDER": "PROVIDER",
}


def after_error(error: PaintonceError) -> str:
    if isinstance(error, DaemonUnavailable):
        return f"{REPEAT} If it fails again, ask the user to run `paintonce doctor`."
    if not isinstance(error, BadInput) or error.code in _NEEDS_USER:
        return _tell_user(error.problem)
    step = error.next_step or "Correct the call."
    for shell, tool in _SHELL_WORDS.items():
        step = step.replace(shell, tool)
    return step


def after_job(job: Job) -> str | None:
    if job.paused and not job.finished:
        return f"{_tell_user(job.paused)} The job stays queued and may spend later, unless you cancel it."
    if not job.finished:
        return f'It goes on in the background. Call wait with id "{job.id}"; do not paint a new variation.'
    if is_fetchable(job):
        return _FETCH
    if job.state is State.COMPLETED:
        return None
    if came_to_nothing(job):
        return (
            "Nothing was charged. Call paint again if it is still wanted; if it was refused, change it first."
        )
    charged = "It was charged" if job.billed == "yes" else "It may have been charged"
    return (
        f"{charged}, so repeating the call will not buy it again. "
        f"Tell the user, who can look with `paintonce show {job.id}`. Ask them before buying a new variation."
    )


def _tell_user(problem: Problem) -> str:
    return f"You cannot change this yourself. Tell the user: {problem.next_step or problem.message}"
