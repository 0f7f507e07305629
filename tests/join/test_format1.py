"""Events that waited in a state of checkpoint format 1."""

import json
import shutil
from pathlib import Path

import pytest

from streamlin.settings.join import JoinOptions
from streamlin.state.store import Store
from tests.join.streams import status
from tests.pipelines import feed

FIXTURES = Path(__file__).parents[1] / "state/formats"


@pytest.mark.parametrize("name", ["1-binary", "1-multiclass"])
def test_they_move_to_files_and_all_still_join(tmp_path, name, small_pages):
    shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with Store(tmp_path) as store:
        store.save(*store.open({}))
        store.wait()
        pipeline, _ = store.open({})
        assert status(pipeline).events == expected["saved"][2] > 0
        feed(pipeline, expected["events"])
    assert status(pipeline).outcomes["joined"] == expected["joined"]
    assert pipeline.settings.join.pending_limit == JoinOptions().pending_limit
