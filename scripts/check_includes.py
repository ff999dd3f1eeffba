"""Checks that includes go only the way that the architecture allows (docs/architecture.md)."""

import re
import sys
from pathlib import Path
from typing import Dict

FOR_ALL = {"base", "model", "os"}
# What else each folder may include.
MAY_USE: Dict[str, str] = {
    "coordinator": "agent allocation learn plan command settings scheduler store policy",
    "agent": "allocation plan command host settings scheduler store policy input",
    "allocation": "settings scheduler store policy diagnose",
    "learn": "plan store policy",
    "report": "learn plan store policy input",
    "plan": "command host settings scheduler store policy diagnose input formula",
    "command": "host scheduler diagnose input formula",
    "host": "scheduler",
    "settings": "scheduler input formula",
    "scheduler": "",
    "store": "",
    "policy": "formula",
    "diagnose": "",
    "input": "formula",
    "formula": "",
    "os": "",
    "model": "",
    "base": "",
}
MAY_USE["cli"] = " ".join(MAY_USE)
# A library that one module hides from the rest.
ONLY_IN = {"yaml.h": "settings/document"}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def fault(source: str, quote: str, header: str) -> str:
    """Why `source`, a path under src/, may not include the header; empty if it may."""
    folder = source.split("/")[0]
    if folder not in MAY_USE:
        return f"{folder}/ is not in the architecture"
    if quote == "<":
        for prefix, module in ONLY_IN.items():
            if header.startswith(prefix) and not source.startswith(module):
                return f"only {module} may include <{header}>"
        return ""
    parts = header.split("/")
    if len(parts) > 2 and parts[0] == "scheduler" and source.split("/")[:2] != parts[:2]:
        return f"only scheduler/{parts[1]}/ may include {header}"
    allowed = {folder, *MAY_USE[folder].split()} | (FOR_ALL if folder != "base" else set())
    if "/" in header and header.split("/")[0] not in allowed:
        return f"{folder}/ may not include {header}"
    return ""


def main(src: Path) -> int:
    faults = 0
    for path in sorted(src.rglob("*.[ch]")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            match = INCLUDE.match(line)
            why = match and fault(str(path.relative_to(src)), match[1], match[2])
            if why:
                print(f"{path}:{number}: {why}")
                faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "src")))
