"""The brokers as a whole: which client reaches them, and what their topics are."""

import contextlib
import functools
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from streamlin.connectors.kafka.client import (
    Access,
    Adapter,
    Admin,
    Consumer,
    Partition,
    Positions,
    Producer,
    ReadPlan,
    Refused,
    SignInRefused,
    Topic,
    Unavailable,
)
from streamlin.connectors.kafka.oauth import TokenIssuer
from streamlin.connectors.kafka.patience import Answer, Patience
from streamlin.errors import UserError
from streamlin.settings.base import flag_name
from streamlin.settings.kafka import BrokerOptions

log = logging.getLogger(__name__)

CONNECT = "connect to Kafka"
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
    """Safe from any thread. Once `stop` is set, nothing waits long for the brokers."""

    def __init__(self, options: BrokerOptions, stop: threading.Event | None = None) -> None:
        self.options, self.stop = options, stop or threading.Event()
        self._patience = Patience(self.stop)
        self.adapter = adapter_for(options.client)
        self._admin: Admin | None = None
        self._lock, self._was_reached = threading.RLock(), False
        for name in ("tls_ca", "tls_certificate", "tls_key"):
            if (path := getattr(options, name)) and not os.access(path, os.R_OK):
                raise UserError(f"{flag_name(name)}: cannot read {path}")
        token = TokenIssuer(options).token if options.oauth_token_url else None
        self.access = Access(options, token, self.stop)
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

    def ask(self, action: str, call: Callable[[], Answer]) -> Answer:
        """For any call of a client that may wait out an outage."""
        with self.explained(action):
            return self._patience.call(call)

    def close(self, client: Admin | Consumer | Producer | None) -> None:
        with contextlib.suppress(Unavailable):
            if client:
                self._patience.call(client.close)

    def _ask_admin(self, action: str, call: Callable[[Admin], Answer]) -> Answer:
        """After a fault the next use starts from --brokers again, as addresses may have changed."""
        with self._lock:
            if self._admin is None:
                if self.access.token:  # A client would not tell why there is no token.
                    self._patience.call(self.access.token)
                self._admin = self.ask(CONNECT, lambda: self.adapter.Admin(self.access))
            try:
                answer = self.ask(action, functools.partial(call, self._admin))
            except Unavailable:
                self._disconnect()
                raise
            self._was_reached = True
            return answer

    def _disconnect(self) -> None:
        with self._lock:
            self.close(self._admin)
            self._admin = None

    def consumer(self, plan: ReadPlan) -> Consumer:
        return self.ask(CONNECT, lambda: self.adapter.Consumer(self.access, plan))

    def patiently(self, ask: Callable[[], Answer]) -> Answer:
        """Ask again through an outage, until a stop. If no broker ever answered, raise at once."""
        is_first = True
        while True:
            try:
                return ask()
            except Unavailable as error:
                if not self._was_reached or self.stop.wait(OUTAGE_RETRY_SECONDS):
                    raise
                if is_first:
                    log.warning("%s; retrying", error)
                is_first = False

    def offsets(self, partitions: Iterable[Partition], time_ms: int) -> Positions:
        if not (asked := list(partitions)):
            return {}
        return self._ask_admin("look up offsets", lambda admin: admin.offsets(asked, time_ms))

    def topics(self, names: Sequence[str]) -> dict[str, Topic]:
        """Describe topics that must exist."""
        started_at = time.monotonic()
        while True:
            found = self.describe(names)
            if not (missing := [name for name in names if name not in found]):
                self._seen |= found.keys()
                return found
            may_spread = missing[0] in self._seen and not self.stop.is_set()
            seconds = SPREAD_SECONDS if may_spread else MISSING_SECONDS
            if time.monotonic() - started_at > seconds:
                raise UserError(f"topic {missing[0]} does not exist at {self.options.brokers}")
            time.sleep(RETRY_SECONDS)

    def describe(self, names: Sequence[str]) -> dict[str, Topic]:
        return self._ask_admin(f"look up {' and '.join(names)}", lambda a: a.describe(names))

    def output(self, topic: str, config: Mapping[str, str]) -> int:
        """Create a topic with `config` if it is missing. Gives the most bytes it takes at once."""
        if not self.describe([topic]):
            self._create(topic, dict(config))
            self._seen.add(topic)
            self.topics([topic])
        # Not every user, or every service, shows a topic's settings.
        with contextlib.suppress(Refused):
            found = self._ask_admin(f"read the settings of {topic}", lambda a: a.config(topic))
            return int(found.get("max.message.bytes", DEFAULT_LIMIT_BYTES))
        return DEFAULT_LIMIT_BYTES

    def _create(self, topic: str, config: dict[str, str]) -> None:
        """A managed service may refuse some settings. The last in `config` are given up first."""
        refused: list[str] = []
        while True:
            try:
                action = f"create the missing topic {topic}"
                self._ask_admin(action, lambda admin: admin.create(topic, config))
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
                action = f"report offsets to group {group}"
                return self._ask_admin(action, lambda admin: admin.commit(group, positions))
            except Unavailable:
                if time.monotonic() > deadline or self._patience.has_run_out:
                    raise
                time.sleep(RETRY_SECONDS)
