"""How `rollback` reaches a running service: by files in the state's folder.

Whoever may write there may roll back, and no port is opened for it. Each side shows that it is
alive by holding a lock, which the system releases however the process ends.
"""

import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import msgspec

from streamlin.errors import UserError
from streamlin.pipeline import Pipeline
from streamlin.settings.base import Given
from streamlin.settings.pipeline import OF_THE_MODELS
from streamlin.state.checkpoint import State, restored
from streamlin.state.folder import LOCK, REQUESTS, WAITING
from streamlin.state.rollback import Rollback, roll_back
from streamlin.state.store import InUse, Sources, Store

ASKED, TAKEN, ANSWERED, WAITS = ".asked", ".taken", ".answered", ".waits"
"""The suffixes of a request as it is handled, and of the lock that its sender holds."""
LOOK_SECONDS, START_SECONDS, PATIENCE_SECONDS = 0.1, 5.0, 300.0

log = logging.getLogger(__name__)


class Answer(msgspec.Struct):
    is_done: bool
    text: str


class Inbox(contextlib.ExitStack):
    """The service's side. It listens while it is entered."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store, self._folder, self._looked_at = store, store.folder / REQUESTS, 0.0

    def __enter__(self) -> "Inbox":
        self._folder.mkdir(exist_ok=True)
        self.enter_context(_lock(self._folder / LOCK))
        # What a killed service had taken is asked again, by whoever still waits.
        for path in self._folder.glob(f"*{TAKEN}"):
            path.unlink()
        return self

    def has_request(self) -> bool:
        """Cheap enough to ask after every batch."""
        if time.monotonic() - self._looked_at < LOOK_SECONDS:
            return False
        self._looked_at = time.monotonic()
        return any(self._requests())

    def _requests(self) -> Iterator[Path]:
        """Only those that someone still waits for."""
        for asked in sorted(self._folder.glob(f"*{ASKED}")):
            if _is_held(asked.with_suffix(WAITS)):
                yield asked
            else:
                _remove(asked)

    def serve(self, given: Given, check: Callable[[Pipeline, Sources], None]) -> Given:
        """Call this after a last checkpoint, then open the store with the options it returns.

        `check` raises if the service could not go on from a state.
        """
        for asked in self._requests():
            try:
                taken = asked.replace(asked.with_suffix(TAKEN))
            except FileNotFoundError:
                continue
            try:
                answer, given = self._roll_back(taken, given, check)
                log.info("%s", answer.text)
            except Exception as error:  # The last checkpoint stands, so the service can go on.
                answer = Answer(False, str(error))
                log.warning("no rollback: %s", error, exc_info=not isinstance(error, UserError))
            with contextlib.suppress(OSError):
                _write(taken.with_suffix(ANSWERED), answer)
            taken.unlink(missing_ok=True)
        return given

    def _roll_back(
        self, taken: Path, given: Given, check: Callable[[Pipeline, Sources], None]
    ) -> tuple[Answer, Given]:
        def try_out(state: State) -> None:
            nonlocal given
            given = _given_after(given, state["settings"])
            check(restored(state, given, self._store.folder / WAITING), state["sources"])

        request = msgspec.json.decode(taken.read_bytes(), type=Rollback)
        return Answer(True, roll_back(self._store, request, try_out)), given


def _given_after(given: Given, saved: Given) -> Given:
    """The snapshot's settings of the models overrule the given ones, until the next start.

    Naming a model lets its pickle be loaded, so only those that the user named are named again.
    """
    kept = {name: value for name, value in given.items() if name not in OF_THE_MODELS}
    is_trusted = {*saved["model"]} <= {*given.get("model", ())}
    return kept | ({"model": saved["model"]} if is_trusted else {})


def ask(folder: Path, request: Rollback) -> str:
    """Roll back, or have the service that holds the state do it. Say what was done."""
    asked, asked_at = folder / REQUESTS / (secrets.token_hex(8) + ASKED), time.monotonic()
    taken, answered, is_told = asked.with_suffix(TAKEN), asked.with_suffix(ANSWERED), False
    asked.parent.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback(_remove, asked)
        stack.enter_context(_lock(asked.with_suffix(WAITS)))
        while not answered.exists():
            with contextlib.suppress(InUse), Store(folder) as store:
                if not answered.exists():
                    return roll_back(store, request)
            waited = time.monotonic() - asked_at
            if _is_held(asked.with_name(LOCK)):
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
    if not answer.is_done:
        raise UserError(answer.text)
    return answer.text


def _remove(asked: Path) -> None:
    for suffix in (ASKED, ANSWERED, WAITS):
        asked.with_suffix(suffix).unlink(missing_ok=True)


def _lock(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(path, thread_local=False)


def _is_held(path: Path) -> bool:
    try:
        with _lock(path).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True


def _write(path: Path, message: msgspec.Struct) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(msgspec.json.encode(message))
    partial.replace(path)
