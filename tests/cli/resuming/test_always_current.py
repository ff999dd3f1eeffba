"""Random changes to a project, between runs and during them. `ok` must mean right and current, and
no task may run again without a cause.

The oracle is a model of the project, which knows nothing of how snug tracks files. A fresh run at
the end checks the model. SNUG_TEST_SEEDS=FROM..TO tries other seeds than the usual few.
"""

import csv
import json
import os
import random
import shutil

import pytest

from harness import wait_for

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SNUG_TEST_SEEDS", "1..4").split(".."))
STEPS = 10

CAMPAIGNS = """\
defaults: {jobs: 2, collect: "json:r.json"}
campaigns:
  one:
    table: sheet.csv
    command: sh step.sh one {id} {reads} {dose} ref.txt {out}
  two:
    after: one
    table: sheet.csv
    command: sh sum.sh two {id} {one.out}/r.txt {out}
  files:
    inputs: [in/]
    command: sh step.sh files {id} {} 0 ref.txt {out}
"""
# Only the first line of a file counts, so an edit may leave a result as it was.
START = """\
echo "$1 $2" >> test/ran
pause() { while [ -e "test/$1.$2.${3##*/}" ]; do : > test/paused; sleep 0.02; done; }
pause before "$1" "$2"
"""
STEP = """\
read -r reads < "$3" && read -r ref < "$5" || exit 1
pause after "$1" "$2"
echo "$reads $4 $ref $version" > "$6/r.txt"
echo "{\\"v\\": \\"$reads $4 $ref $version\\"}" > "$6/r.json"
"""
SUM = """\
read -r earlier < "$3" || exit 1
pause after "$1" "$2"
echo "$earlier $version" > "$4/r.txt"
echo "{\\"v\\": \\"$earlier $version\\"}" > "$4/r.json"
"""
SHARED = ["ref.txt", "step.sh", "sum.sh"]


class Project:
    """The files, and the changes that a user might make to them."""

    def __init__(self, snug, seed):
        self.snug, self.rng = snug, random.Random(seed)
        self.counter = 0
        self.rows, self.dropped_rows, self.deleted, self.story = {}, {}, {}, []
        self.spoiled = set()  # tasks whose result was damaged
        snug.write("snug.yaml", CAMPAIGNS)
        snug.write("test/ran")
        snug.write("ref.txt", f"{self.new()}\n#{self.new()}\n")
        for name, body in ("step.sh", STEP), ("sum.sh", SUM):
            snug.write(name, f"version={self.new()}\n#{self.new()}\n{START}{body}")
        for _ in range(4):
            self.add_sample()

    def new(self):
        """Of one length, so that an edit keeps the file's size."""
        self.counter += 1
        return f"x{self.counter:04}"

    def path(self, name):
        return self.snug.dir / name

    def text(self, name):
        return self.path(name).read_text() if self.path(name).exists() else None

    def inputs(self):
        return sorted(f"in/{path.name}" for path in self.path("in").iterdir())

    def replace(self, name, text):
        self.snug.write("test/new", text).rename(self.path(name))

    def overwrite(self, name, text):
        """Never empty meanwhile, which would fail a task that reads it just then."""
        with open(self.path(name), "r+") as file:
            file.write(text)

    def write_sheet(self):
        lines = [f"{id},{reads},{dose}\n" for id, (reads, dose) in self.rows.items()]
        self.snug.write("sheet.csv", "id,reads,dose\n" + "".join(lines))

    def edit(self, name=None):
        name = name or self.rng.choice(self.inputs() + SHARED)
        before, lines = self.path(name).stat(), self.text(name).split("\n")
        line = self.rng.choice([0, 0, 1])
        lines[line] = lines[line][:-5] + self.new()
        in_place = self.rng.random() < 0.5 and not name.endswith(".sh")  # sh reads as it goes
        (self.overwrite if in_place else self.replace)(name, "\n".join(lines))
        if keeps_time := self.rng.random() < 0.4:
            os.utime(self.path(name), ns=(before.st_atime_ns, before.st_mtime_ns))
        return name, line, in_place, keeps_time

    def touch(self):
        name = self.rng.choice(self.inputs() + SHARED)
        if self.rng.random() < 0.5:
            os.utime(self.path(name))
        else:
            self.replace(name, self.text(name))
        return name

    def swap(self):
        a, b = self.rng.sample(self.inputs(), 2)
        for name, link in (a, "test/a"), (b, "test/b"):  # so that neither is ever missing
            os.link(self.path(name), self.path(link), follow_symlinks=False)
        for source, target in ("test/a", b), ("test/b", a):
            self.path(source).rename(self.path(target))
        return a, b

    def link(self):
        """Makes an input a link, to a file that is equal or not."""
        name, target = self.rng.choice(self.inputs()), f"raw/{self.new()}"
        self.snug.write(target, self.rng.choice([self.text(name), f"{self.new()}\n#x0000\n"]))
        self.path("test/new").symlink_to(f"../{target}")
        self.path("test/new").rename(self.path(name))
        return name

    def delete(self):
        if len(self.inputs()) > 2:
            name = self.rng.choice(self.inputs())
            self.deleted[name] = self.text(name)
            self.path(name).unlink()
            return name

    def restore(self):
        if self.deleted:
            name, text = self.deleted.popitem()
            self.snug.write(name, self.rng.choice([text, f"{self.new()}\n#x0000\n"]))
            return name

    def rename(self):
        old, new = self.rng.choice(self.inputs()), f"in/{self.new()}"
        self.path(old).rename(self.path(new))
        for rows in self.rows, self.dropped_rows:
            rows.update({id: (new, dose) for id, (reads, dose) in rows.items() if reads == old})
        self.write_sheet()
        return old, new

    def add_sample(self):
        id = self.new()
        self.snug.write(f"in/{id}", f"{self.new()}\n#{self.new()}\n")
        self.rows[id] = (f"in/{id}", 1)
        self.write_sheet()
        return id

    def change_row(self):
        id = self.rng.choice(list(self.rows))
        reads, dose = self.rows[id]
        self.rows[id] = self.rng.choice([(reads, dose + 1), (self.rng.choice(self.inputs()), dose)])
        self.write_sheet()
        return id, self.rows[id]

    def drop_or_relist_row(self):
        relists = self.dropped_rows and (len(self.rows) < 3 or self.rng.random() < 0.6)
        source, target = (self.rows, self.dropped_rows)[:: -1 if relists else 1]
        id = self.rng.choice(list(source))
        target[id] = source.pop(id)
        self.write_sheet()
        return id, bool(relists)

    def spoil_result(self):
        campaign, id = task = self.rng.choice(self.listed())
        result = self.path(f"snug-run/{campaign}/out/{id}/r.txt")
        if result.exists():
            how = self.rng.choice(["cut", "file", "folder"])
            if how == "cut":
                os.truncate(result, 3)
            elif how == "file":
                result.unlink()
            else:
                shutil.rmtree(result.parent)
            self.spoiled.add(task)
            return task, how

    def change(self, during_run=False):
        kinds = [self.edit, self.edit, self.edit, self.touch, self.swap, self.link]
        if not during_run:
            kinds += [self.delete, self.restore, self.rename, self.add_sample, self.change_row]
            kinds += [self.drop_or_relist_row, self.spoil_result]
        kind = self.rng.choice(kinds)
        self.story.append(f"{kind.__name__} {kind()}")

    def listed(self):
        in_sheet = [(campaign, id) for campaign in ("one", "two") for id in self.rows]
        return in_sheet + [("files", name) for name in self.inputs()]


