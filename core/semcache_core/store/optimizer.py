"""The helper process: optimises a copy of a shard, since doing so holds the GIL for many seconds.

It is run by file name, so that it imports neither this package nor the host's `__main__`.
"""

import os
import shutil
import sys
from pathlib import Path


def main(packages: str, folder: str, parent: str, vector: str, size: str) -> None:
    sys.path.append(packages)
    import qdrant_edge as edge

    if hasattr(os, "nice"):
        os.nice(10)
    config = None
    if vector:  # mapped, or the host would pause to read them all as it switches over
        mapped = edge.EdgeVectorParams(int(size), edge.Distance.Cosine, memory=edge.Memory.Cold)
        config = edge.EdgeConfig({vector: mapped}, {"unused": edge.EdgeSparseVectorParams()})
    shard = edge.EdgeShard.load(folder, config)
    shard.optimize()
    shard.flush()  # only now is the space of deleted points given back
    shard.close()
    if sys.platform != "win32" and os.getppid() != int(parent):
        shutil.rmtree(folder, ignore_errors=True)  # the host died, and nobody else is waiting for this copy
    elif Path(folder).exists():
        print("done")


if __name__ == "__main__":
    main(*sys.argv[1:])
