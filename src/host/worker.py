"""The worker behind --python: calls one function for each task that snug hands it.

It is built into the binary, and runs as `python3 -c SOURCE FILE_OR_MODULE:FUNCTION [fork]` under
Python 3.6 or later, with the standard library alone.
"""

import sys

# Python put the working directory first, where a user's json.py would shadow ours.
USER_PATH = [sys.path.pop(0)] if sys.path[:1] == [""] else []

import ast  # noqa: E402
import atexit  # noqa: E402
import contextlib  # noqa: E402
import gc  # noqa: E402
import importlib  # noqa: E402
import importlib.machinery  # noqa: E402
import importlib.util  # noqa: E402
import inspect  # noqa: E402
import itertools  # noqa: E402
import json  # noqa: E402
import mmap  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402
import resource  # noqa: E402
import select  # noqa: E402
import signal  # noqa: E402
import textwrap  # noqa: E402
import time  # noqa: E402
import traceback  # noqa: E402
from typing import IO, Any, Callable, Dict, List, Optional  # noqa: E402

Task = Dict[str, Any]
Function = Callable[..., Any]
ESCAPE = re.compile(rb"\\x([0-9a-fA-F]{2})")
# Slow to import, and after that holding no state that a fork must not share, but for a seed.
SHAREABLE = re.compile(r"(numpy|scipy|pandas)(\.[a-z]\w*)?")
NOT_IN_A_NAME = re.compile(r"[.-]")  # so that features.out is features_out
DICT_METHODS = ("get", "items", "keys", "values", "pop", "copy", "update", "setdefault")
START_DIR = os.getcwd()
INSTALLED = os.path.dirname(os.__file__) + os.sep
MARKER = type(sys)("_snug_marker")
THREAD_GRACE_S = 10
IDLE_PLACES = (("queue", "get", "wait"), ("socketserver", "serve_forever", "select"))
DECODER = json.JSONDecoder()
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
    name, suffix = os.path.splitext(os.path.basename(path))
    importable = suffix == ".py" and "." not in name and name not in sys.modules
    if not importable:
        name = "__mp_main__"
    loader = importlib.machinery.SourceFileLoader(name, os.path.abspath(path))
    spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if not importable:  # a process pool then loads it by path, as it does a main script
        module.__spec__ = None
        sys.modules["__main__"] = module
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


def parameters_of(function: Function) -> List[inspect.Parameter]:
    options: Dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # it would evaluate annotations, whose names may not exist
        options["annotation_format"] = importlib.import_module("annotationlib").Format.STRING
    try:
        return list(inspect.signature(function, **options).parameters.values())
    except (TypeError, ValueError):  # written in C
        return []


def is_named(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)


def later_parameters(function: Function) -> List[inspect.Parameter]:
    if inspect.isfunction(function) and not vars(function):  # undecorated, so its code tells
        if function.__code__.co_argcount == 1 and not function.__code__.co_kwonlyargcount:
            return []
    return list(filter(is_named, parameters_of(function)[1:]))


def uses_as_row(function: Function, name: str, depth: int = 0) -> bool:
    """Whether the function's source treats that parameter as the dict of a whole row, or hands it
    to a function that does. This tells f(sample) with sample["reads"] from f(sample) that wants
    the column `sample`."""

    def is_it(node: Any) -> bool:
        return isinstance(node, ast.Name) and node.id == name

    def hands_on(call: Any) -> bool:
        if any(word.arg is None and is_it(word.value) for word in call.keywords):  # **name
            return True
        called = getattr(call.func, "id", getattr(call.func, "attr", ""))
        if called in ("dict", "Series", "dumps") and any(map(is_it, call.args)):
            return True
        scope = getattr(inspect.unwrap(function), "__globals__", {})
        owner = scope.get(getattr(getattr(call.func, "value", None), "id", None))
        callee = getattr(owner, called, None) if inspect.ismodule(owner) else scope.get(called)
        if depth > 3 or not inspect.isfunction(callee):
            return False
        names = [p.name for p, given in zip(parameters_of(callee), call.args) if is_it(given)]
        names += [word.arg for word in call.keywords if is_it(word.value)]
        return any(uses_as_row(callee, other, depth + 1) for other in names)

    def shows_it(node: Any) -> bool:
        if isinstance(node, ast.Subscript) and is_it(node.value):
            # A column's text can only be indexed by a slice or a number.
            return not re.search(r"^Slice|(value|n)=\d", ast.dump(node.slice))
        if isinstance(node, ast.Attribute):
            return is_it(node.value) and node.attr in DICT_METHODS
        if isinstance(node, ast.Dict):
            return any(key is None and is_it(value) for key, value in zip(node.keys, node.values))
        return isinstance(node, ast.Call) and hands_on(node)

    try:
        return any(map(shows_it, ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function))))))
    except (OSError, TypeError, SyntaxError):  # it has no source of its own
        return False


