"""The helper process: copies a shard and optimises the copy, which holds the GIL for many seconds.

It is run by file name, so that it imports neither this package nor the host's `__main__`.
"""

import errno
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

_CHUNK = 2**16


def allocated(folder: Path) -> int:
    """Bytes really on disk. The engine's files are mostly holes."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += _allocated(Path(parent, name))
    return total


def _allocated(path: Path) -> int:
    status = path.stat()
    return int(getattr(status, "st_blocks", status.st_size // 512)) * 512


def copy_shard(source: Path, target: Path, reserve: int) -> None:
    """Only if there is room to optimise the copy too, which writes it all once more."""
    if shutil.disk_usage(source).free < (needed := reserve + 2 * allocated(source)):
        raise OSError(errno.ENOSPC, f"Copying the shard needs {needed >> 20} MiB of free disk")
    shutil.copytree(source, target, copy_function=_copy_sparse)


def _copy_sparse(source: str, target: str) -> None:
    zeros = bytes(_CHUNK)
    with Path(source).open("rb", buffering=0) as old, Path(target).open("wb") as new:
        while chunk := old.read(_CHUNK):
            if zeros.startswith(chunk):
                new.seek(len(chunk), os.SEEK_CUR)
            else:
                new.write(chunk)
        new.truncate()


def sync(path: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):  # Windows cannot open a folder
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _optimize(folder: Path, vector: str, size: int) -> None:
    import qdrant_edge as edge

    config = None
    if vector:  # mapped, or the host would pause to read them all as it switches over
        mapped = edge.EdgeVectorParams(size, edge.Distance.Cosine, memory=edge.Memory.Cold)
        config = edge.EdgeConfig({vector: mapped}, {"unused": edge.EdgeSparseVectorParams()})
    shard = edge.EdgeShard.load(str(folder), config)
    shard.optimize()
    shard.flush()  # only now is the space of deleted points given back
    shard.close()
    for path in folder, *folder.rglob("*"):
        sync(path)
    # The engine drops what it wrote from the page cache. Read it back, or the host's first lookups will.
    for path in filter(Path.is_file, folder.glob("segments/**/*")):
        with path.open("rb", buffering=0) as file:
            for _ in range(_allocated(path) // _CHUNK + 1):
                file.read(_CHUNK)


def _die_with_the_host() -> None:
    """Its death closes our input, which raises a fatal SIGIO. A watching thread would never get the GIL."""
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)


def main(packages: str, source: str, target: str, reserve: str, vector: str, size: str) -> None:
    _die_with_the_host()
    sys.path.append(packages)
    try:
        copy_shard(Path(source), Path(target), int(reserve))
        print("copied", flush=True)
        if hasattr(os, "nice"):
            os.nice(10)
        _optimize(Path(target), vector, int(size))
        print("done", flush=True)
    except BrokenPipeError:  # the host died, and nobody else is waiting for this copy
        shutil.rmtree(target, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
