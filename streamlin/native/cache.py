"""Keeps compiled kernels on disk.

numba's own cache notices edits only to a kernel's own file, and fails on a damaged entry. Here an
entry is one checksummed file, named after all the source that the kernel can reach.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

ROOT = Path(__file__).parent.parent
IMPORT = re.compile(rb"^from streamlin\.(?!settings)([\w.]+) import (\([^)]*|.*)", re.MULTILINE)
"""Settings reach a kernel only as its arguments."""
CHECKSUM_BYTES = 32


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

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        target = (
            function.__module__,
            signature,
            codegen.magic_tuple(),
            numba.__version__,
            sys.version,
        )
        key = hashlib.sha256(source_digest(Path(function.__code__.co_filename)))
        # An entry imports its module by name, and a file may move without changing.
        key.update(repr((function.__module__, target)).encode())
        folder = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("streamlin")
        return Path(folder, f"{function.__name__}-{key.hexdigest()[:24]}")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Another version's entry may name a class that has moved.
        with contextlib.suppress(OSError, ImportError, AttributeError):
            entry = self._path(sig, target_context.codegen()).read_bytes()
            checksum, payload = entry[:CHECKSUM_BYTES], entry[CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        payload = serialize.dumps(cres._reduce())
        with contextlib.suppress(OSError):
            path = self._path(sig, cres.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                file.write(hashlib.sha256(payload).digest() + payload)
            os.replace(file.name, path)