class Caller:
    """Calls the function as its parameters ask. A campaign's tasks have the same columns."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.later = later_parameters(function)
        self.first_column: Optional[inspect.Parameter] = None
        self.knows_columns = False

    def find_first_column(self, row: Task) -> Optional[inspect.Parameter]:
        """The first parameter, if it stands for a column and not for the whole row."""
        for first in filter(is_named, parameters_of(self.function)[:1]):
            if first.name == "row" or first.name not in row:
                return None
            says_dict = re.search("dict|mapping", str(first.annotation), re.IGNORECASE)
            is_row = says_dict or uses_as_row(self.function, first.name)
            return first if isinstance(row[first.name], dict) or not is_row else None
        return None

    def __call__(self, task: Task) -> Any:
        row = task["row"] or {}
        first = row if task["input"] is None else task["input"]
        if not self.knows_columns and task["input"] is None:
            self.first_column, self.knows_columns = self.find_first_column(row), True
        if not self.later and not self.first_column:
            return self.function(first)
        values = {NOT_IN_A_NAME.sub("_", name): value for name, value in task["values"].items()}
        texts = {**row, **values, **{name: task[name] for name in FIELDS}}
        offered = {**texts, **task["numbers"]}
        wanted = self.later + [self.first_column] if self.first_column else self.later
        arguments = {
            p.name: (texts if p.annotation in (str, "str") else offered)[p.name]
            for p in wanted
            if p.name in offered and (offered[p.name] is not None or p.default is p.empty)
        }
        if self.first_column and self.first_column.kind == self.first_column.KEYWORD_ONLY:
            return self.function(**arguments)
        if self.first_column:
            first = arguments.pop(self.first_column.name, self.first_column.default)
        return self.function(first, **arguments)


def records(frame: Any) -> Any:
    """The rows of a DataFrame, with its index unless that only numbers them."""
    index = frame.index
    only_numbers = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    rows = with_plain_keys(frame.to_dict("records"))
    for level in reversed(range(0 if only_numbers else index.nlevels)):
        name, keys = index.names[level], index.get_level_values(level).tolist()
        name = "index" if name is None else str(name)
        if [str(row.get(name)) for row in rows] == list(map(str, keys)):
            continue
        while rows and name in rows[0]:
            name += "_index"
        rows = [{name: key, **row} for key, row in zip(keys, rows)]
    return rows


def plain(value: Any) -> Any:
    """What json cannot write by itself: numpy and pandas values, and a few of Python's own."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "reset_index") and hasattr(value, "columns"):
        return records(value)
    if hasattr(value, "reset_index") and hasattr(value, "to_frame"):  # a Series
        if value.index.is_unique:
            return with_plain_keys(value.to_dict())
        return records(value.to_frame("value" if value.name is None else value.name))
    if hasattr(value, "dtype") and value.dtype == "longdouble":
        value = value.astype(float)
    if hasattr(value, "astype") and str(getattr(value, "dtype", "")) == "datetime64[ns]":
        value = value.astype("datetime64[us]")  # or it would become an integer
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
            key if key is None or isinstance(key, (int, float)) else str(key): with_plain_keys(item)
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


class Imports:
    """The modules that were imported since this was made. They come after a marker in sys.modules,
    which keeps its order. To look at the older ones would make each fork copy their pages."""

    def __init__(self) -> None:
        self.files: List[str] = []
        self.move_marker()

    def move_marker(self) -> None:
        sys.modules.pop(MARKER.__name__, None)
        sys.modules[MARKER.__name__] = MARKER

    def new_files(self) -> List[str]:
        """Those that no earlier call has returned."""
        names: Any = sys.modules if sys.version_info >= (3, 8) else list(sys.modules)
        new = list(itertools.takewhile(MARKER.__name__.__ne__, reversed(names)))
        if not new:
            return []
        self.move_marker()
        paths = [getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in new]
        files = [path for path in paths if isinstance(path, str)]
        self.files += files
        return files


