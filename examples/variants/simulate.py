"""Writes a random genome, paired reads of three samples on two lanes, a sheet of them, and the
variants that were planted, all in the working directory. The seed is fixed."""

import gzip
import random
from pathlib import Path

GENOME, FRAGMENT, READ = 5000, 300, 100
PAIRS_IN_A_LANE, VARIANTS_IN_A_SAMPLE, ERROR_RATE = 400, 4, 0.002
COMPLEMENT = str.maketrans("ACGT", "TGCA")

rng = random.Random(1)


def other_base(base: str) -> str:
    return rng.choice("ACGT".replace(base, ""))


def record(name: str, bases: str) -> str:
    read = "".join(other_base(base) if rng.random() < ERROR_RATE else base for base in bases)
    return f"@{name}\n{read}\n+\n{'I' * len(read)}\n"


def write_lane(stem: str, genome: str) -> str:
    """Returns the two paths, as cells of the sheet."""
    paths = [f"reads/{stem}_R{end}.fastq.gz" for end in (1, 2)]
    with gzip.open(paths[0], "wt") as first, gzip.open(paths[1], "wt") as second:
        for pair in range(PAIRS_IN_A_LANE):
            start = rng.randrange(GENOME - FRAGMENT)
            fragment = genome[start:start + FRAGMENT]
            if rng.random() < 0.5:
                fragment = fragment.translate(COMPLEMENT)[::-1]
            first.write(record(f"{stem}.{pair}", fragment[:READ]))
            second.write(record(f"{stem}.{pair}", fragment.translate(COMPLEMENT)[::-1][:READ]))
    return ",".join(paths)


def main() -> None:
    reference = "".join(rng.choices("ACGT", k=GENOME))
    sheet, planted = ["sample,lane,r1,r2"], []
    places = rng.sample(range(FRAGMENT, GENOME - FRAGMENT, 50), 3 * VARIANTS_IN_A_SAMPLE)
    Path("reads").mkdir(exist_ok=True)
    for sample in ("A", "B", "C"):
        genome = list(reference)
        for _ in range(VARIANTS_IN_A_SAMPLE):
            at = places.pop()
            genome[at] = other_base(reference[at])
            planted.append(f"{sample}\t{at + 1}\t{reference[at]}\t{genome[at]}")
        for lane in ("L1", "L2"):
            sheet.append(f"{sample},{lane},{write_lane(f'{sample}_{lane}', ''.join(genome))}")
    Path("ref.fa").write_text(f">chr1\n{reference}\n")
    Path("planted.tsv").write_text("\n".join(planted) + "\n")
    Path("samples.csv").write_text("\n".join(sheet) + "\n")


if __name__ == "__main__":
    main()
