"""The HTML report, in headless Chromium."""

import html
import os
import re
import shutil

import pytest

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


def test_it_suits_a_dark_and_a_narrow_screen(snug, browser):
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
    assert texts(browser, "#figures") == ["No attempt has ended yet."]
    assert browser.title == "snug: a, b" and not texts(browser, "img")
    assert not browser.get_log("browser")
