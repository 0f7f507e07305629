"""The brokers as a whole: which client reaches them, and what their topics are."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from streamlin.connectors.kafka.client import (
    Access,
    Adapter,
    Admin,
    Consumer,
    Partition,
    Positions,
    ReadPlan,
    Refused,
    SignInRefused,
    Topic,
    Unavailable,
)
from streamlin.connectors.kafka.oauth import TokenIssuer
from streamlin.errors import UserError
from streamlin.settings.base import flag_name
from streamlin.settings.kafka import BrokerOptions

Answer = TypeVar("Answer")

log = logging.getLogger(__name__)

DEFAULT_LIMIT_BYTES = 1 << 20
MISSING_SECONDS, SPREAD_SECONDS = 1.0, 8.0
"""How long a topic may seem to be missing, as not every broker knows of a new one at once: if it
was never seen, and if it was seen or created here."""
COORDINATOR_SECONDS = 3.0
"""How long a cluster may take to make its offsets topic, when first asked for a group."""
RETRY_SECONDS, OUTAGE_RETRY_SECONDS = 0.1, 0.5


def adapter_for(client: str) -> Adapter:
    if client == "kafka-python":
        from streamlin.connectors.kafka import kafka_python

        return kafka_python
    try:
        from streamlin.connectors.kafka import librdkafka
    except ModuleNotFoundError:
        raise UserError(
            "--client librdkafka needs the package extra: "
            "run pip install '.[librdkafka]' in a checkout of streamlin"
        ) from None
    return librdkafka


class Cluster(contextlib.AbstractContextManager):
    """Safe from any thread."""

    def __init__(self, options: BrokerOptions) -> None:
        self.options = options
        self.adapter = adapter_for(options.client)
        self._admin: Admin | None = None
        self._lock, self._was_reached = threading.RLock(), False
        for name in ("tls_ca", "tls_certificate", "tls_key"):
            if (path := getattr(options, name)) and not os.access(path, os.R_OK):
                raise UserError(f"{flag_name(name)}: cannot read {path}")
        self.access = Access(
            options, TokenIssuer(options).token if options.oauth_token_url else None
        )
        self._seen: set[str] = set()

    def __exit__(self, *_: object) -> None:
        self._disconnect()

    @contextlib.contextmanager
    def explained(self, action: str) -> Iterator[None]:
        """Word a client's errors for the user, with no secret in them."""
        try:
            yield
        except (Unavailable, Refused) as error:
            cause = self.options.redact(str(error))
            if isinstance(error, Unavailable) and not self._was_reached:
                # A broker hangs up on a wrong password, at times before the client has read why.
                is_suspect = self.options.sasl_username and "disconnected" in cause
                advice = "the SASL user and password" if is_suspect else "--brokers"
                cause += f" (check {advice}, and whether the brokers expect TLS or SASL)"
            # A token that was once accepted may expire, and the next connection gets a new one.
            has_expired = (
                isinstance(error, SignInRefused) and self.access.token and self._was_reached
            )
            kind = Unavailable if has_expired else type(error)
            raise kind(f"cannot {action} at {self.options.brokers}: {cause}") from None

    @contextlib.contextmanager
    def admin(self, action: str) -> Iterator[Admin]:
        """After a fault the next use starts from --brokers again, as addresses may have changed."""
        with self._lock:
            if self._admin is None:
                if self.access.token:
                    self.access.token()  # A client would not tell why there is none.
                with self.explained("connect to Kafka"):
                    self._admin = self.adapter.Admin(self.access)
            try:
                with self.explained(action):
                    yield self._admin
                self._was_reached = True
            except Unavailable:
                self._disconnect()
                raise

    def _disconnect(self) -> None:
        with self._lock:
            if self._admin:
                self._admin.close()
            self._admin = None

    def consumer(self, plan: ReadPlan) -> Consumer:
        with self.explained("connect to Kafka"):
            return self.adapter.Consumer(self.access, plan)

    def patiently(self, ask: Callable[[], Answer], stop: threading.Event) -> Answer:
        """Ask again through any outage, until `stop`. Brokers that were never reached are wrong."""
        is_first = True
        while True:
            try:
                return ask()
            except Unavailable as error:
                if not self._was_reached or stop.wait(OUTAGE_RETRY_SECONDS):
                    raise
                if is_first:
                    log.warning("%s; retrying", error)
                is_first = False

    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> Positions:
        with self.admin("look up offsets") as admin:
            return admin.offsets(asked, time_ms) if (asked := list(partitions)) else {}

    def topics(self, names: Sequence[str]) -> dict[str, Topic]:
        """Describe topics that must exist."""
        started_at = time.monotonic()
        while True:
            found = self.describe(names)
            if not (missing := [name for name in names if name not in found]):
                self._seen |= found.keys()
                return found
            patience = SPREAD_SECONDS if missing[0] in self._seen else MISSING_SECONDS
            if time.monotonic() - started_at > patience:
                raise UserError(f"topic {missing[0]} does not exist at {self.options.brokers}")
            time.sleep(RETRY_SECONDS)

    def describe(self, names: Sequence[str]) -> dict[str, Topic]:
        with self.admin(f"look up {' and '.join(names)}") as admin:
            return admin.describe(names)

    def output(self, topic: str, config: Mapping[str, str]) -> int:
        """Create a topic with `config` if it is missing. Gives the most bytes it takes at once."""
        if not self.describe([topic]):
            self._create(topic, dict(config))
            self._seen.add(topic)
            self.topics([topic])
        # Not every user, or every service, shows a topic's settings.
        with contextlib.suppress(Refused), self.admin(f"read the settings of {topic}") as admin:
            return int(admin.config(topic).get("max.message.bytes", DEFAULT_LIMIT_BYTES))
        return DEFAULT_LIMIT_BYTES

    def _create(self, topic: str, config: dict[str, str]) -> None:
        """A managed service may refuse some settings. The last in `config` are given up first."""
        refused: list[str] = []
        while True:
            try:
                with self.admin(f"create the missing topic {topic}") as admin:
                    admin.create(topic, config)
                break
            except Refused as error:
                if not config:
                    settings = f" and, if you may, {' '.join(reversed(refused))}" if refused else ""
                    raise Refused(
                        f"{error}; create it yourself, with one partition{settings}"
                    ) from None
                refused.append("=".join(config.popitem()))
        without = f", without {' '.join(refused)}, which the brokers refused" if refused else ""
        log.info("created topic %s%s", topic, without)

    def report(self, group: str, positions: Positions) -> None:
        """Set the offsets of a group that has no members, for lag tools to see."""
        deadline = time.monotonic() + COORDINATOR_SECONDS
        while True:
            try:
                with self.admin(f"report offsets to group {group}") as admin:
                    return admin.commit(group, positions)
            except Unavailable:
                if time.monotonic() > deadline:
                    raise
                time.sleep(RETRY_SECONDS)
