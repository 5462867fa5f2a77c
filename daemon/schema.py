"""Opening the database: refuse what cannot be trusted, then bring the rest up to date."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import apsw

from paintonce.daemon.spare_room import SpareRoom
from paintonce.daemon.write_errors import unwritable
from paintonce.ipc.errors import StorageError
from paintonce.ipc.paths import Paths
from paintonce.plugins.handler import Migration

MIGRATIONS = [script.read_text("utf-8") for script in sorted(Path(__file__).with_name("sql").glob("*.sql"))]
# A larger file is checked by `doctor` alone, so that start-up time does not grow with the past.
_CHECKED_AT_START_BYTES = 16 << 20
BUSY_MILLISECONDS = 2000
WRITE_ERRORS = (apsw.FullError, apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.BusyError)
_RESTORE = (
    "Move the data folder aside and put a backup in its place, or repair the file with sqlite3's .recover."
)


def connect(path: Path, *, read_only: bool = False) -> apsw.Connection:
    writing = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    connection = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY if read_only else writing)
    connection.set_busy_timeout(BUSY_MILLISECONDS)
    return connection


def open_database(paths: Paths, plugin_migrations: Mapping[str, Sequence[Migration]]) -> apsw.Connection:
    size = paths.database.stat().st_size if paths.database.exists() else 0
    if not size and paths.files.is_dir() and any(paths.files.iterdir()):
        # With a new database, the sweep would take every stored image for an orphan.
        raise damaged(paths.database, f"it is missing or empty, though {paths.files} holds files")
    SpareRoom(paths.data).give_up()  # the process takes it again once it has started, or failed to
    connection = None
    try:
        connection = connect(paths.database)
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        if (
            size < _CHECKED_AT_START_BYTES
            and (verdict := connection.execute("PRAGMA quick_check(1)").get) != "ok"
        ):
            raise damaged(paths.database, verdict)
        version = connection.pragma("user_version")
        found = dict(connection.execute("SELECT name, version FROM plugin_schema")) if version > 0 else {}
        if version > len(MIGRATIONS) or any(found.get(n, 0) > len(m) for n, m in plugin_migrations.items()):
            raise StorageError(
                f"{paths.database} was written by a newer paintonce, and has been left untouched.",
                "Upgrade paintonce and its plugins.",
                code="DATABASE_TOO_NEW",
            )
        connection.execute(
            """PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON;
            PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 16000000"""
        ).fetchall()
        if version < len(MIGRATIONS):
            with connection:
                _run(connection, MIGRATIONS[version:])
                connection.pragma("user_version", len(MIGRATIONS))
    except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError) as error:
        raise damaged(paths.database, error) from error
    except apsw.Error as error:
        raise unwritable(paths.database, error, connection, starting=True) from error
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
    return connection


def migrate_plugin(connection: apsw.Connection, name: str, scripts: Sequence[Migration]) -> None:
    version = connection.execute("SELECT version FROM plugin_schema WHERE name = ?", (name,)).get or 0
    if version < len(scripts):
        try:
            with connection:
                _run(connection, scripts[version:])
                connection.execute("REPLACE INTO plugin_schema VALUES (?, ?)", (name, len(scripts)))
        except WRITE_ERRORS as error:
            raise unwritable(Path(connection.filename), error, connection, starting=True) from error


def _run(connection: apsw.Connection, scripts: Sequence[Migration]) -> None:
    for script in scripts:
        if isinstance(script, str):
            # apsw stops at the first statement that gives a row, until that row is read.
            connection.execute(script).fetchall()
        else:
            script(connection)


def damaged(path: Path, cause: object) -> StorageError:
    return StorageError(
        f"The database {path} is damaged ({cause}), and has been left untouched.",
        _RESTORE,
        code="DATABASE_DAMAGED",
    )
