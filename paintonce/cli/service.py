"""`service install` and `service uninstall`."""

import re
import sys
from pathlib import Path

import click

from paintonce import BadInput, PaintonceError
from paintonce.cli import options, output
from paintonce.cli.apps import base_url, listening_options
from paintonce.cli.daemon import describe_last_run, describe_uncollected, stop_daemon
from paintonce.ipc import last_run, launch
from paintonce.ipc import service as units
from paintonce.ipc.apps import DEFAULT_PORT
from paintonce.ipc.paths import LONGEST_SOCKET_PATH, Paths, unit_folder

_TEMPLATES = Path(__file__).parents[1] / "systemd"


@click.group()
def service() -> None:
    """Have systemd run the daemon for this user.

    \b
    Example:
      paintonce service install
    """


@service.command()
@click.option("--no-start", is_flag=True, help="Only write the units.")
@click.option("--serve/--no-serve", default=None, help="Run `paintonce serve` too. Default: as it was.")
@listening_options
@options.yes_option
def install(
    no_start: bool,
    serve: bool | None,
    port: int | None,
    address: str | None,
    hosts: tuple[str, ...],
    yes: bool,
) -> None:
    """Write the user units for this installation, then enable and start them.

    \b
    Examples:
      paintonce service install
      paintonce service install --serve --port 8500
    """
    paths, folder = Paths.find(), unit_folder()
    serve_command = _serve_command(serve, port, address, hosts)
    if len(bytes(paths.socket)) > LONGEST_SOCKET_PATH or not str(paths.socket).isprintable():
        raise BadInput(
            f"systemd cannot listen at {paths.socket}.", "Set PAINTONCE_HOME to a shorter, plainer path."
        )
    if not yes:
        _confirm_if_foreign(paths, "Replace it")
    folder.mkdir(parents=True, exist_ok=True)
    names = [*units.UNITS, units.SERVE] if serve_command else [*units.UNITS]
    if not serve_command:
        _remove([units.SERVE])
    for name in names:
        command = serve_command if name == units.SERVE else "daemon run"
        (folder / name).write_text(_render((_TEMPLATES / name).read_text("utf-8"), paths, command), "utf-8")
        output.say(f"Wrote {folder / name}")
    if no_start:
        return output.note(f"Start it with: systemctl --user enable --now {' '.join(names)}")
    try:
        units.systemctl("daemon-reload")
    except units.SystemctlFailed as failure:
        # Left in place, the units would send every client to a service that cannot start.
        for name in names:
            (folder / name).unlink()
        raise PaintonceError(
            f"systemd's user manager cannot be reached ({failure}), so the units were removed again.",
            "paintonce works without it. To write the units anyway, add --no-start.",
        ) from None
    stop_daemon(paths)
    try:
        units.systemctl("enable", *names)
        # With no time limit: another data folder's daemon may be waiting for a request that has left.
        units.systemctl("stop", *names)
    except units.SystemctlFailed as failure:
        raise PaintonceError(
            f"The service did not start: {failure}", "See `journalctl --user -u paintonce`."
        ) from None
    _take_over(paths)
    if serve_command:
        _start_serving(paths)
    output.say("The service is running. It sees keys from `paintonce keys set` from its start.")
    return output.say("To keep it running while you are logged out: loginctl enable-linger")


@service.command()
@options.yes_option
def uninstall(yes: bool) -> None:
    """Stop and remove the units. Jobs, pictures and keys stay.

    \b
    Example:
      paintonce service uninstall
    """
    names = [units.SERVE, *units.UNITS]
    if not any((unit_folder() / name).exists() for name in names):
        return output.say("The service is not installed.")
    paths = Paths.find()
    if not yes:
        _confirm_if_foreign(paths, "Remove it")
    is_ours = units.is_installed(paths)
    _remove(names)
    return describe_last_run(paths) if is_ours and last_run.read(paths) else None


def _take_over(paths: Paths) -> None:
    """The stop has dropped the keys that commands had lent, and paid results cannot be fetched without them."""
    stopped = last_run.read(paths)
    units.start(paths)
    if not launch.is_ready(paths):
        return
    # Like any call, this one lends the shell's keys to the work that waits for them.
    advice = {provider.name: provider.advice for provider in options.connect().providers()}
    for each in (stopped and stopped.uncollected) or ():
        if step := advice.get(each.queue):
            output.note(f"{describe_uncollected(each)} The service has no key to fetch them with. {step}")


def _remove(names: list[str]) -> None:
    if not (files := [path for name in names if (path := unit_folder() / name).exists()]):
        return
    try:
        units.systemctl("disable", "--now", *(path.name for path in files))
    except units.SystemctlFailed as failure:
        output.note(f"systemd did not stop it: {failure}")
    for path in files:
        path.unlink()
        output.say(f"Removed {path}")
    units.try_systemctl("daemon-reload")


def _serve_command(serve: bool | None, port: int | None, address: str | None, hosts: tuple[str, ...]) -> str:
    """What the unit for `serve` is to run, or nothing if there is to be none."""
    has_options = port is not None or address or hosts
    if port == 0 or (has_options and serve is False):
        raise BadInput("The service cannot listen like that.", "Give --serve, and a port that is not 0.")
    if not (serve or has_options):
        return "" if serve is False else units.installed_serve_command()
    words = [f"--port={port or DEFAULT_PORT}", *[f"--address={address}"] * bool(address)]
    return " ".join(["serve", *words, *(f"--allow-host={host}" for host in hosts)])


def _start_serving(paths: Paths) -> None:
    try:
        units.systemctl("start", units.SERVE, seconds=20)
    except units.SystemctlFailed:
        raise PaintonceError(
            "The daemon is running, but `serve` did not start. Is its port taken?",
            "See `journalctl --user -u paintonce-serve`. Install again with another --port, or with --no-serve.",
        ) from None
    output.say(f"Apps are served at {base_url(units.installed_serve_port(paths))}")


def _confirm_if_foreign(paths: Paths, action: str) -> None:
    """A user has one service, and it may be another data folder's."""
    if (socket := units.installed_socket()) and not units.is_installed(paths):
        said = (
            f"The installed service is for {socket.parent}, not {paths.data}. "
            "Without it, the work in that folder waits for a command."
        )
        options.confirm(output.clean(f"{said} {action}?"), said)


def _render(template: str, paths: Paths, command: str) -> str:
    if paths.data == paths.settings:
        places = [f"PAINTONCE_HOME={paths.data}"]
    else:
        places = [f"XDG_DATA_HOME={paths.data.parent}", f"XDG_CONFIG_HOME={paths.settings.parent}"]
    # This interpreter, not a name on PATH: it is right for pipx, uv and any virtual environment.
    start = f"ExecStart={_quoted(sys.executable)} -P -m paintonce {command}"
    start += f"\nEnvironment={' '.join(map(_quoted, places))}"
    template = re.sub(r"(?m)^ExecStart=.*", lambda _: start, template)
    listen = f"ListenStream={str(paths.socket).replace('%', '%%')}"
    return re.sub(r"(?m)^ListenStream=.*", lambda _: listen, template)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
