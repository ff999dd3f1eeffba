"""Three analyses of a zeolite framework, each a plain function of a CIF file.

A framework is a net of tetrahedral atoms (T), joined through the oxygen atoms that they share.
"""

from collections import defaultdict
from itertools import combinations
from typing import Any, Dict, List, Set, Tuple

import gemmi
import numpy as np

LONGEST_BOND = 1.9  # Å
SAME_PLACE = 0.1  # Å
Result = Dict[str, Any]
Shift = Tuple[int, ...]  # in whole unit cells


class Framework:
    """The unit cell, filled by the file's own symmetry operators. Coordinates are fractional."""

    def __init__(self, path: str) -> None:
        block = gemmi.cif.read(path).sole_block()
        structure = gemmi.make_small_structure_from_block(block)
        listed = block.find_values("_symmetry_equiv_pos_as_xyz")
        self.operators = [gemmi.Op(gemmi.cif.as_string(text)) for text in listed]
        self.cell = structure.cell
        self.axes = np.array(self.cell.orthogonalization_matrix.tolist()).T
        orbits = defaultdict(list)
        for site in structure.sites:
            orbits[site.element.name].append(self.orbit(site.fract.tolist()))
        if guests := sorted(set(orbits) - {"Si", "O", "H"}):
            raise ValueError(f"not a bare silica framework: it holds {', '.join(guests)}")
        self.site_sizes = [len(orbit) for orbit in orbits["Si"]]
        self.t_atoms, self.oxygens = np.vstack(orbits["Si"]), np.vstack(orbits["O"])

    def orbit(self, position: List[float]) -> Any:
        images = np.array([op.apply_to_xyz(position) for op in self.operators])
        apart = images[:, None] - images
        same = np.linalg.norm((apart - apart.round()) @ self.axes, axis=2) < SAME_PLACE
        return images[np.unique(same.argmax(axis=1))] % 1

    def bonds(self) -> List[List[Tuple[int, Any, Any]]]:
        """For each oxygen, its T atoms: index, the shift to that copy, and the vector in Å."""
        found = []
        for oxygen in self.oxygens:
            apart = self.t_atoms - oxygen
            shifts = -apart.round().astype(int)
            vectors = (apart + shifts) @ self.axes
            near = np.flatnonzero(np.linalg.norm(vectors, axis=1) < LONGEST_BOND)
            found.append([(int(t), shifts[t].copy(), vectors[t].copy()) for t in near])
        return found


def density(path: str) -> Result:
    """The framework density is in T atoms per 1000 Å³."""
    framework = Framework(path)
    count, volume = len(framework.t_atoms), framework.cell.volume
    return {"t_atoms": count, "volume": round(volume, 1), "density": round(1e3 * count / volume, 2)}


def spread(values: List[float]) -> Result:
    return {f.__name__: f(values).round(3) for f in (np.mean, np.std)}


def geometry(path: str) -> Result:
    """T-O distances in Å, and T-O-T angles in degrees."""
    distances, angles = [], []
    for bonds in Framework(path).bonds():
        vectors = [vector for _, _, vector in bonds]
        distances += [np.linalg.norm(vector) for vector in vectors]
        for a, b in combinations(vectors, 2):
            cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
            angles.append(np.degrees(np.arccos(max(cosine, -1))))
    return {"distance": spread(distances), "angle": spread(angles)}


def shell_sizes(links: Dict[int, List[Tuple[int, Shift]]], start: int) -> List[int]:
    """How many T atoms are 1, 2, ... 10 links away."""
    inner: Set[Tuple[int, int, int, int]] = set()
    shell, sizes = {(start, 0, 0, 0)}, []
    for _ in range(10):
        reached = {
            (u, x + dx, y + dy, z + dz) for t, x, y, z in shell for u, (dx, dy, dz) in links[t]
        }
        inner, shell = shell, reached - shell - inner
        sizes.append(len(shell))
    return sizes


def topology(path: str) -> Result:
    """TD10, the mean number of T atoms within ten links, and the first site's shells."""
    framework = Framework(path)
    links = defaultdict(list)
    for bonds in framework.bonds():
        for (t, t_shift, _), (u, u_shift, _) in combinations(bonds, 2):
            links[t].append((u, tuple((u_shift - t_shift).tolist())))
            links[u].append((t, tuple((t_shift - u_shift).tolist())))
    firsts = np.cumsum([0, *framework.site_sizes[:-1]])
    shells = [shell_sizes(links, int(t)) for t in firsts]
    td10 = np.average([1 + sum(sizes) for sizes in shells], weights=framework.site_sizes)
    return {"sites": len(shells), "td10": round(td10, 1), "shells": " ".join(map(str, shells[0]))}
