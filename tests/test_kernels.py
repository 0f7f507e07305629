"""`streamlin compile`, and the cache that it fills."""

import ast
import json
import os
import platform
import stat
import subprocess
import sys
from pathlib import Path

import numba
import platformdirs
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from streamlin.native import cache
from streamlin.native.compile import kernel
from tests import commands
from tests.services import events, labels, unlabelled

pytestmark = pytest.mark.timeout(1800)

ONLY_AFTER_DAMAGE = {"count_notes"}
OPTIONS = [
    "--guard --entity kind --time at --window 1h --label-delay 50 --segment kind --compare b",
    "--model network --explain 2 --threshold top:0.1 --text note",
    "--model network --multiclass --explain 2 --class-probabilities --weight code",
    "--basis rbf --l1 0.01 --schedule inverse --mini-batch 4 --expire-negative --pending-age 1s",
]


@pytest.fixture(scope="session")
def compiled():
    """Kept between runs, since it takes minutes. Only `compile` writes to it."""
    folder = platformdirs.user_cache_path("streamlin-tests")
    commands.run("compile", env={"NUMBA_CACHE_DIR": str(folder)}, timeout=1800)
    return folder


@pytest.fixture
def image(compiled, tmp_path):
    """The variables of a process that has those kernels alone, and must compile no other."""
    (folder := tmp_path / "kernels").mkdir()
    for entry in compiled.iterdir():
        (folder / entry.name).symlink_to(entry)
    yield {"NUMBA_CACHE_DIR": str(folder)}
    missed = [entry.name for entry in folder.iterdir() if not entry.is_symlink()]
    assert not missed, "call these in streamlin/service/rehearsal.py"


def stream():
    return [
        event | {"at": 1_700_000_000 + n, "code": 100 + n % 7, "note": f"née {n % 5} on 2024-01-13"}
        for n, event in enumerate(events(1500))
    ]


def python(code, env):
    subprocess.run([sys.executable, "-c", code], env=os.environ | env, check=True)


def test_every_kernel_is_compiled(compiled):
    declared = {
        node.name
        for path in cache.ROOT.rglob("*.py")
        for node in ast.parse(path.read_bytes()).body
        if "kernel" in map(ast.unparse, getattr(node, "decorator_list", ()))
    }
    missed = declared - {entry.name.partition("-")[0] for entry in compiled.iterdir()}
    assert missed == ONLY_AFTER_DAMAGE, "call the others in streamlin/service/rehearsal.py"


@pytest.mark.parametrize("options", OPTIONS)
def test_commands_on_files_compile_nothing(image, tmp_path, options):
    some, place = stream(), {"env": image, "cwd": tmp_path}
    late = unlabelled(some[:500]) + labels(some[:500])
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(event) + "\n" for event in late))
    pyarrow.csv.write_csv(pa.Table.from_pylist(some[500:1000]), tmp_path / "b.csv")
    pyarrow.parquet.write_table(pa.Table.from_pylist(some[1000:]), tmp_path / "c.parquet")
    files, outputs = ("a.jsonl", "b.csv", "c.parquet"), ("--state", "s", "--predictions", "p.csv")
    commands.run("replay", *files, *outputs, *options.split(), "--report", "r.html", **place)
    commands.run("predict", "b.csv", *outputs, "--explain", 3, **place)
    commands.run("inspect", "--state", "s", **place)


def test_kafka_commands_compile_nothing(image, any_kafka):
    kafka, some = any_kafka, stream()
    topic = kafka.topic(unlabelled(some) + labels(some))
    packed, models = kafka.broker.topic(), kafka.broker.name()
    ending = {"env": image, "until_end": True}
    with kafka.start("pack", topic=topic, packed_topic=packed, group=topic, **ending) as packer:
        assert packer.process.wait(commands.TIMEOUT_SECONDS) == 0
    outputs = {"model_topic": models, "predictions_topic": kafka.broker.topic()}
    with kafka.start(topic=packed, entity="kind", **outputs, **ending) as learner:
        assert learner.process.wait(commands.TIMEOUT_SECONDS) == 0
    with kafka.start("serve", env=image, model_topic=models) as replica:
        replica.wait_for("ready", 1)
        assert replica.request("/predict?explain=2", some[0])[0] == 200


def test_the_python_classes_compile_nothing(image):
    code = """if True:
        import numpy, streamlin
        for kind in (streamlin.LogisticRegression, streamlin.Perceptron, streamlin.Network):
            for options in ({}, {"multiclass": True}, {"entity": ["b"]}):
                model = kind(**options)
                model.learn_one({"a": 1.0, "b": "x"}, 1)
                model.predict_proba_one({"a": 1.0})
            kind().learn_many(numpy.eye(4), [0, 1, 0, 1])
    """
    python(code, image)


def test_portable_kernels_give_the_bits_of_this_processor_s_own(image, tmp_path):
    commands.run("simulate", "noisy", "--events", 5000, "--output", "a.csv", cwd=tmp_path)
    for name, env in (("own.csv", None), ("portable.csv", image)):
        arguments = "a.csv", "--model", "network", "--predictions", name
        commands.run("replay", *arguments, env=env, cwd=tmp_path)
    assert (tmp_path / "own.csv").read_bytes() == (tmp_path / "portable.csv").read_bytes()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has levels")
def test_an_older_processor_compiles_its_own(tmp_path):
    module = "from streamlin.native.compile import kernel\nkernel(lambda number: 2 * number)(1)"
    (tmp_path / "small.py").write_text(module)
    env = {"NUMBA_CACHE_DIR": str(folder := tmp_path / "kernels"), "PYTHONPATH": str(tmp_path)}
    python("from streamlin.native import cache; cache.target_portable_level(); import small", env)
    python("import small", env)
    assert len(os.listdir(folder)) == 1
    python(
        "import small", env | {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "+sse4.2,-avx2"}
    )
    assert len(os.listdir(folder)) == 2


def doubled(number):
    return 2 * number


def test_a_read_only_cache_is_read_and_new_kernels_go_to_the_user_s(tmp_path, monkeypatch):
    shipped, own = tmp_path / "shipped", tmp_path / "own"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(shipped))
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: own)
    assert kernel(doubled)(1) == 2
    (entry,) = shipped.iterdir()
    assert entry.stat().st_mode & stat.S_IROTH
    monkeypatch.setattr(os, "access", lambda *_: False)  # To root, every folder is writable.
    for hits in ([(numba.int64,)], [(numba.int64,), (numba.float64,)]):
        again = kernel(doubled)
        assert (again(2), again.compile((numba.float64,))(0.25)) == (4, 0.5)
        assert list(again.stats.cache_hits) == hits
    assert len(os.listdir(shipped)) == len(os.listdir(own)) == 1


def test_compile_fails_if_it_cannot_keep_the_kernels():
    assert "Not a directory" in commands.refusal(
        "compile", env={"NUMBA_CACHE_DIR": str(Path(__file__, "kernels"))}
    )
