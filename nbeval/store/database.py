"""Access to the DuckDB file, one operation at a time.

An open DuckDB file locks out every other process, readers too. So the file is attached for one
operation, under a lock that the others wait on, and detached again.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
from filelock import FileLock

from nbeval.records.errors import InputError
from nbeval.store import schema

Connection: TypeAlias = Any

# Files up to these sizes are read through, so that damage shows before anything is written.
_VERIFIED_ON_OPENING, _VERIFIED_BEFORE_WRITING = 8 * 2**20, 32 * 2**20
# Closing the file rewrites its last row group, which for long outputs takes much memory.
_ROW_GROUP = 16_384
_RESTORE = "It was left untouched. Restore it from a backup, or give another path."


class Database:
    def __init__(self, path: Path | None) -> None:
        """Open or create the file at `path`; None keeps everything in memory."""
        self.path = path
        # Locks, and the journals of runs in progress.
        self.folder = path and path.with_name(f"{path.name}.work")
        self._mutex = threading.Lock()
        self._is_verified = False
        self._connection = _connect(path, self.folder)
        if path is None:
            self._connection.execute("ATTACH ':memory:' AS store; USE store")
            schema.migrate(self._connection, 0)
            return
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a file's path, such as 'evals.duckdb'.")
        with self._locked():
            if not path.exists():
                self._create(path)
                self._is_verified = True
                return
            with self._attached(path, write=False):
                version = self._checked_version()
                self._require_tables()
                self._verify(_VERIFIED_ON_OPENING)
        if version < len(schema.MIGRATIONS):
            with self.writing() as connection:
                schema.migrate(connection, self._checked_version())

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection that cannot write. Whatever is read must be fetched before it ends."""
        with self._operation(write=False):
            yield self._connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A connection whose writes all land, or none do."""
        if not self._is_verified:
            with self.reading():
                self._verify(_VERIFIED_BEFORE_WRITING)
            self._is_verified = True
        with self._operation(write=True):
            yield self._connection

    @contextmanager
    def _operation(self, *, write: bool) -> Iterator[None]:
        with self._locked(), self._attached(self.path, write=write):
            self._connection.execute("BEGIN" if write else "BEGIN TRANSACTION READ ONLY")
            try:
                if write:
                    self._checked_version()  # A newer nbeval may have migrated it meanwhile.
                yield
            except BaseException:
                self._connection.execute("ROLLBACK")
                raise
            self._connection.execute("COMMIT" if write else "ROLLBACK")  # Temporary tables too.

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._mutex, ExitStack() as held:
            if self.folder:
                self._make_folder(self.folder)
                # The turnstile keeps a busy writer from retaking the lock ahead of a waiting one.
                with FileLock(self.folder / "turnstile", poll_interval=0.003):
                    held.enter_context(FileLock(self.folder / "lock", poll_interval=0.001))
            yield

    def _make_folder(self, folder: Path) -> None:
        if folder.is_dir():
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be used: {error.strerror}. "
                "Keep the workspace in a folder that you can write to."
            ) from error

    @contextmanager
    def _attached(self, path: Path | None, *, write: bool) -> Iterator[None]:
        if path is None:
            yield
            return
        if path == self.path and not path.exists():
            raise InputError(f"{path} has been moved or deleted. Open the workspace again.")
        # The older storage format keeps the file open to older DuckDB clients.
        mode = f"STORAGE_VERSION 'v1.4.0', ROW_GROUP_SIZE {_ROW_GROUP}" if write else "READ_ONLY"
        try:
            self._connection.execute(f"ATTACH {_quoted(path)} AS store (TYPE duckdb, {mode})")
            self._connection.execute("USE store")
            yield
        except duckdb.Error as error:
            if isinstance(error, duckdb.ResourceInUseException) or "set lock" in str(error):
                raise self._in_use() from error
            # A failed checksum comes as the bare base class.
            if type(error) not in (duckdb.Error, duckdb.IOException, duckdb.SerializationException):
                raise
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{self.path} is damaged, is not a workspace or cannot be written ({cause}). "
                + _RESTORE
            ) from error
        finally:
            self._connection.execute("USE memory; DETACH DATABASE IF EXISTS store")

    def _in_use(self) -> InputError:
        return InputError(
            f"{self.path} is held open by another DuckDB client. Close that connection and try "
            "again; ws.sql() queries the file without holding it."
        )

    def _create(self, path: Path) -> None:
        """Build the file aside and move it in, so that a crash never leaves half of one."""
        assert self.folder
        for leftover in self.folder.glob("new.duckdb*"):
            leftover.unlink()
        with self._attached(self.folder / "new.duckdb", write=True):
            self._connection.execute("BEGIN")
            schema.migrate(self._connection, 0)
            self._connection.execute("COMMIT; CHECKPOINT store")
        path.with_name(f"{path.name}.wal").unlink(missing_ok=True)  # A deleted file's.
        (self.folder / "new.duckdb").replace(path)

    def _checked_version(self) -> int:
        version, newest = schema.format_version(self._connection), len(schema.MIGRATIONS)
        if version is None:
            raise InputError(
                f"{self.path} is a database that nbeval did not make. It was left untouched. "
                "Give another path."
            )
        if version > newest:
            raise InputError(
                f"{self.path} is in format {version}, and this nbeval reads up to format {newest}. "
                "It was left untouched. Upgrade nbeval to open it."
            )
        return version

    def _require_tables(self) -> None:
        present = set(schema.table_names(self._connection))
        if lost := {"cases", "runs", "trials", "grades"} - present:
            raise InputError(f"{self.path} is damaged: it has no table {min(lost)!r}. {_RESTORE}")

    def _verify(self, most_bytes: int) -> None:
        """Have DuckDB check each block's checksum, which it does only for what it reads."""
        if self.path is None or self.path.stat().st_size > most_bytes:
            return
        for name in schema.table_names(self._connection):
            table = '"' + name.replace('"', '""') + '"'
            self._connection.execute(f"SELECT max(hash(COLUMNS(*))) FROM {table}").fetchall()
        self._is_verified = True


def _connect(path: Path | None, folder: Path | None) -> Connection:
    """A DuckDB that reaches no network, and no file but the workspace's own."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(folder / "spill") if folder else "",
        }
    )
    if path and folder:
        endings = ("", ".wal", ".wal.checkpoint", ".wal.recovery")
        own = ", ".join(
            _quoted(f"{f}{end}") for f in (path, folder / "new.duckdb") for end in endings
        )
        connection.execute(f"SET allowed_paths = [{own}]")
    connection.execute(
        "SET enable_progress_bar = false; SET enable_external_access = false; "
        "SET lock_configuration = true"
    )
    return connection


def _quoted(path: Path | str) -> str:
    return "'" + str(path).replace("'", "''") + "'"
