import io
import zipfile

import numpy as np
import pytest

from streamlin.errors import UserError
from streamlin.state import checkpoint
from streamlin.state.store import Store, load
from tests.join.streams import status
from tests.pipeline.test_pipeline import SETTINGS, events_for
from tests.pipelines import fed, feed, mixed, new, numeric, predicted, weights


def learn_and_save(folder, events, **given):
    with Store(folder) as store:
        pipeline, sources = store.open(given)
        found = feed(pipeline, events)
        store.save(pipeline, {"read": sources.get("read", 0) + len(events)})
    return found


def rewrite(path, change):
    """Give each member of a checkpoint to `change`, and keep what it returns."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as made:
        for name in old.namelist():
            made.writestr(name, change(name, old.read(name)))


@pytest.mark.parametrize("given", SETTINGS, ids=str)
def test_a_restart_changes_nothing(tmp_path, given):
    events, unbroken = events_for(given), new(**given)
    models = {name: value for name, value in given.items() if name == "model"}
    found = learn_and_save(tmp_path, events[:103], **given)
    found += learn_and_save(tmp_path, events[103:], **models)
    pipeline, sources = load(tmp_path, models)
    assert found == feed(unbroken, events)
    assert (pipeline.snapshot(), weights(pipeline)) == (unbroken.snapshot(), weights(unbroken))
    assert sources == {"read": len(events)}


@pytest.mark.parametrize("given", [{"basis": "linear"}, {"bias": False}, {"text": ["f0"]}], ids=str)
def test_other_settings_are_named_and_the_state_is_untouched(tmp_path, given):
    learn_and_save(tmp_path, numeric(10))
    before = (tmp_path / "checkpoint").read_bytes()
    with pytest.raises(UserError, match=f"--{next(iter(given))} is .* but was saved as"):
        learn_and_save(tmp_path, numeric(10), **given)
    assert (tmp_path / "checkpoint").read_bytes() == before


def test_settings_that_no_weight_depends_on_may_change(tmp_path):
    learn_and_save(tmp_path, numeric(100))
    learn_and_save(tmp_path, numeric(30), window="5m", threshold=0.3)
    model = load(tmp_path)[0].snapshot().models["logistic"]
    assert (model.lifetime.labelled, model.window.labelled, model.threshold) == (130, 30, 0.3)


def test_any_setting_may_change_while_nothing_has_been_accepted(tmp_path):
    learn_and_save(tmp_path, [{"a": 1, "y": "spam"}])
    assert len(learn_and_save(tmp_path, [{"a": 1, "y": "spam"}], positive="spam")) == 1


def test_damage_anywhere_is_named_and_never_a_fresh_start(tmp_path):
    learn_and_save(tmp_path, mixed(50))
    learn_and_save(tmp_path, mixed(50))
    path, expected = tmp_path / "checkpoint", weights(load(tmp_path)[0])
    whole = path.read_bytes()
    for place in range(0, len(whole), len(whole) // 60):
        path.write_bytes(whole[:place])
        with pytest.raises(UserError, match=r"cut off or damaged.*checkpoint\.previous"):
            learn_and_save(tmp_path, [])
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:  # Some of a zip file's bytes mean nothing.
            assert weights(load(tmp_path)[0]) == expected
        except UserError as error:
            assert "damaged" in str(error)
    path.unlink()
    assert load(tmp_path)[1] == {"read": 50}


def test_any_order_of_array_and_any_float_come_back_as_they_were():
    table, file = np.arange(12.0).reshape(3, 4), io.BytesIO()
    arrays = [np.asfortranarray(table), table[::2, 1:], table.T, np.empty((0, 3)), np.array(7)]
    floats = [-np.inf, np.inf, np.nan, np.float64(0.1), None]
    checkpoint.write(file, {"parts": {"arrays": arrays, "floats": floats}})
    found = checkpoint.read(file, "")["parts"]
    np.testing.assert_equal(found, {"arrays": arrays, "floats": floats})


def test_a_newer_format_is_named(tmp_path):
    learn_and_save(tmp_path, numeric(5))
    rewrite(tmp_path / "checkpoint", lambda _, data: data.replace(b'"format":3', b'"format":99'))
    with pytest.raises(UserError, match="format 99, from a newer streamlin"):
        load(tmp_path)


def test_a_failed_write_is_named_and_the_last_checkpoint_stands(tmp_path):
    learn_and_save(tmp_path, numeric(5))
    (tmp_path / "checkpoint.new").symlink_to("/dev/full")
    with pytest.raises(UserError, match="No space left"):
        learn_and_save(tmp_path, numeric(5))
    assert load(tmp_path)[1] == {"read": 5}


def test_one_process_at_a_time_and_only_its_user(tmp_path):
    folder = tmp_path / "state"
    with Store(folder), pytest.raises(UserError, match="another process"):
        learn_and_save(folder, [])
    learn_and_save(folder, numeric(5))
    assert [path.stat().st_mode & 0o077 for path in (folder, folder / "checkpoint")] == [0, 0]


def test_the_published_model_predicts_the_same_and_holds_no_events():
    pipeline, events = fed(mixed(300, late=0.5), model=["logistic", "knn"]), mixed(20, seed=1)
    served = checkpoint.loads(checkpoint.dumps(pipeline))
    assert predicted(served, *events) == predicted(pipeline, *events)
    assert status(served).events == 0 < status(pipeline).events
    with pytest.raises(UserError, match="river model"):
        checkpoint.dumps(new(model=["knn"]))
