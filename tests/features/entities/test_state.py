"""The past of entities in checkpoints, rollbacks and replicas."""

import pytest

from streamlin.errors import UserError
from streamlin.features.entities import changelog, updates
from streamlin.features.entities.history import History
from streamlin.features.entities.summaries import EVENTS, SHARES, STREAK
from streamlin.features.entities.table import ACTIVITY, LABELS
from streamlin.state.checkpoint import dumps, loads
from streamlin.state.requests import ask
from streamlin.state.rollback import Rollback
from streamlin.state.store import Store, load, read_state
from tests.features.entities.streams import BOTH, contents, past_of, payments
from tests.pipelines import fed, feed, learned, new, predicted

ROWS = payments(3000, delay=100, cards=900)
QUESTIONS = [{"card": f"card-{n}", "shop": f"shop-{n}", "amount": 50.5} for n in range(20)]


@pytest.fixture(autouse=True)
def small_files(monkeypatch):
    monkeypatch.setattr(changelog, "LEAST_ROWS", 50)


def resume(folder, rows, saves=True, **given):
    with Store(folder) as store:
        pipeline, _ = store.open(given)
        found = feed(pipeline, rows, 100)
        if saves:
            store.save(pipeline, {})
    return found


def files(folder):
    return {path.name: path.stat().st_size for path in folder.glob("waiting/entities-*")}


def test_restarts_and_crashes_give_an_unbroken_run(tmp_path):
    whole, found = new(**BOTH), []
    expected = feed(whole, ROWS)
    for start in range(0, len(ROWS), 700):
        resume(tmp_path, ROWS[start + 50 :][:900], saves=False, **BOTH)
        found += resume(tmp_path, ROWS[start : start + 700], **BOTH)
    assert found == expected
    assert contents(load(tmp_path)[0]) == contents(whole)
    assert learned(load(tmp_path)[0]) == learned(whole)


def test_a_checkpoint_costs_what_has_changed_and_old_files_go(tmp_path):
    def users(numbers):
        return [{"user": number, "y": number % 2} for number in numbers]

    resume(tmp_path, users(range(4000)), entity=["user"])
    before = files(tmp_path)
    resume(tmp_path, users(range(10)))
    parts = read_state(tmp_path)["parts"]
    assert (files(tmp_path), len(parts["entities"]["latest"])) == (before, 10)
    resume(tmp_path, users([*range(4000)] * 6))
    for _ in range(2):
        resume(tmp_path, users([1]))
    assert sum(files(tmp_path).values()) < 2.2 * sum(before.values())


def test_a_damaged_file_is_named_and_there_is_a_way_on(tmp_path):
    resume(tmp_path, ROWS[:1000], **BOTH)
    name = read_state(tmp_path)["parts"]["entities"]["files"][0]
    (tmp_path / "waiting" / name).write_bytes(b"damaged")
    with pytest.raises(UserError, match=f'{name} is missing or damaged.*--entity ""'):
        resume(tmp_path, ROWS[1000:1100])
    resume(tmp_path, ROWS[1000:1100], entity=[""])
    assert resume(tmp_path, ROWS[1100:1200], **BOTH)


def test_an_entity_is_added_and_dropped_while_events_wait(tmp_path):
    resume(tmp_path, ROWS[:1000], time="t", entity=["shop"])
    resume(tmp_path, ROWS[1000:3000], entity=["shop", "card"])
    both = load(tmp_path)[0]
    shops = [shop for (shop,) in past_of(fed(ROWS[:3000], time="t", entity=["shop"]), *QUESTIONS)]
    assert [shop for _, shop in past_of(both, *QUESTIONS)] == shops
    assert both.entities.history.counts().held > 500
    resume(tmp_path, ROWS[3000:3100], entity=["shop"])
    assert load(tmp_path)[0].entities.history.counts().held == 20
    resume(tmp_path, ROWS[3100:3102], entity=["card"])
    assert load(tmp_path)[0].entities.history.counts().held <= 2


def test_a_lower_limit_keeps_the_newest(tmp_path):
    resume(tmp_path, [{"user": number, "y": 1} for number in range(9000)], entity=["user"])
    resume(tmp_path, [{"user": "last", "y": 0}], entity_megabytes=1)
    pipeline = load(tmp_path)[0]
    counts = pipeline.entities.history.counts()
    assert (counts.held + counts.evicted, counts.bytes <= 1e6) == (9001, True)
    found = past_of(pipeline, *({"user": user} for user in (0, 4000, 8999, "last")))
    assert [user[STREAK] for (user,) in found] == [0, 16, 16, -16]


@pytest.mark.parametrize("rewind", [False, True])
def test_a_rollback_takes_back_what_labels_wrote(tmp_path, rewind):
    good, later = payments(1000), payments(500, seed=1, first=1010)
    resume(tmp_path, good, **BOTH)
    resume(tmp_path, [row | {"y": 1 - row["y"]} for row in later])
    questions = [question | {"t": later[-1]["t"]} for question in QUESTIONS]
    spoiled, sound = (past_of(one, *questions) for one in (load(tmp_path)[0], fed(good, **BOTH)))
    ask(tmp_path, Rollback(1, rewind=rewind))
    found = past_of(load(tmp_path)[0], *questions)
    for (_, shop), (_, bad), (_, before) in zip(found, spoiled, sound, strict=True):
        assert shop[STREAK:16] == before[STREAK:16] != bad[STREAK:16]
        assert shop[EVENTS : EVENTS + 5] == (before if rewind else bad)[EVENTS : EVENTS + 5]
    assert resume(tmp_path, payments(300, first=2000))


def test_a_replica_follows_and_a_new_one_needs_only_the_last_message_of_each_key(monkeypatch):
    monkeypatch.setattr(updates, "PAGE_ROWS", 8)
    monkeypatch.setattr(updates, "CHANGES_A_PAGE", 8)
    learner = new(**BOTH, entity_megabytes=1)
    history, copy, topic = learner.entities.history, History(learner.settings.entities), {}
    sources = [updates.Updates(history, kind) for kind in (ACTIVITY, LABELS)]

    def send(rows):
        feed(learner, rows)
        messages = [updates.encoded(history, one) for source in sources for one in source.take()]
        for key, value in messages:
            updates.apply(copy, value)
            topic.pop(key, None)
            topic[key] = value
        return len(messages)

    send([{"card": number, "t": ROWS[0]["t"]} for number in range(7000)])
    for start in range(0, len(ROWS) - 2, 500):
        send(ROWS[:-2][start : start + 500])
    assert 0 < send(ROWS[-2:]) <= 2
    assert history.counts().evicted
    newcomer = History(learner.settings.entities)
    for value in topic.values():
        updates.apply(newcomer, value)
    for followed in (copy, newcomer):
        replica = loads(dumps(learner))
        replica.entities.history = followed
        assert contents(replica) == contents(learner)
        assert predicted(replica, *QUESTIONS) == predicted(learner, *QUESTIONS)
        assert followed.counts() == history.counts()


def test_the_guard_takes_back_what_flipped_labels_wrote_and_leaves_no_files_behind(tmp_path):
    rows = payments(5000, cards=200)
    resume(
        tmp_path,
        rows[:4000] + [row | {"y": 1 - row["y"]} for row in rows[4000:]],
        guard=True,
        **BOTH,
    )
    pipeline = load(tmp_path)[0]
    assert pipeline.snapshot().guard == "stopped"
    found = past_of(pipeline, *QUESTIONS)
    assert [shop[SHARES + 3] > 0 for _, shop in found] == [n % 5 == 0 for n in range(20)]
    assert len(files(tmp_path)) < 30
