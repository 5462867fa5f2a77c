"""`service install` and `service uninstall`."""

import re
import sys
from pathlib import Path

import click

from paintonce import BadInput, PaintonceError
from paintonce.cli import output
from paintonce.cli.daemon import stop_daemon
from paintonce.ipc import launch
from paintonce.ipc.paths import LONGEST_SOCKET_PATH, Paths, unit_folder

_UNITS = ("paintonce.socket", "paintonce.service")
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
def install(no_start: bool) -> None:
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
    folder.mkdir(parents=True, exist_ok=True)
    for name in _UNITS:
        (folder / name).write_text(_render((_TEMPLATES / name).read_text("utf-8"), paths), "utf-8")
        output.say(f"Wrote {folder / name}")
    if no_start:
        return output.note("Start it with: systemctl --user enable --now paintonce.socket paintonce.service")
    if failure := launch.systemctl("daemon-reload"):
        # Left in place, the units would send every client to a service that cannot start.
        for name in _UNITS:
            (folder / name).unlink()
        raise PaintonceError(
            f"systemd's user manager cannot be reached ({failure}), so the units were removed again.",
            "paintonce works without it. To write the units anyway, add --no-start.",
        )
    stop_daemon(paths)
    if failure := launch.systemctl("enable", *_UNITS) or launch.systemctl("restart", *_UNITS):
        raise PaintonceError(f"The service did not start: {failure}", "See `journalctl --user -u paintonce`.")
    output.say("The service is running. It sees keys from `paintonce keys set` from its start.")
    return output.say("To keep it running while you are logged out: loginctl enable-linger")


@service.command()
def uninstall() -> None:
    """Stop and remove the units. Jobs, pictures and keys stay.

    \b
    Example:
      paintonce service uninstall
    """
    units = [path for name in _UNITS if (path := unit_folder() / name).exists()]
    if not units:
        return output.say("The service is not installed.")
    if failure := launch.systemctl("disable", "--now", *_UNITS):
        output.note(f"systemd did not stop it: {failure}")
    for path in units:
        path.unlink()
        output.say(f"Removed {path}")
    launch.systemctl("daemon-reload")
    return None


def _render(template: str, paths: Paths) -> str:
    if paths.data == paths.settings:
        places = [f"PAINTONCE_HOME={paths.data}"]
    else:
        places = [f"XDG_DATA_HOME={paths.data.parent}", f"XDG_CONFIG_HOME={paths.settings.parent}"]
    # This interpreter, not a name on PATH: it is right for pipx, uv and any virtual environment.
    start = f"ExecStart={_quoted(sys.executable)} -P -m paintonce daemon run"
    start += f"\nEnvironment={' '.join(map(_quoted, places))}"
    template = re.sub(r"(?m)^ExecStart=.*", lambda _: start, template)
    return re.sub(r"(?m)^ListenStream=.*", lambda _: launch.listen_line(paths), template)


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