def with_modules(answer: bytes, paths: List[str]) -> bytes:
    """Adds the imported files that are outside the installed packages. Results depend on them."""
    if not paths:
        return answer
    own = [
        os.path.relpath(path, START_DIR) if path.startswith(START_DIR + os.sep) else path
        for path in paths
        if "-packages/" not in path and not path.startswith(INSTALLED)
    ]
    return answer[:-2] + b"," + encode({"modules": "\n".join(sorted(own))})[1:] if own else answer


def is_a_library_s(thread: Any) -> bool:
    """A pool keeps its threads from call to call, and ends them at exit."""
    name = getattr(getattr(thread, "_target", None) or type(thread), "__module__", None) or ""
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    return name.startswith("concurrent.") or "-packages/" in path


def idle_frame(thread: Any) -> Any:
    """The frame of Queue.get or serve_forever, if the thread is waiting there."""
    top: Any = sys._current_frames().get(thread.ident)
    caller = top and top.f_back
    place = caller and (caller.f_globals.get("__name__"), caller.f_code.co_name, top.f_code.co_name)
    return caller if place in IDLE_PLACES else None


def waits_for_work(thread: Any) -> bool:
    frame = idle_frame(thread)
    if not frame or frame.f_code.co_name != "get":
        return bool(frame)
    return bool(frame.f_locals["self"].empty() and idle_frame(thread))  # it may just have woken


def busy_threads() -> List[Any]:
    """The user's own that Python would wait for at the end of a script, unless they are idle."""
    threading = sys.modules.get("threading")
    if not threading or threading.active_count() == 1:
        return []
    others = [t for t in threading.enumerate() if t is not threading.current_thread()]
    return [t for t in others if not (t.daemon or is_a_library_s(t) or waits_for_work(t))]


def await_threads(busy_before: List[Any], call_s: float) -> None:
    """Waits for the threads that a call has started, or given work."""
    deadline = time.monotonic() + max(THREAD_GRACE_S, call_s)
    while True:
        busy = [thread for thread in busy_threads() if thread not in busy_before]
        if not busy:
            return
        if time.monotonic() > deadline:
            raise RuntimeError(
                "the function returned while its thread '{}' was still running; join it, or "
                "give it daemon=True if it may be cut short".format(busy[0].name)
            )
        time.sleep(0.002)


def call(function: Caller, task: Task) -> bytes:
    try:
        os.chdir(task["cwd"] or START_DIR)  # wherever the last call went
        threads, started = busy_threads(), time.monotonic()
        result = function(task)
        await_threads(threads, time.monotonic() - started)
        return encode({"result": result})
    except SystemExit as error:
        return failure(error) if error.code else encode({"result": None})
    except Exception as error:
        return failure(error)


def move_temporary_files(old: Optional[str], new: str, lasting: Optional[str]) -> None:
    """Updates the two places where Python remembers its temporary directory."""
    tempfile: Any = sys.modules.get("tempfile")
    if tempfile and old != new and tempfile.tempdir == os.path.abspath(old or "/tmp"):
        tempfile.tempdir = os.path.abspath(new)
    processes = sys.modules.get("multiprocessing.process")
    if processes and lasting:  # its sockets outlive the task
        processes.current_process()._config["tempdir"] = lasting


def channel(variable: str, mode: str) -> IO[bytes]:
    """The protocol's descriptors are kept from programs that the function starts."""
    descriptor = int(os.environ.pop(variable))
    os.set_inheritable(descriptor, False)
    return os.fdopen(descriptor, mode)


def flush_logs() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            stream.flush()


def shareable_libraries(environment: Dict[str, str], path: List[str]) -> List[str]:
    """The SHAREABLE modules now loaded, unless the import may have prepared the ground for them,
    or has started threads, which a fork would lose."""
    prepared = os.environ != environment or sys.path not in (path, sys.path[:1] + path)
    if prepared or len(os.listdir("/proc/self/task")) > 1:
        return []
    return [
        name
        for name, module in list(sys.modules.items())
        if SHAREABLE.fullmatch(name) and "-packages/" in (getattr(module, "__file__", "") or "")
    ]


