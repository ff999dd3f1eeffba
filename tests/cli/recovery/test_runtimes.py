"""What thread pools, the JVM, Go and Apptainer are told, with the real programs."""

import shutil
import subprocess

import pytest

from harness import MIB

# Keeps as many MiB as its argument says, makes 600 MiB of garbage, and prints its limits.
JAVA = """public class Keep {
    static volatile Object last;
    public static void main(String[] a) throws Exception {
        byte[][] kept = new byte[Integer.parseInt(a[0]) * 8][];
        for (int i = 0; i < kept.length; i++) kept[i] = new byte[1 << 17];
        for (int i = 0; i < 4800; i++) last = new byte[1 << 17];
        last = kept;
        Runtime runtime = Runtime.getRuntime();
        System.out.println((runtime.maxMemory() >> 20) + " " + runtime.availableProcessors());
    }
}
"""
GO = """package main
import ("fmt"; "runtime"; "runtime/debug")
func main() { fmt.Println(debug.SetMemoryLimit(-1) >> 20, runtime.GOMAXPROCS(0)) }
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def told(snug, script, *flags, env=None):
    ran = snug("run", "--rerun", *flags, "--", script + " # {}", ":::", "a", env=env)
    return ran.stdout.split()


def attempts(snug, id):
    return snug.tasks()[id]["attempts"]


@pytest.fixture(scope="module")
def classes(scratch):
    folder = scratch / "classes"
    folder.mkdir(exist_ok=True)
    (folder / "Keep.java").write_text(JAVA)
    subprocess.run(["javac", folder / "Keep.java"], check=True)
    return folder


def java(snug, classes, *flags, options="", keeps=1, **more):
    script = f"java {options} -cp {classes} Keep {{}} 2>&1"
    return snug("run", *flags, "--", script, ":::", keeps, **more)


def test_polars_and_go_get_the_cores_unless_the_user_told_them(snug):
    script = "echo $POLARS_MAX_THREADS $GOMAXPROCS ${GOMEMLIMIT-none}"
    assert told(snug, script) == ["1", "1", "none"]
    theirs = {"GOMAXPROCS": "5", "GOMEMLIMIT": "1GiB"}
    flags = ("--mem", "100M", "--env", "POLARS_MAX_THREADS=3")
    assert told(snug, script, *flags, env=theirs) == ["3", "5", "1GiB"]


def test_the_users_omp_num_threads_holds_for_blas(snug):
    """Each library reads its own variable, and failing that OMP_NUM_THREADS."""
    body = "printenv OPENBLAS_NUM_THREADS MKL_NUM_THREADS RAYON_NUM_THREADS || :"
    assert told(snug, body, env={"OMP_NUM_THREADS": "6"}) == ["6", "6", "1"]
    assert told(snug, body, "--env", "OMP_NUM_THREADS=4") == ["4", "4", "1"]
    assert told(snug, body, env={"OMP_NUM_THREADS": "6", "MKL_NUM_THREADS": "2"}) == ["6", "2", "1"]
    assert told(snug, "OMP_NUM_THREADS=3 " + body) == ["1"]
    snug.write("tool", f"#!/bin/sh\nexport OMP_NUM_THREADS=3\n{body}\n", executable=True)
    assert told(snug, "./tool") == ["1"]


@needs("javac")
def test_a_jvm_collects_its_garbage_within_the_limit_and_says_nothing(snug, classes):
    heap, cores = map(int, java(snug, classes, "--mem", "150M").stdout.split())
    assert 50 < heap < 120 and cores == 1


@needs("javac")
def test_a_jvm_says_nothing_of_its_options_where_the_script_takes_its_errors(snug, classes):
    snug.write("wrapper", f"#!/bin/sh\nexec java -cp {classes} Keep 0\n", executable=True)
    script = f"set -u; IFS=,; java -cp {classes} Keep 0 &> f; cat f; ./wrapper 2>&1 | wc -l"
    heap, cores, lines = map(int, told(snug, script, "--mem", "200M", "--max-mem", "4G"))
    assert 3000 < heap < 3300 and (cores, lines) == (1, 1)


@pytest.mark.parametrize(
    "line, is_told",
    [
        ("version=$(java -version 2>&1 | head -1)", False),
        ('"$JAVA" -jar x.jar \\\n  > "$1" 2>&1', False),
        ("java -jar x.jar > tool.log 2>&1", True),
        ("java -jar x.jar | sort", True),
        ("# java -version 2>&1", True),
        ("bwa 2>&1 | head -1", True),
    ],
)
def test_a_script_that_reads_a_jvms_errors_does_not_get_its_options(snug, line, is_told):
    snug.write("tool.sh", f"echo ${{JAVA_TOOL_OPTIONS:+told}}; exit\n{line}\n")
    assert told(snug, "sh tool.sh", "--mem", "200M") == ["told"] * is_told


@needs("javac")
@pytest.mark.parametrize("how", ["-Xmx40m", "-XX:MaxRAM=50m", "exported"])
def test_the_users_heap_stands(snug, classes, how):
    env = {"JAVA_TOOL_OPTIONS": "-Xmx40m"} if how == "exported" else None
    ran = java(snug, classes, "--mem", "500M", options="" if env else how, env=env)
    assert int(ran.stdout.split()[-2]) <= 40


@needs("javac")
def test_a_jvm_grows_in_place_and_not_for_garbage(snug, classes):
    java(snug, classes, "--max-mem", "1G", keeps=150)
    [attempt] = attempts(snug, "150")
    assert 150 * MIB < attempt["peak_mem"] < 500 * MIB


@needs("javac")
def test_a_jvms_heap_grows_with_each_retry(snug, classes):
    java(snug, classes, "--mem", "150M", "--max-mem", "1G", "--no-stretch", keeps=150)
    assert [attempt["mem"] // MIB for attempt in attempts(snug, "150")] == [150, 225, 338]


@needs("javac")
def test_a_fixed_heap_is_named_after_one_useless_step(snug, classes):
    flags = ("--mem", "200M", "--max-mem", "1G")
    ran = java(snug, classes, *flags, options="-Xmx30m", keeps=60, expect=1)
    assert "own limit is -Xmx30m" in ran.stderr and len(attempts(snug, "60")) == 2


@needs("go")
@pytest.mark.slow
def test_go_is_told_how_far_it_may_grow(snug):
    snug.write("main.go", GO)
    snug.shell("GOCACHE=$PWD/cache GOPATH=$PWD/path go build -o limits main.go")
    assert told(snug, "./limits", "--mem", "100M") == ["90", "1"]
    assert told(snug, "./limits", "--mem", "100M", "--max-mem", "1000M") == ["900", "1"]


HOSTILE = ["cost$5", "a$(touch MARK)", "b`touch MARK`", 'c\\"; touch MARK; "', "d\\", "e'f \\$x"]
HOSTILE += ["g\\\\\\h", "i\\`touch MARK`", 'j"$(touch MARK)"']


def test_values_for_apptainer_survive_its_evaluation(snug):
    """Apptainer escapes double quotes, puts the value between two, and evaluates it."""
    snug.write(
        "evaluate",
        '#!/bin/sh\nquoted=$(printenv APPTAINERENV_SNUG_ID | sed \'s/"/\\\\"/g\')\n'
        'eval "value=\\"$quoted\\""\n[ "$value" = "$1" ]\n',
        executable=True,
    )
    snug("run", "--", "./evaluate", ":::", *HOSTILE)
    assert not (snug.dir / "MARK").exists()


@needs("apptainer")
@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--cleanenv", "--no-eval"])
def test_values_stay_data_in_apptainer(snug, flag):
    (snug.dir / "image").mkdir()
    for name in ("usr", "etc", "tmp", "proc", "sys", "dev"):
        (snug.dir / "image" / name).mkdir()
    for name in ("bin", "lib", "lib64"):
        (snug.dir / "image" / name).symlink_to(f"usr/{name}")
    container = f"{shutil.which('apptainer')} -s exec {flag} -B /usr image"
    if snug.shell(f"{container} true", expect=None).returncode:
        pytest.skip("Apptainer cannot start a container here")
    script = f'[ "$({container} printenv SNUG_ID NOTE)" = "$(printf "%s\\n" {{}} {{}})" ]'
    snug("run", "--env", "NOTE={}", "--", script, ":::", *HOSTILE)
    assert not (snug.dir / "MARK").exists()


def test_no_task_gets_the_variables_of_the_one_before(snug):
    rows = [("a", 200, "x"), ("b", 200, "x"), ("c", 400, "x"), ("d", 400, "y"), ("e", 200, "y")]
    snug.write("t.csv", "id,mib,tag\n" + "".join("%s,%d,%s\n" % row for row in rows))
    options = ("-j1", "--table", "t.csv", "--mem", "mib * 1M", "--env", "TAG={tag}")
    ran = snug("run", *options, "--", "echo $SNUG_ID $SNUG_MEM $GOMEMLIMIT $TAG # {id}")
    assert sorted(ran.stdout.splitlines()) == [
        f"{id} {mib * MIB} {mib * MIB * 9 // 10} {tag}" for id, mib, tag in rows
    ]
