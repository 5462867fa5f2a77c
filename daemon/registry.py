"""Loading plugins. One that is broken is reported, and harms no other."""

import pkgutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import EntryPoint
from typing import Any

import msgspec
import pluggy
import structlog

from paintonce.ipc.errors import BadInput
from paintonce.ipc.upkeep import Plugin
from paintonce.plugins import API_VERSION, Extension, Handler, RetryPolicy, hooks
from paintonce.plugins.handler import Recovery

HANDLERS = "register_handlers"
_DECLARED: dict[str, Any] = {
    "name": str,
    "retry": RetryPolicy,
    "timeout": float | None,
    "grace": float | None,
    "recovery": Recovery,
}

log = structlog.get_logger()


class Registry:
    def __init__(self, entry_points: Iterable[EntryPoint]) -> None:
        self.plugins: list[Plugin] = []
        self._manager = pluggy.PluginManager("paintonce")
        self._manager.add_hookspecs(hooks)
        self._entries: dict[str, dict[str, tuple[Plugin, Any]]] = defaultdict(dict)
        # Ours come first, so that no other package can take over a built-in name.
        for point in sorted(
            entry_points, key=lambda p: (not p.module.startswith("paintonce."), p.name, p.value)
        ):
            plugin = Plugin(point.name, f"{point.dist.name} {point.dist.version}" if point.dist else "")
            self.plugins.append(plugin)
            try:
                self._add(plugin, point)
            except (Exception, SystemExit) as error:
                self.report(plugin, error)

    def names(self, hook: str) -> Iterable[str]:
        return self._entries[hook].keys()

    def owner(self, hook: str, name: str) -> Plugin:
        return self._entries[hook][name][0]

    def load(self, hook: str, name: str) -> Any:
        plugin, value = self._entries[hook][name]
        if isinstance(value, str):
            try:
                value = pkgutil.resolve_name(value)
            except (Exception, SystemExit) as error:
                self.report(plugin, error)
                raise BadInput(
                    f"{name} comes from the plugin {plugin.name}, which is broken: {plugin.problem}.",
                    "Run `paintonce daemon stop`, as an upgrade needs that. If it stays broken, reinstall the plugin.",
                    code="PLUGIN_BROKEN",
                ) from error
            self._entries[hook][name] = plugin, value
        return value

    def load_all(self) -> list[Plugin]:
        """Import whatever was left for later, so that the report is complete."""
        for hook, entries in self._entries.items():
            for name in entries:
                with suppress(BadInput):
                    self.load(hook, name)
        return self.plugins

    def report(self, plugin: Plugin, error: BaseException) -> None:
        plugin.problem = f"{type(error).__name__}: {error}"
        log.error("plugin_broken", plugin=plugin.name, problem=plugin.problem)

    def _add(self, plugin: Plugin, point: EntryPoint) -> None:
        module = point.load()
        if (wanted := getattr(module, "API_VERSION", None)) != API_VERSION:
            raise ImportError(
                f"it declares API_VERSION {wanted}, and this paintonce has version {API_VERSION}"
            )
        self._manager.register(module, point.name)
        offered: list[tuple[str, str, Any]] = []
        for caller in self._manager.get_hookcallers(module) or ():
            if not caller.has_spec():
                raise ImportError(f"there is no hook called {caller.name}")

            def register(first: Any, value: Any = None, hook: str = caller.name) -> None:
                if hook == HANDLERS:
                    _check(first)
                offered.append((hook, first.name, first) if hook == HANDLERS else (hook, first, value))

            others = self._manager.get_plugins() - {module}
            self._manager.subset_hook_caller(caller.name, others)(register=register)
        for hook, name, _ in offered:
            if name in self._entries[hook]:
                raise ImportError(f"the name {name} is taken by the plugin {self.owner(hook, name).name}")
        for hook, name, value in offered:
            self._entries[hook][name] = plugin, value
            plugin.provides.append(name)


def _check(kind: type) -> None:
    """A mistake in these would otherwise surface inside the engine, among other plugins' jobs."""
    if not issubclass(kind, Extension):
        raise TypeError(f"{kind.__name__} is not a Handler")
    if kind.settings:
        msgspec.msgpack.Decoder(kind.settings)
    if issubclass(kind, Handler):
        for part in ("input", "output"):
            msgspec.msgpack.Decoder(getattr(kind, part))
        for name, wanted in _DECLARED.items():
            try:
                msgspec.convert(getattr(kind, name), wanted)
            except msgspec.ValidationError as error:
                raise TypeError(f"{kind.__name__}.{name} is not valid: {error}") from None
