"""The worker behind --python: calls one function for each task that snug hands it.

It is built into the binary, and runs as `python3 -c SOURCE FILE_OR_MODULE:FUNCTION` under
Python 3.6 or later, with the standard library alone.
"""

import sys

# Python put the working directory first, where a user's json.py would shadow ours.
USER_PATH = [sys.path.pop(0)] if sys.path[:1] == [""] else []

import importlib  # noqa: E402
import importlib.machinery  # noqa: E402
import importlib.util  # noqa: E402
import inspect  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402
import traceback  # noqa: E402
from typing import IO, Any, Callable, Dict, List, Optional  # noqa: E402

Task = Dict[str, Any]
Function = Callable[..., Any]
ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")
FIELDS = ("id", "attempt", "out", "checkpoint", "row", "mem", "time", "cpus")


def unescape(value: Any) -> Any:
    """Undoes snug's \\xNN escape, so that a file name that is not UTF-8 still opens."""
    if isinstance(value, dict):
        return {unescape(key): unescape(item) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    return os.fsdecode(ESCAPE.sub(lambda match: bytes([int(match[1], 16)]), value.encode()))


def import_file(path: str) -> Any:
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    name = os.path.splitext(os.path.basename(path))[0]
    if name in sys.modules:
        name += "_task"
    loader = importlib.machinery.SourceFileLoader(name, os.path.abspath(path))
    spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def load(target: str) -> Function:
    where, _, name = target.rpartition(":")
    is_file = where.endswith(".py") or os.sep in where
    found: Any = import_file(where) if is_file else importlib.import_module(where)
    for part in name.split("."):
        found = getattr(found, part)
    if not callable(found):
        raise TypeError("'{}' in {} is not a function".format(name, where))
    function: Function = found
    return function


def later_parameters(function: Function) -> List[inspect.Parameter]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # written in C
        return []
    return [p for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def arguments(task: Task, parameters: List[inspect.Parameter]) -> Dict[str, Any]:
    """What the function asks for by name, after its first parameter."""
    offered = {**(task["row"] or {}), **task["values"], **{name: task[name] for name in FIELDS}}
    return {
        p.name: offered[p.name]
        for p in parameters
        if p.name in offered and (offered[p.name] is not None or p.default is p.empty)
    }


def plain(value: Any) -> Any:
    """What json cannot write by itself: numpy and pandas values, and a few of Python's own."""
    if hasattr(value, "columns") and hasattr(value, "to_dict"):
        return value.to_dict("records")
    if hasattr(value, "dtype") and value.dtype == "longdouble":
        value = value.astype(float)
    for method in ("to_dict", "tolist", "isoformat", "__fspath__"):
        if hasattr(value, method):
            return getattr(value, method)()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, (set, frozenset, range)):
        return list(value)
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    raise TypeError("the result holds a {}, which JSON cannot".format(type(value).__name__))


def with_plain_keys(value: Any) -> Any:
    if isinstance(value, dict):
        keys = (key.item() if hasattr(key, "item") else key for key in value)
        return {
            str(key) if isinstance(key, tuple) else key: with_plain_keys(item)
            for key, item in zip(keys, value.values())
        }
    return list(map(with_plain_keys, value)) if isinstance(value, (list, tuple)) else value


ENCODER = json.JSONEncoder(default=plain, ensure_ascii=False, separators=(",", ":"))


def encode(answer: Dict[str, Any]) -> bytes:
    try:
        text = ENCODER.encode(answer)
    except TypeError:  # perhaps only a key, such as a numpy integer
        text = ENCODER.encode(with_plain_keys(answer))
    return text.encode("utf-8", "replace") + b"\n"


def failure(error: BaseException, fatal: bool = False) -> bytes:
    """Prints the traceback, without this file's frames, and returns the answer."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    text = "{}: {}".format(type(error).__name__, error) if str(error) else type(error).__name__
    answer = {"error": text, "fatal": fatal and not isinstance(error, MemoryError)}
    return encode(answer)


def call(function: Function, parameters: List[inspect.Parameter], task: Task) -> bytes:
    for name, value in task["env"].items():
        if os.environ.get(name) != value:
            os.environ[name] = value
    if task["cwd"]:
        os.chdir(task["cwd"])
    first = task["row"] if task["input"] is None else task["input"]
    try:
        result = function(first, **arguments(task, parameters)) if parameters else function(first)
        return encode({"result": result})
    except SystemExit as error:
        return failure(error) if error.code else encode({"result": None})
    except Exception as error:
        return failure(error)


def channel(variable: str, mode: str) -> IO[bytes]:
    """The protocol's descriptors are kept from programs that the function starts."""
    descriptor = int(os.environ.pop(variable))
    os.set_inheritable(descriptor, False)
    return os.fdopen(descriptor, mode)


def flush_logs() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()


def serve(target: str) -> None:
    tasks, answers = channel("SNUG_WORKER_IN", "rb"), channel("SNUG_WORKER_OUT", "wb")
    worker_pid = os.getpid()
    function: Optional[Function] = None
    parameters: List[inspect.Parameter] = []
    for line in tasks:
        task = json.loads(line.decode())
        try:
            if function is None:
                function = load(target)
                parameters = later_parameters(function)
        except (Exception, SystemExit) as error:
            answer = failure(error, fatal=True)
        else:
            answer = call(function, parameters, unescape(task) if b"\\x" in line else task)
        flush_logs()
        if os.getpid() != worker_pid:  # a fork that returned from the function
            os._exit(0)
        answers.write(answer)
        answers.flush()


if __name__ == "__main__":
    sys.path[:0] = USER_PATH
    sys.argv = sys.argv[1:]
    serve(sys.argv[0])
