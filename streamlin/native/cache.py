"""Keeps compiled kernels on disk.

numba's own cache notices edits only to a kernel's own file, and fails on a damaged entry. Here an
entry is one checksummed file, named after all the source that the kernel can reach, and after the
processor that it is for: this machine's own, or any that has the portable level.
"""

import contextlib
import functools
import hashlib
import itertools
import os
import pickle
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numba
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult

ROOT = Path(__file__).parent.parent
IMPORT = re.compile(rb"^from streamlin\.(?!settings)([\w.]+) import (\([^)]*|.*)", re.MULTILINE)
"""Settings reach a kernel only as its arguments."""
CHECKSUM_BYTES = 32
PORTABLE_LEVEL, PORTABLE_FEATURES = (
    ("x86-64-v3", {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe"})
    if platform.machine() == "x86_64"
    else ("generic", set())
)


def target_portable_level() -> None:
    """Call it before any kernel is imported. An older processor, or one that is named in
    NUMBA_CPU_NAME, stays the target."""
    if "NUMBA_CPU_NAME" not in os.environ and _has_portable_level(get_host_cpu_features()):
        os.environ.update(NUMBA_CPU_NAME=PORTABLE_LEVEL, NUMBA_CPU_FEATURES="")
        numba.config.reload_config()


def _has_portable_level(features: str) -> bool:
    return PORTABLE_FEATURES.issubset(features.split(","))


def folders() -> list[Path]:
    """New entries go to the last: the user's own, if the chosen one is read-only."""
    own = platformdirs.user_cache_path("streamlin")
    chosen = Path(os.environ.get("NUMBA_CACHE_DIR") or own)
    return [chosen, own] if os.path.isdir(chosen) and not os.access(chosen, os.W_OK) else [chosen]


@functools.cache
def source_digest(module: Path) -> bytes:
    """Of a module and all that it imports from this package, at any depth."""
    source = module.read_bytes()
    digest = hashlib.sha256(source)
    for package, names in IMPORT.findall(source):
        path = ROOT.joinpath(*package.decode().split("."))
        members = (path / name for name in re.findall(r"\w+", names.decode()))
        for imported in members if path.is_dir() else [path]:
            if imported.with_suffix(".py").is_file():
                digest.update(source_digest(imported.with_suffix(".py")))
    return digest.digest()


class KernelCache(NullCache):
    """An entry that cannot be read or written only means that the kernel compiles again."""

    write_faults: ClassVar[list[OSError]] = []

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _name(self, signature: Any, processor: tuple[str, str, str]) -> str:
        function = self._function
        key = hashlib.sha256(source_digest(Path(function.__code__.co_filename)))
        # An entry imports its module by name, and a file may move without changing.
        target = function.__module__, signature, processor, numba.__version__, sys.version
        key.update(repr(target).encode())
        return f"{function.__name__}-{key.hexdigest()[:24]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        system, _, features = own = target_context.codegen().magic_tuple()
        portable = [(system, PORTABLE_LEVEL, "")] if _has_portable_level(features) else []
        for processor, folder in itertools.product([own, *portable], folders()):
            # Another version's entry may name a class that has moved.
            with contextlib.suppress(OSError, ImportError, AttributeError):
                entry = (folder / self._name(sig, processor)).read_bytes()
                checksum, payload = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        payload, folder = serialize.dumps(cres._reduce()), folders()[-1]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
            os.chmod(file.name, 0o644)  # One user builds an image, and another runs it.
            os.replace(file.name, folder / self._name(sig, cres.codegen.magic_tuple()))
        except OSError as error:
            self.write_faults.append(error)
