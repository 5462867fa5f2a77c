"""`service install` and `service uninstall`."""

import re
import sys
from pathlib import Path

import click

from paintonce import BadInput, PaintonceError
from paintonce.cli import options, output
from paintonce.cli.daemon import stop_daemon
from paintonce.ipc import service as units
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
@options.yes_option
def install(no_start: bool, yes: bool) -> None:
    """Write the user units for this installation, then enable and start them.

    \b
    Example:
      paintonce service install
    """
    paths, folder = Paths.find(), unit_folder()
    if len(bytes(paths.socket)) > LONGEST_SOCKET_PATH or not str(paths.socket).isprintable():
        raise BadInput(
            f"systemd cannot listen at {paths.socket}.", "Set PAINTONCE_HOME to a shorter, plainer path."
        )
    if not yes:
        _confirm_if_foreign(paths, "Replace it")
    folder.mkdir(parents=True, exist_ok=True)
    for name in units.UNITS:
        (folder / name).write_text(_render((_TEMPLATES / name).read_text("utf-8"), paths), "utf-8")
        output.say(f"Wrote {folder / name}")
    if no_start:
        return output.note("Start it with: systemctl --user enable --now paintonce.socket paintonce.service")
    try:
        units.systemctl("daemon-reload")
    except units.SystemctlFailed as failure:
        # Left in place, the units would send every client to a service that cannot start.
        for name in units.UNITS:
            (folder / name).unlink()
        raise PaintonceError(
            f"systemd's user manager cannot be reached ({failure}), so the units were removed again.",
            "paintonce works without it. To write the units anyway, add --no-start.",
        ) from None
    stop_daemon(paths)
    try:
        units.systemctl("enable", *units.UNITS)
        # With no time limit: another data folder's daemon may be waiting for a request that has left.
        units.systemctl("stop", *units.UNITS)
    except units.SystemctlFailed as failure:
        raise PaintonceError(
            f"The service did not start: {failure}", "See `journalctl --user -u paintonce`."
        ) from None
    units.start(paths)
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
    files = [path for name in units.UNITS if (path := unit_folder() / name).exists()]
    if not files:
        return output.say("The service is not installed.")
    if not yes:
        _confirm_if_foreign(Paths.find(), "Remove it")
    try:
        units.systemctl("disable", "--now", *units.UNITS)
    except units.SystemctlFailed as failure:
        output.note(f"systemd did not stop it: {failure}")
    for path in files:
        path.unlink()
        output.say(f"Removed {path}")
    units.try_systemctl("daemon-reload")
    return None


def _confirm_if_foreign(paths: Paths, action: str) -> None:
    """A user has one service, and it may be another data folder's."""
    if (socket := units.installed_socket()) and not units.is_installed(paths):
        said = (
            f"The installed service is for {socket.parent}, not {paths.data}. "
            "Without it, the work in that folder waits for a command."
        )
        options.confirm(output.clean(f"{said} {action}?"), said)


def _render(template: str, paths: Paths) -> str:
    if paths.data == paths.settings:
        places = [f"PAINTONCE_HOME={paths.data}"]
    else:
        places = [f"XDG_DATA_HOME={paths.data.parent}", f"XDG_CONFIG_HOME={paths.settings.parent}"]
    # This interpreter, not a name on PATH: it is right for pipx, uv and any virtual environment.
    start = f"ExecStart={_quoted(sys.executable)} -P -m paintonce daemon run"
    start += f"\nEnvironment={' '.join(map(_quoted, places))}"
    template = re.sub(r"(?m)^ExecStart=.*", lambda _: start, template)
    listen = f"ListenStream={str(paths.socket).replace('%', '%%')}"
    return re.sub(r"(?m)^ListenStream=.*", lambda _: listen, template)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
