"""A real NFS server with two clients, a and b, whose caches never expire by themselves.

That is harder than the default mount, on which a wait for a cache would end within a minute and so
pass unseen. NFS_LAB_OPTIONS=vers=4.2 runs the same cases on that one.

The guest is slow, so it boots once. Each case is a script that prints what the test expects.
"""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("nfs")]

# `a` and `b` run a line on that client, in the case's folder. The guest has no bash.
PRELUDE = r"""
cat > /usr/local/bin/go <<'END'
#!/bin/sh
exec snug run --name c --quiet --shell sh -j1 "$@" 2>> /tmp/said
END
cat > /usr/local/bin/statuses <<'END'
#!/bin/sh
snug status --csv | cut -d, -f3 | tail -n +2
END
cat > /usr/local/bin/killed_at <<'END'
#!/bin/sh
calls=$1 step=$2; shift 2
LD_PRELOAD=/usr/local/bin/libfaults.so FAULT=kill FAULT_CALLS=$calls FAULT_STEP=$step \
    snug run --name c --quiet --shell sh -j1 "$@" 2>> /tmp/said
END
chmod +x /usr/local/bin/*
mkdir -p /usr/bin; ln -s /bin/env /usr/bin/env
a() { on a "mkdir -p $case; cd $case; $1" 2> /dev/null; }
b() { on b "cd $case; $1"; }
WRITE="-- 'echo {} > {out}/r' ::: x"
"""
CASES = {
    "an input is edited on another client": (
        """
        a 'mkdir in; echo old > in/f; go in -- cat; ls -l in/f > /dev/null'
        b 'echo new > in/f'
        a 'statuses; go in -- cat; snug cat'
        """,
        "stale new",
    ),
    "a cell's file and a shared one are replaced on another client": (
        """
        RUN="go --table s.csv -- cat {reads} ref; snug cat"
        a "echo old > f; echo old > ref; printf 'id,reads\\nA,f\\n' > s.csv; $RUN"
        b 'echo new > t; mv t f'
        a "$RUN"
        b 'echo new > t; mv t ref'
        a "$RUN"
        """,
        "old old new old new new",
    ),
    "a file is added to an input folder on another client": (
        """
        RUN="go --dirs d -- 'cat {}/*'; snug cat"
        a "mkdir d; echo 1 > d/1; $RUN"
        b 'echo 2 > d/2'
        a "$RUN"
        """,
        "1 1 2",
    ),
    "a result is removed on another client": (
        """
        a "go $WRITE; statuses"
        b 'rm snug-run/c/out/x/r'
        a "statuses; go $WRITE; cat snug-run/c/out/x/r"
        b 'mv snug-run/c/out/x given-away'
        a statuses
        """,
        "ok stale x stale",
    ),
    "the inputs' folder is exchanged on another client": (
        """
        a 'mkdir -p top/in; echo old > top/in/f; go -- cat ::: top/in/f'
        b 'mv top/in top/before; mkdir top/in; echo new > top/in/f'
        a statuses
        """,
        "stale",
    ),
    "another client finds nothing to redo": (
        """
        RUN="go f -- 'cat ref {} > {out}/r; echo ran >> log'"
        a "echo 1 > f; echo 2 > ref; $RUN"
        b "$RUN; statuses; cat log"
        """,
        "ok ran",
    ),
    # The server still carries out a request whose sender is killed, but the sender's cache never
    # hears of it. Here b takes the part of that request.
    "a kill while a result is renamed": (
        """
        a "killed_at rename 2 $WRITE; ls snug-run/c/attempts/x/1"
        b 'mv snug-run/c/attempts/x/1/out snug-run/c/out/x'
        a "go $WRITE; echo \\$?; cat snug-run/c/out/x/r"
        """,
        "out 0 x",
    ),
    "a kill while an attempt's folder is removed": (
        """
        a "killed_at unlink 3 $WRITE; ls snug-run/c/attempts/x snug-run/c/out/x"
        b 'rmdir snug-run/c/attempts/x/1'
        a "go $WRITE; echo \\$?; cat snug-run/c/out/x/r"
        """,
        "snug-run/c/attempts/x: 1 snug-run/c/out/x: r 0 x",
    ),
    # The run is on a, in a job of two nodes whose pbsdsh is a stand-in. The tasks on a wait until
    # b has run most of the others, for which it must see new chunks, and the run its ends. Had
    # either waited for a cache, the agent on b would have given up before that.
    "agents on both clients run each task once": (
        r"""
        cat > /usr/local/bin/pbsdsh <<'END'
#!/bin/sh
n=$2; shift 3
test $n = 0 && exec "$@"
echo "NCPUS=1 $*" > /tmp/line; mv /tmp/line /tmp/for-b; until test -e /tmp/b-done; do sleep 1; done
END
        cat > /usr/local/bin/task <<'END'
#!/bin/sh
echo $1 $(hostname) >> /tmp/runs
test $(hostname) = node-b || until test $(grep -c b /tmp/runs) -ge 20 -o -e /tmp/b-done; do
    sleep 1
done
END
        chmod +x /usr/local/bin/pbsdsh /usr/local/bin/task; printf 'a\nb\n' > /tmp/hosts
        (until test -e /tmp/for-b; do sleep 1; done; b "$(cat /tmp/for-b)"; touch /tmp/b-done) &
        a 'PBS_JOBID=1.x NCPUS=1 PBS_NODEFILE=/tmp/hosts snug run --name c --quiet --shell sh -- \
            task {} ::: $(seq 24) 2>> /tmp/said; echo $?'
        wait $!
        wc -l < /tmp/runs; cut -d' ' -f1 /tmp/runs | sort -u | wc -l
        cut -d' ' -f2 /tmp/runs | sort -u
        test $(grep -c b /tmp/runs) -ge 20 && echo most
        a 'grep -c e.:.submit snug-run/c/journal/1.jsonl'
        """,
        "0 24 24 node-a node-b most 1",
    ),
}


@pytest.fixture(scope="module")
def guest():
    """What each case printed, and what snug said meanwhile."""
    script = PRELUDE
    for number, (lines, _) in enumerate(CASES.values()):
        script += f"case=c{number}; echo @@\n{lines}\necho @; cat /tmp/said; rm /tmp/said\n"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases").write_text(script)
        programs = BUILD / "snug", BUILD / "programs/libfaults.so"
        run = subprocess.run(
            [ROOT / "tests/lab/nfs-lab", "run", f"{folder}/cases", *programs],
            capture_output=True,
            text=True,
            env={"NFS_LAB_OPTIONS": "vers=4.2,actimeo=999", "NFS_LAB_TIMEOUT": "560", **os.environ},
        )
    if "nothing is unpacked" in run.stderr:
        pytest.skip("no NFS guest: run 'tests/lab/nfs-lab install' once")
    assert run.returncode == 0, run.stdout + run.stderr
    return dict(zip(CASES, (part.split("@\n") for part in run.stdout.split("@@\n")[1:])))


@pytest.mark.parametrize("case", CASES)
def test_each_case_gives_its_result_on_real_nfs(guest, case):
    printed, said = guest[case]
    assert printed.split() == CASES[case][1].split(), said
