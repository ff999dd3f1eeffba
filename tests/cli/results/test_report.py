"""The HTML report, in headless Chromium."""

import html
import os
import re
import shutil
import time

import pytest

from clusters import on
from harness import sealed, wait_for

MARKUP = '</script><img src=x onerror="document.title=1"><!--'
TASK = """case {} in
*bad*) echo '<b>ValueError</b>: <script>document.title=2</script>' >&2; exit 1;;
*big) hog touch=40M sleep=0.3;;
*huge) hog touch=200M sleep=0.3;;
esac"""


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("chromium or chromedriver is not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-dev-shm-usage window-size=1100,900"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    driver = webdriver.Chrome(service=service, options=options)
    yield driver
    driver.quit()


def mixed_report(snug):
    for size, name in enumerate([f"n{i:02}" for i in range(60)] + ["big", "huge", "bad"]):
        snug.write(f"in/{name}", "x" * (size + 1))
    limits = ["--mem", "32M", "--max-mem", "64M", "--grow", "2", "--no-stretch", "--time", "1min"]
    options = ["--name", "mix", *limits, "--budget", "core-hours=5", "--env", "KEY=hunter2"]
    snug("run", *options, "in", "--", TASK, expect=1)
    assert snug("report").stdout == "snug-run/report.html\n"
    return snug.dir / "snug-run/report.html"


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(script, selector)


def ids(browser):
    return texts(browser, "tbody button")


def type_keys(browser, *keys):
    browser.switch_to.active_element.send_keys(*keys)


def test_the_words_need_no_script_and_the_costs_add_up(snug):
    page = mixed_report(snug).read_text()
    words = html.unescape(re.sub(r"<(script|style).*?</\1>|<[^>]*>", "", page, flags=re.S))
    assert "61 of 63 tasks succeeded" in words and "--max-mem" in words
    assert "hunter2" not in page and not re.search(r"https?:|\bsrc=", page)

    tasks = snug.tasks().values()
    gib_s = [[a["mem"] / 2**30 * a["elapsed_s"] for a in task["attempts"]] for task in tasks]
    flat = sum(task["attempts"][-1]["elapsed_s"] for task in tasks) * 64 / 1024
    shown = [re.search(rf"{lead}([\d.]+) GiB-s", words)[1] for lead in ("reserved", "reserved ")]
    assert list(map(float, shown)) == pytest.approx([sum(map(sum, gib_s)), flat], rel=0.1)
    assert "5 core-hours" in words and "over 65 attempts; 4 gave no result" in words


def test_the_page_is_drawn_and_works_by_keyboard(snug, browser):
    from selenium.webdriver import Keys

    browser.get(mixed_report(snug).as_uri())
    assert texts(browser, "figcaption")[:2] == ["Peak memory by input size", "Time by input size"]
    assert "raised on a retry" in texts(browser, "figure p")[0].replace("\xa0", " ")
    has_blue_marks = """return [...document.querySelectorAll("canvas")].map(c => c.getContext("2d")
        .getImageData(0, 0, c.width, c.height).data
        .some((value, i, all) => i % 4 == 2 && value > all[i - 2] + 80))"""
    assert browser.execute_script(has_blue_marks) == [True] * 4
    assert ids(browser)[:3] == ["in/bad", "in/huge", "in/big"] and len(ids(browser)) == 50

    browser.find_element("id", "next").send_keys(Keys.ENTER)
    assert len(ids(browser)) == 13
    browser.find_element("xpath", "//th/button[.='Peak']").send_keys(Keys.ENTER)
    assert ids(browser)[:2] == ["in/huge", "in/big"]
    browser.find_element("id", "search").send_keys("valueerror")
    assert ids(browser) == ["in/bad"]
    for _ in range(2 + len(texts(browser, "th"))):
        type_keys(browser, Keys.TAB)
    type_keys(browser, Keys.ENTER)
    assert "<b>ValueError</b>" in texts(browser, ".opened pre")[0]
    assert not browser.get_log("browser")


def test_the_page_suits_a_dark_and_a_narrow_screen(snug, browser):
    browser.get(mixed_report(snug).as_uri())
    background = "return getComputedStyle(document.body).backgroundColor"
    seen = set()
    for scheme in "dark", "light":
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        seen.add(browser.execute_script(background))
    assert len(seen) == 2
    phone = {"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    width = browser.execute_script("return document.documentElement.scrollWidth")
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert width <= 340


def test_ids_and_logs_stay_text(snug, browser):
    script = "echo {} >&2; exit 1"
    snug("run", "--name", "a", "--", script, ":::", MARKUP, os.fsdecode(b"\xff\033"), expect=1)
    snug("run", "--name", "b", "--shard", "0/99", "--", "true", ":::", "never run")
    snug("report", "-o", "page.html")
    browser.get((snug.dir / "page.html").as_uri())
    assert ids(browser) == [MARKUP, "\\xff\\x1b", "never run"]
    browser.find_element("css selector", "tbody button").click()
    assert texts(browser, ".opened pre") == [MARKUP] and MARKUP in texts(browser, ".cause pre")
    browser.find_element("id", "plot-campaign").send_keys("b")
    assert texts(browser, "#figures") == ["No attempt has started yet."]
    assert browser.title == "snug: a, b" and not texts(browser, "img")
    assert not browser.get_log("browser")


STAGES = """campaigns:
  count:
    inputs: [in]
    command: 'case {} in *big) hog touch=60M;; esac'
    mem: 32M
    max_mem: 32M
  show:
    after: count
    inputs: [in]
    command: echo {}
"""
HOLD = "touch {}.began; while [ ! -e go ]; do sleep 0.05; done"
BARS = """return [...document.querySelectorAll(".card ul")].map(list => [...list.children]
    .reduce((sum, item) => sum + (parseInt(item.textContent) || 0), 0))"""


def words_of(snug):
    page = snug("report", "-o", "-").stdout
    return html.unescape(re.sub(r"<(script|style).*?</\1>|<[^>]*>", "", page, flags=re.S))


def offers(snug):
    page = snug("report", "-o", "-").stdout
    found = re.findall(r"class=decision>.*?<pre>(.*?)</pre>", page, flags=re.S)
    return [html.unescape(command) for command in found]


def load(snug, browser):
    snug("report", "-o", "page.html")
    browser.get((snug.dir / "page.html").as_uri())


def open_task(browser, name):
    browser.find_element("xpath", f"//td//button[.='{name}']").click()
    return texts(browser, ".opened")[0]


def test_an_offered_command_goes_on_with_the_same_run_from_anywhere(snug):
    for number in range(120):
        snug.write(f"in/{number}")
    (snug.dir / "elsewhere").mkdir()
    script = "[ {} != in/7 ] || [ -e fixed ]; echo $FUNCTIONAL"
    snug.shell(f"snug run in/* --env FUNCTIONAL=PBE0 -- '{script}'", expect=1)
    snug.write("fixed")
    [command] = offers(snug)
    snug.shell(command, cwd="elsewhere")
    assert snug("cat").stdout == "PBE0\n" * 120 and not list((snug.dir / "elsewhere").iterdir())


def test_a_later_stage_is_ready_once_the_earlier_one_is_fixed(snug):
    snug.write("in/big"), snug.write("in/small"), snug.write("snug.yaml", STAGES)
    snug("run", expect=1)
    assert "Not done. 0 of 2 campaigns done; 2 of 4 tasks succeeded" in words_of(snug)
    snug("run", "count", "--max-mem", "200M")
    for text in words_of(snug), snug("status", "--name", "show").stdout:
        assert "in/big is ready to run" in text and "waits for" not in text
    [command] = offers(snug)
    snug.shell(command)
    assert "Done. 2 of 2 campaigns done" in words_of(snug) and "All campaigns" in words_of(snug)


def test_an_offers_cost_covers_stretching(snug):
    snug("run", "--time", "1s", "--", "sleep", ":::", "60", expect=1)
    cap, most = re.search(r"--max-time (\d+)s \(at most ([\d.]+) core-s", words_of(snug)).groups()
    assert float(most) >= float(cap) > 2


def test_running_out_of_memory_with_no_limit_leads_to_a_cap(snug):
    script = "[ -e fixed ] || { echo std::bad_alloc {} >&2; exit 134; }"
    snug("run", "--", script, ":::", "a", expect=1)
    [command] = [offer for offer in offers(snug) if "--max-mem" in offer]
    snug.write("fixed")
    snug.shell(command)


def test_replaced_results_are_no_waste_of_the_requests(snug):
    run = ["run", "--mem", "64M", "--", "true", ":::", "a", "b"]
    snug(*run)
    snug(*run[:1], "--rerun", *run[1:])
    words = words_of(snug)
    assert "none gave no result; 2 results replaced" in words and "No saving" in words
    assert re.search(r"as of [-\d]+ [:\d]+ UTC[-+]\d{4}", words)


@pytest.mark.slow
def test_running_and_interrupted_attempts_count_and_later_campaigns_are_named(snug, browser):
    stages = f"campaigns:\n  one: {{inputs: [in], jobs: 2, command: '{HOLD}'}}\n"
    snug.write("snug.yaml", stages + "  two: {after: one, inputs: [in], command: 'true {}'}\n")
    snug.write("in/a"), snug.write("in/b")
    run = snug.start("run", "--writes", "in/*.began")
    wait_for(lambda: len(list(snug.dir.glob("in/*.began"))) == 2)
    began = time.time()
    wait_for(lambda: time.time() > began + 1)
    load(snug, browser)
    assert texts(browser, ".verdict")[::2] == [
        "Running. 0 of 2 campaigns done; 0 of 2 tasks succeeded in those that have started.",
        "Not started.",
    ]
    [cores] = [card for card in texts(browser, ".card") if "Cores" in card]
    assert float(re.search(r"([\d.]+) core-s", cores)[1]) >= 2 and "100% on attempts that" in cores
    label = browser.find_elements("css selector", "canvas")[2].get_attribute("aria-label")
    assert label == "Running tasks over time. The most is 2."
    run.kill()
    run.wait()
    snug.shell("rm in/*.began; touch go")
    snug("run", "one")
    assert "2 gave no result (2 interrupted)" in words_of(snug)


@pytest.mark.slow
def test_stale_withdrawn_batched_and_stretched_tasks_on_screen_and_paper(snug, browser):
    names = [*map(str, range(1, 120)), "x\u202egnp.exe"]
    snug.write("ref", "1")
    snug("run", "--name", "many", "--batch", "40", "--", "true", "ref", "{}", ":::", *names)
    snug("run", "--name", "many", "--batch", "40", "--withdraw-unlisted", "--", "true", "ref", "{}",
         ":::", *names[:80], names[-1])
    grow = ["--mem", "32M", "--max-mem", "200M", "--", "hog touch={}M sleep=1; [ {} = 50 ]"]
    snug("run", "--name", "grow", *grow, ":::", "50", "2", expect=1)
    snug.write("ref", "2")
    load(snug, browser)
    state, cost = texts(browser, "#state")[0], texts(browser, "#cost")[0]
    assert "81 stale" in state and "39 withdrawn" in state and "ref" in state
    assert "\u202e" not in browser.page_source and "replaced, stale or withdrawn" in cost
    assert set(browser.execute_script(BARS)) == {100}

    browser.find_element("xpath", "//th/button[.='Task']").click()
    assert ids(browser)[:4] == ["1", "2", "2", "3"]
    assert "40 tasks share this attempt" in open_task(browser, "3")
    browser.find_element("id", "next").click()
    assert browser.execute_script("return table.getBoundingClientRect().top") >= 0
    browser.find_element("id", "filter").send_keys("ok")
    assert re.search(r"mem 32 MiB raised to \d+", open_task(browser, "50"))
    browser.get("about:blank")
    browser.back()
    assert ids(browser) == ["50"] or not browser.find_element("id", "filter").get_property("value")

    browser.execute_script("filter.value = ''; filter.onchange()")
    copies = browser.find_elements("css selector", ".decision button")
    copies[0].click(), copies[1].click()
    assert texts(browser, ".decision button")[0] == "Copy"
    browser.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert len(ids(browser)) == 122 and not texts(browser, "details:not([open])")
    browser.execute_script("dispatchEvent(new Event('afterprint'))")
    assert len(ids(browser)) == 50

    phone = {"width": 340, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    first_row = browser.find_element("css selector", "tbody tr").text
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert "grow" in first_row or "many" in first_row
    assert not browser.get_log("browser")


@pytest.mark.slow
def test_a_huge_run_is_sampled_and_its_largest_peak_can_be_reached(snug, browser):
    count, root = 20_000, snug.dir / "snug-run/big"
    names = [f"{number}{'x' * 1500}" for number in range(count)]
    journal = [{"e": "header", "format": 1, "runner": 1, "tasks": "0"}]
    for number, name in enumerate(names):
        failed, peak = number == 11, 2**30 + (5000 if number == 7777 else number % 4096)
        attempt = {"id": name, "n": 1, "at": 1.7e9 + number}
        end = {"started": attempt["at"], "status": "error" if failed else "ok", "peak_mem": peak}
        end["elapsed"] = 10
        journal += [{"e": "start", **attempt}, {"e": "end", **attempt, **end}]
    tasks = [{"e": "columns"}, *({"e": "task", "id": name, "kind": "word"} for name in names)]
    snug.write(root / "journal/1.jsonl", "".join(map(sealed, journal)))
    snug.write(root / "tasks/0.jsonl", "".join(map(sealed, tasks)))
    load(snug, browser)
    assert (snug.dir / "page.html").stat().st_size < 25e6 < sum(map(len, names))
    left_out = re.search(r"([\d,]+) of the 19,999 ok tasks", texts(browser, "#left-out")[0])[1]
    assert texts(browser, "#shown")[0].endswith(f" {count - int(left_out.replace(',', '')):,}")
    assert ids(browser)[0] == names[11]
    hover = """const canvas = document.querySelector("canvas"), seen = new Set();
        for (let offsetX = 0; offsetX < canvas.clientWidth; offsetX++) {
          canvas.onmousemove({ offsetX, offsetY: 16 });
          seen.add(parseInt(canvas.nextSibling.textContent));
        }
        return seen.has(7777)"""
    assert browser.execute_script(hover)
    label = browser.find_elements("css selector", "canvas")[2].get_attribute("aria-label")
    assert re.search(r"The most is 1[01]\.", label)


@pytest.mark.slow
@on("pbs")
def test_the_page_shows_queued_tasks_allocations_gpus_and_prices(cluster, browser):
    snug = cluster.snug
    run = cluster.start(cluster.hold_option(), command="true {}", words="ab")
    assert any("is held" in line for line in run.stderr)
    load(snug, browser)
    assert "2 queued" in texts(browser, ".counts")[0] and "not started" in open_task(browser, "a")
    cluster.release(cluster.submitted_id())
    cluster.finish(run)

    attempt = {"id": "g", "n": 1, "at": 1.7e9}
    request = {"mem": 2**30, "cpus": 1, "gpus": 2}
    end = {"status": "ok", "elapsed": 3600, "cost": 7.5}
    journal = [
        {"e": "header", "format": 1, "runner": 1, "tasks": "0"},
        {"e": "start", **attempt, "request": request},
        {"e": "end", **attempt, "request": request, **end},
        {"e": "stop", "cause": "finished"},
    ]
    tasks = [{"e": "columns"}, {"e": "task", "id": "g", "kind": "word"}]
    snug.write("snug-run/gpu/journal/1.jsonl", "".join(map(sealed, journal)))
    snug.write("snug-run/gpu/tasks/0.jsonl", "".join(map(sealed, tasks)))
    load(snug, browser)
    cards = " ".join(texts(browser, ".card"))
    assert "GPUs reserved2 GPU-hours" in cards and "prices7.50 in cost" in cards
    assert re.search(r"Allocations\d jobs?\n[^A]*% idle", cards)
