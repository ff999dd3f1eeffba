"""What it costs to cut a FASTQ file into pieces and read each, plain and gzipped.

usage: pieces.py [MIB [PIECES]]

The file has 1,024 MiB and 64 pieces unless told otherwise. Every tool hands each piece to `cat`, on
all cores. The yardstick is one pass over the file, by `gzip -dcf`. GNU parallel cannot seek in a
packed file, so there it reads a pipe. It cuts at lines that begin with `@read`, which is only safe
since no quality line here does. seqkit writes plain pieces, which `cat` then reads.
"""

import gzip
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Dict, Sequence

from timing import MIB, SNUG, medians, print_ratios

BASES = bytes(b"ACGT"[i % 4] for i in range(256))
QUALITIES = bytes(b"@:FFFFF,"[i % 8] for i in range(256))
READ_LENGTH = 150


def write_reads(folder: Path, size: int) -> int:
    """Returns how many there are."""
    rng, count = random.Random(1), 0
    with open(folder / "reads.fq", "wb") as plain, gzip.open(folder / "reads.fq.gz", "wb", 1) as gz:
        while plain.tell() < size:
            block = b"".join(
                b"@read%09d\n%s\n+\n%s\n"
                % (
                    count + i,
                    rng.randbytes(READ_LENGTH).translate(BASES),
                    rng.randbytes(READ_LENGTH).translate(QUALITIES),
                )
                for i in range(1000)
            )
            plain.write(block)
            gz.write(block)
            count += 1000
    return count


def commands_for(name: str, records: int, block_bytes: int) -> Dict[str, Sequence[str]]:
    jobs = len(os.sched_getaffinity(0))
    snug = f"{name} --chunk {records} -- 'cat {{}} > /dev/null'"
    cut = f"--block {block_bytes} --recstart @read -j {jobs} 'cat > /dev/null'"
    lines = {"gzip -dcf": f"gzip -dcf {name}", "snug run": f"{SNUG} run {snug}"}
    lines["snug plan"] = f"{SNUG} plan {snug}"
    if shutil.which("parallel") and name.endswith(".gz"):
        lines["parallel --pipe"] = f"gzip -dc {name} | parallel --pipe {cut}"
    elif shutil.which("parallel"):
        lines["parallel --pipepart"] = f"parallel --pipepart -a {name} {cut}"
    if shutil.which("seqkit"):
        split = f"seqkit split2 -j {jobs} -s {records} -O parts"
        source = f"gzip -dc {name} | {split}" if name.endswith(".gz") else f"{split} {name}"
        lines["seqkit split2"] = f"{source} && cat parts/*"
    return {label: ["sh", "-c", line] for label, line in lines.items()}


def main(mebibytes: int = 1024, pieces: int = 64) -> None:
    for peer in "parallel", "seqkit":
        if not shutil.which(peer):
            print(f"{peer} is not installed, and is left out")
    with tempfile.TemporaryDirectory() as folder:

        def reset() -> None:
            for made in "snug-run", "parts":
                shutil.rmtree(Path(folder, made), ignore_errors=True)

        records = -(-write_reads(Path(folder), mebibytes * MIB) // pieces)
        for name in "reads.fq", "reads.fq.gz":
            commands = commands_for(name, records, mebibytes * MIB // pieces)
            title = f"{name}, {mebibytes:,} MiB in {pieces} pieces"
            costs = medians(commands, folder, 3, reset)
            print_ratios(title, {f"`{label}`": cost for label, cost in costs.items()})


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