class Oracle:
    """What each task must give, and which may run."""

    def __init__(self, project):
        self.project, self.snug = project, project.snug
        self.made_from = {}  # for each task with a result, its causes
        self.last_reads = {}  # for each task, the contents that its file had when it last ran
        self.disturbed = set()  # tasks that ran while files changed, which snug may ask about

    def row(self, task):
        return (task[1], 0) if task[0] == "files" else self.project.rows[task[1]]

    def is_archived(self, task):
        return self.project.text(self.row(task)[0]) is None

    def reads(self, task):
        """A missing file counts as unchanged."""
        task = ("one", task[1]) if task[0] == "two" else task
        return self.project.text(self.row(task)[0]) or self.last_reads.get(task, "gone")

    def value(self, task):
        text = self.project.text
        if task[0] == "two":
            return f"{self.value(('one', task[1]))} {text('sum.sh')[8:13]}"
        parts = self.reads(task)[:5], self.row(task)[1], text("ref.txt")[:5], text("step.sh")[8:13]
        return " ".join(map(str, parts))

    def causes(self, task):
        text = self.project.text
        if task[0] == "two":
            return self.row(task), self.value(("one", task[1])), text("sum.sh")
        return self.row(task), self.reads(task), text("ref.txt"), text("step.sh")

    def all_causes(self):
        return {task: self.causes(task) for task in self.project.listed()}

    def statuses(self):
        return {(t["campaign"], t["id"]): t["status"] for t in self.snug.json("status", "--json")}

    def take_log(self):
        ran = [tuple(line.split()) for line in self.snug.read("test/ran").splitlines()]
        self.snug.write("test/ran")
        return ran

    def review(self, before):
        """After any run: what ran had a cause, and what is `ok` is right. Returns the statuses."""
        after, statuses, ran = self.all_causes(), self.statuses(), self.take_log()
        self.project.story.append(f"  ran {ran}")
        for task in self.project.spoiled:
            self.made_from.pop(task, None)
        for task in ran:
            assert not self.made_from.get(task) == before[task] == after[task], f"{task} ran again"
            self.project.spoiled.discard(task)
        for task in self.project.listed():
            is_ok = statuses.get(task) == "ok"
            if task in ran and not self.is_archived(task):
                self.last_reads[task] = self.reads(task)
            if is_ok and task in ran:
                self.made_from[task] = after[task]
            elif task in ran or (not is_ok and self.made_from.get(task) != before[task]):
                self.made_from.pop(task, None)
        return statuses

    def check_results(self, statuses):
        """Every listed `ok` result is right, in out/ and in each table, and no other has values."""
        for campaign in "one", "two", "files":
            stem = f"snug-run/{campaign}"
            keyed = json.loads(self.snug.read(f"{stem}.json"))
            lines = map(json.loads, self.snug.read(f"{stem}.jsonl").splitlines())
            rows = csv.DictReader(self.snug.read(f"{stem}.csv").splitlines())
            tables = [{row["id"]: row["v"] for row in t if row.get("v")} for t in (lines, rows)]
            assert tables[0] == tables[1] == {id: record["v"] for id, record in keyed.items()}
            ok = {task for task, status in statuses.items() if status == "ok"}
            assert set(keyed) == {id for name, id in ok if name == campaign}
            for id in keyed:
                if (campaign, id) in self.project.listed():
                    assert keyed[id]["v"] == self.value((campaign, id)), (campaign, id)
                    assert self.snug.read(f"{stem}/out/{id}/r.txt") == keyed[id]["v"] + "\n"
                else:
                    assert campaign == "files", f"{id} is no longer in the sheet"

    def check_readers(self):
        """Without a run."""
        self.snug("merge")
        self.check_results(self.statuses())

    def run(self, *flags):
        before = self.all_causes()
        done = self.snug("run", *flags, expect=None)
        self.project.story.append(f"run {flags}: exit {done.returncode}\n{done.stderr}")
        statuses = self.review(before)
        all_ok = all(statuses[task] == "ok" for task in self.project.listed())
        assert done.returncode == (0 if all_ok else 1)
        return statuses

    def settle(self):
        statuses = self.run()
        self.check_results(statuses)
        asked = {t for t in self.project.listed() if statuses[t] == "stale" and t[0] != "two"}
        assert asked <= self.disturbed, "it asks about a change that is cheap to redo"
        if self.disturbed and "stale" in statuses.values():
            statuses = self.run("--rerun-stale")
            self.check_results(statuses)
        for task in self.project.listed():
            assert statuses[task] == "ok" or self.is_archived(task), (task, statuses[task])
        self.disturbed.clear()

    def check_nothing_is_left(self):
        self.snug("run", expect=None)
        assert self.take_log() == []

    def disturb_run(self):
        """Holds a task up, before or after it reads its files, and changes files or kills snug."""
        project, rng = self.project, self.project.rng
        tasks = [task for task in project.listed() if not self.is_archived(task)]
        campaign, id = task = rng.choice(tasks)
        cause = "sum.sh" if campaign == "two" else self.row(task)[0]
        project.story.append(f"edit {project.edit(cause)}")
        gate = f"test/{rng.choice(['before', 'after'])}.{campaign}.{os.path.basename(id)}"
        self.snug.write(gate)
        before, kills = self.all_causes(), rng.random() < 0.35
        process = self.snug.start("run")
        wait_for(lambda: project.path("test/paused").exists() or process.poll() is not None, 120)
        project.story.append(f"run, held at {gate}" + ", then killed" * kills)
        if rng.random() < 0.5:
            project.story.append(f"edit {project.edit(cause)}")
        elif rng.random() < 0.7:
            project.change(during_run=True)
        if kills:
            process.kill()
            process.wait()
        project.path(gate).unlink()
        project.story.append(process.communicate(timeout=120)[1])
        assert process.returncode in (0, 1, -9)
        project.path("test/paused").unlink(missing_ok=True)
        self.disturbed |= {tuple(line.split()) for line in self.snug.read("test/ran").splitlines()}
        self.review(before)
        self.check_readers()

    def check_against_a_fresh_run(self):
        self.snug("run", "-d", "fresh", expect=None)
        for campaign, id in self.project.listed():
            if not self.is_archived((campaign, id)):
                fresh = self.snug.read(f"fresh/{campaign}/out/{id}/r.txt")
                assert fresh == self.snug.read(f"snug-run/{campaign}/out/{id}/r.txt")


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_ok_results_are_those_of_a_fresh_run_and_nothing_else_is_redone(snug, seed):
    project = Project(snug, seed)
    oracle = Oracle(project)
    try:
        oracle.settle()
        for _ in range(STEPS):
            for _ in range(project.rng.randrange(4)):
                project.change()
            if project.rng.random() < 0.4:
                oracle.check_readers()
            if project.rng.random() < 0.4:
                oracle.disturb_run()
            oracle.settle()
            if project.rng.random() < 0.3:
                oracle.check_nothing_is_left()
        oracle.check_against_a_fresh_run()
    finally:
        print("\n".join(project.story[-25:]))