def serve(
    target: str, tasks: IO[bytes], answers: IO[bytes], imports: Imports, survey: bool
) -> Optional[List[str]]:
    """Returns None at end of file, and the shareable libraries when asked to make way."""
    worker_pid = os.getpid()
    function: Optional[Caller] = None
    libraries: List[str] = []
    environment: Dict[str, str] = {}
    lasting = os.environ.get("TMPDIR")
    chose_tmpdir = False
    for line in tasks:
        if line == b"\n":
            return libraries
        task = DECODER.raw_decode(line.decode())[0]
        try:
            if function is None:
                before = (dict(os.environ), list(sys.path)) if survey else None
                function = Caller(load(target))
                chose_tmpdir = os.environ.get("TMPDIR") != lasting
                libraries = shareable_libraries(*before) if before else []
        except (Exception, SystemExit) as error:
            answer = failure(error, fatal=True)
        else:
            if b"\\x" in line:
                task = unescape(task)
            if chose_tmpdir:
                task["env"].pop("TMPDIR", None)
            if "TMPDIR" in task["env"]:
                old = environment.get("TMPDIR", lasting)
                move_temporary_files(old, task["env"]["TMPDIR"], lasting)
            for name, value in task["env"].items() - environment.items():
                os.environ[name] = environment[name] = value
            answer = call(function, task)
        flush_logs()
        if os.getpid() != worker_pid:  # a fork that returned from the function
            os._exit(0)
        answers.write(with_modules(answer, imports.new_files()))
        answers.flush()
    return None


def end_like(status: int) -> None:
    """So that snug sees the child's end as the worker's."""
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if number != signal.SIGKILL:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
    os._exit(os.WEXITSTATUS(status))


def share(libraries: List[str]) -> None:
    for name in libraries:
        with contextlib.suppress(Exception):  # the child will try again, and report it
            importlib.import_module(name)
    flush_logs()
    if hasattr(gc, "freeze"):
        gc.freeze()  # or each child's collector would copy all these pages


def find_c_exit() -> Optional[Function]:
    try:
        return importlib.import_module("ctypes").PyDLL(None).exit  # type: ignore[no-any-return]
    except (ImportError, OSError, AttributeError):
        return None


def needs_teardown(imports: Imports) -> bool:
    """Whether Python's own exit, which costs more than many small tasks, could do anything that
    matters: for a thread, an extension, or an object with a finaliser, such as an open file."""
    threading = sys.modules.get("threading")
    imports.new_files()
    return (
        bool(threading and threading.active_count() > 1)
        or any(path.endswith(".so") for path in imports.files)
        or any(hasattr(kind, "__del__") for kind in set(map(type, gc.get_objects())))
    )


def serve_by_forks(target: str, tasks: IO[bytes], answers: IO[bytes]) -> None:
    """Only children run the user's code, and each imports it anew. An empty line asks the child to
    make way: it says so in `note`, and we answer once it has gone."""
    # The wrapper in `signal` makes an enum of each number, which takes as long as several tasks.
    set_mask = importlib.import_module("_signal").pthread_sigmask
    mask = set_mask(signal.SIG_BLOCK, range(1, 32))
    note = mmap.mmap(-1, 65536)
    libraries: List[str] = []
    first, c_exit = True, find_c_exit()
    while True:
        select.select([tasks], [], [])
        share(libraries)
        imports = Imports()
        child = os.fork()
        if not child:
            break
        status = os.waitpid(child, 0)[1]
        if status or not note[0]:
            end_like(status)
        libraries, first = note.readline().decode().split(), False
        note[0] = 0
        note.seek(0)
        os.write(answers.fileno(), b"\n")

    for name in ("random", "numpy.random"):
        if name in sys.modules:
            sys.modules[name].seed()
    set_mask(signal.SIG_SETMASK, mask)
    wanted = serve(target, tasks, answers, imports, first)
    if wanted is not None:
        note.write(" ".join(wanted).encode() + b"\n")
    if c_exit and not needs_teardown(imports):
        atexit._run_exitfuncs()
        flush_logs()
        c_exit(0)


def main(target: str, *options: str) -> None:
    sys.path[:0] = USER_PATH
    sys.argv = [target]
    if hasattr(sys.stdout, "reconfigure"):  # so that a running task's prints reach its log
        sys.stdout.reconfigure(line_buffering=True)
    tasks, answers = channel("SNUG_WORKER_IN", "rb"), channel("SNUG_WORKER_OUT", "wb")
    if "fork" in options:
        serve_by_forks(target, tasks, answers)
    else:
        serve(target, tasks, answers, Imports(), False)


if __name__ == "__main__":
    main(*sys.argv[1:])
