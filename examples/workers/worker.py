"""A worker in Python: snug run FILE... --worker -- python3 worker.py"""

import json
import os
import sys
from typing import Dict


def count_lines(path: str) -> Dict[str, int]:
    with open(path, "rb") as file:
        return {"lines": sum(1 for _ in file)}


def main() -> None:
    tasks = os.fdopen(int(os.environ["SNUG_WORKER_IN"]), encoding="utf-8")
    answers = os.fdopen(int(os.environ["SNUG_WORKER_OUT"]), "w")
    for line in tasks:
        answer: Dict[str, object]
        task = json.loads(line)
        os.environ.update(task["env"])  # the task's own TMPDIR, among others
        try:
            answer = {"result": count_lines(task["input"])}
        except OSError as error:
            answer = {"error": str(error)}
        sys.stdout.flush()  # so that what was printed goes into this task's log
        print(json.dumps(answer), file=answers, flush=True)


main()
