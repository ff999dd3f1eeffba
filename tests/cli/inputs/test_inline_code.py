"""A value in an interpreter's code stays text, or its task does not run."""

import pytest


@pytest.mark.parametrize(
    "command, harmless, unsafe",
    [
        (["python3", "-c", "print('{}')"], 'a "$b', ["it's", "a\\tb", "'+'"]),
        (["env python3 -uc \"print(f'{}')\" | cat"], "a b", ["{0}"]),
        (["python3", "-c", "# it's\nprint(r'''{}''')"], "it's\\d", ["a'"]),
        (["perl", "-le", 'print "{}"'], "it's", ["a@b", "a$b"]),
        (["awk -v n=1 'BEGIN { print \"{}\" }'"], "it's", ['a"b', "a\\tb"]),
        (["python3", "-c", "print({})"], "12", []),
        (["python3", "-c", "import sys; print(sys.argv[1])", "{}"], "'\"\\", []),
    ],
)
def test_a_value_that_would_change_the_code_is_not_run(snug, command, harmless, unsafe):
    done = snug("run", "--", *command, ":::", *unsafe, harmless, expect=int(bool(unsafe)))
    assert done.stdout == harmless + "\n"
    tasks = snug.tasks()
    assert tasks[harmless]["status"] == "ok"
    for word in unsafe:
        assert tasks[word]["status"] == "error"
        assert "pass it as an argument" in tasks[word]["detail"]
