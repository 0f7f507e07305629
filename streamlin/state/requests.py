"""How `rollback` reaches a running service: by files in the state's folder.

Whoever may write there may roll back, and no port is opened for it.
"""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable
from pathlib import Path

import filelock
import msgspec

from streamlin.errors import UserError
from streamlin.settings.base import Given
from streamlin.settings.pipeline import OF_THE_MODELS
from streamlin.state.folder import LOCK, REQUESTS
from streamlin.state.rollback import Rollback, roll_back
from streamlin.state.store import InUse, Sources, Store, read_state

ASKED, TAKEN, ANSWERED = ".asked", ".taken", ".answered"
LOOK_SECONDS, START_SECONDS, PATIENCE_SECONDS = 0.1, 5.0, 300.0

log = logging.getLogger(__name__)


class Answer(msgspec.Struct):
    is_done: bool
    text: str


class Desk(contextlib.ExitStack):
    """The service's side. While it is entered, it holds a lock that says that it listens."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store, self._folder, self._looked_at = store, store.folder / REQUESTS, 0.0

    def __enter__(self) -> "Desk":
        self._folder.mkdir(exist_ok=True)
        self.enter_context(_listening(self._folder))
        # Whoever still waits asks again. No one would expect a forgotten request to take effect.
        for path in self._folder.glob("*.*"):
            path.unlink(missing_ok=True)
        return self

    def has_request(self) -> bool:
        """Cheap enough to ask after every batch."""
        if time.monotonic() - self._looked_at < LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        return any(self._folder.glob(f"*{ASKED}"))

    def serve(self, given: Given, check_sources: Callable[[Sources], None]) -> Given:
        """Call this after a last checkpoint, then open the store with the options it returns."""
        for asked in sorted(self._folder.glob(f"*{ASKED}")):
            try:
                taken = asked.replace(asked.with_suffix(TAKEN))
            except FileNotFoundError:
                continue
            try:
                request = msgspec.json.decode(taken.read_bytes(), type=Rollback)
                answer = Answer(True, roll_back(self._store, request, check_sources))
                given = _given_after(given, read_state(self._store.folder)["settings"])
                log.info("%s", answer.text)
            except (UserError, OSError, msgspec.DecodeError) as error:
                answer = Answer(False, str(error))
                log.warning("no rollback: %s", error)
            with contextlib.suppress(OSError):
                _write(taken.with_suffix(ANSWERED), answer)
            taken.unlink(missing_ok=True)
        return given


def _given_after(given: Given, saved: Given) -> Given:
    """The snapshot's settings of the models hold until the next start."""
    kept = {name: value for name, value in given.items() if name not in OF_THE_MODELS}
    is_trusted = {*saved["model"]} <= {*given.get("model", ())}
    return kept | ({"model": saved["model"]} if is_trusted else {})


def ask(folder: Path, request: Rollback) -> str:
    """Roll back, or have the service that holds the state do it. Say what was done."""
    asked, asked_at = folder / REQUESTS / (secrets.token_hex(8) + ASKED), time.monotonic()
    taken, answered, is_told = asked.with_suffix(TAKEN), asked.with_suffix(ANSWERED), False
    try:
        while not answered.exists():
            with contextlib.suppress(InUse), Store(folder) as store:
                if not answered.exists():
                    return roll_back(store, request)
            waited = time.monotonic() - asked_at
            if _is_listening(asked.parent):
                if not (asked.exists() or taken.exists() or answered.exists()):
                    _write(asked, request)
                if not is_told:
                    log.info("a service holds the state: waiting for its next checkpoint")
                is_told = True
            elif waited > START_SECONDS and not is_told:
                raise UserError(f"a replay is using the state in {folder}: stop it first")
            if waited > PATIENCE_SECONDS and not taken.exists():
                raise UserError("the service has not answered, and nothing is changed: see its log")
            time.sleep(LOOK_SECONDS)
        answer = msgspec.json.decode(answered.read_bytes(), type=Answer)
    finally:
        asked.unlink(missing_ok=True)
        answered.unlink(missing_ok=True)
    if not answer.is_done:
        raise UserError(answer.text)
    return answer.text


def _listening(folder: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(folder / LOCK, thread_local=False)


def _is_listening(folder: Path) -> bool:
    try:
        with _listening(folder).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


def _write(path: Path, message: msgspec.Struct) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(msgspec.json.encode(message))
    partial.replace(path)
