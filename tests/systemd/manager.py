"""A real `systemd --user` in namespaces of its own. The machine's own manager cannot be reached from them."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from paintonce.testing import until

UID = 54321
PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
NAMESPACES = ["--mount", "--pid", "--net", "--cgroup", "--ipc"]
_PROGRAMS = ["unshare", "nsenter", "setpriv", "ip", "systemctl", "/lib/systemd/systemd", "/usr/bin/python3"]


def _own_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    own = Path("/proc/self/cgroup").read_text().partition("0::")[2].strip()
    return Path(roots[0] + own) if roots else None


def obstacle():
    """Why no manager can start here, if something is in the way."""
    if os.geteuid():
        return "making its namespaces needs root"
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=PATH)]:
        return f"{', '.join(missing)} must be installed"
    if not os.path.exists("/etc/machine-id"):
        return "there is no /etc/machine-id"
    if not (cgroup := _own_cgroup()) or not os.access(cgroup, os.W_OK):
        return "there is no cgroup v2 folder to write to"
    tried = subprocess.run(["unshare", *NAMESPACES, "--fork", "true"], capture_output=True, text=True)
    return tried.stderr.strip() if tried.returncode else None


class Manager:
    def __init__(self, folder, installation):
        self.folder, self.user = folder, folder / "user"
        self.home = self.user / "home"
        self.config = self.home / "config.toml"
        self.installation = installation
        self._cgroup = _own_cgroup() / folder.name
        self._log = folder / "boot.log"
        folder.chmod(0o755)
        self.home.mkdir(parents=True)

    def boot(self):
        self._cgroup.mkdir()
        enter_cgroup = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self._cgroup]
        unshare = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        script = ["sh", Path(__file__).with_name("boot.sh"), self.folder, str(UID)]
        with self._log.open("w") as log:
            self._process = process = subprocess.Popen(
                [*enter_cgroup, *unshare, *script], env={"PATH": PATH}, stdout=log, stderr=log
            )
        # Nothing enters before this is seen, as until then /run may be the machine's own.
        until(lambda: process.poll() is not None or self._has_manager())
        assert process.poll() is None, self._log.read_text()
        until(lambda: self.run("systemctl", "--user", "is-active", "default.target").returncode == 0)

    def _has_manager(self):
        pid = self._process.pid
        with suppress(OSError, ValueError):
            self._init = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
            return Path(f"/proc/{self._init}/root/run/user/{UID}/systemd/private").exists()

    def power_off(self):
        """The end of the namespaces' first process is the end of all the others."""
        if self._process.poll() is None:
            self._process.kill()
        self._process.wait()
        until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)

    def run(self, *words, root=False, **environ):
        become = [] if root else ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
        usual = {"PATH": PATH, "LANG": "C.UTF-8", "HOME": self.user, "PAINTONCE_HOME": self.home}
        usual["XDG_RUNTIME_DIR"] = f"/run/user/{UID}"
        return subprocess.run(
            ["nsenter", f"--target={self._init}", *NAMESPACES, *become, "env", "-C", self.user, *words],
            env=usual | environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=45,
        )

    def must(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def paintonce(self, *words, check=True, **environ):
        command = [self.installation / "bin/python", "-m", "paintonce", *words]
        return (self.must if check else self.run)(*command, **environ)

    def systemctl(self, *words):
        return self.must("systemctl", "--user", *words)

    def show(self, name):
        return self.systemctl("show", "--value", "-p", name, "paintonce.service")

    def kill_daemon(self, number=signal.SIGKILL):
        self.systemctl("kill", f"--signal={number.name}", "paintonce.service")

    def journal(self):
        lines = self.must("journalctl", "--quiet", "--identifier=paintonce", "--output=json", root=True)
        return [json.loads(line) for line in lines.splitlines()]

    def write(self, path, text):
        self.must("mkdir", "-p", path.parent)
        path.write_text(text)
        os.chown(path, UID, UID)

    def drop_in(self, *settings):
        path = self.user / ".config/systemd/user/paintonce.service.d/test.conf"
        self.write(path, "\n".join(["[Service]", *settings]))
        self.systemctl("daemon-reload")

    def simulate(self, kind, **options):
        """A vendor on the private loopback, as the provider `shop`. A socket stays in the namespace that made it."""

        def make():
            with open(f"/proc/{self._init}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
            return kind(**options)

        with ThreadPoolExecutor(1) as own_thread:
            vendor = own_thread.submit(make).result()
        provider = {"transport": vendor.transport, "base_url": vendor.base_url, "default_model": vendor.model}
        self.write(self.config, msgspec.toml.encode({"providers": {"shop": provider}}).decode())
        self.write(self.home / "keys/shop", vendor.key)
        return vendor
