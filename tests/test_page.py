"""The page of `suffice serve`, with real keystrokes and clicks."""

import io
import socket
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from browsers import PHONE, chromium, firefox, resize
from live_samples import fitted, served, ward
from scipy.special import expit
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import suffice

PRICES = """feature,cost,group,group_cost,unit,codes
sex,1,,,,0=female|1=male
hb,1,,,g/dL,
vessels,30,,,,
oldpeak,1,exercise_ECG,20,mm,
slope,1,exercise_ECG,20,,
angina,1,exercise_ECG,20,,0=no|1=yes
"""


@pytest.fixture(scope="module")
def heart(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.integers(2, size=900), "hb": rng.normal(12, 1.5, 900).round(1)})
    X = X.assign(vessels=rng.integers(4, size=900), oldpeak=rng.gamma(2, 0.6, 900).round(1))
    X = X.assign(slope=rng.normal(size=900).round(2), angina=rng.integers(2, size=900))
    odds = X @ [0.8, -0.5, 0.5, 2, 0.7, 0.8] + 1.2
    y = pd.Series(np.where(rng.random(900) < expit(odds), "disease", "healthy"), name="diagnosis")
    costs = [[0, 2000], [500, 0]]
    model = suffice.SequentialClassifier(pd.read_csv(io.StringIO(PRICES)), mistake_costs=costs, evidence="distilled")
    suffice.save(model.fit(X, y), path := tmp_path_factory.mktemp("page") / "heart.suffice")
    return path


@pytest.fixture(scope="module")
def port(heart):
    with served(heart) as (port, _):
        yield port


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, port):
        self.browser.get(f"http://127.0.0.1:{port}/page.css")
        self.browser.execute_script("sessionStorage.clear()")
        self.browser.get(f"http://127.0.0.1:{port}/")
        return self.until(lambda: self.text("begin"))

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def text(self, name):
        return self[name].text

    def until(self, holds):
        WebDriverWait(self.browser, 30, 0.02).until(lambda _: holds())
        return self

    def type(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()
        return self

    def steps(self, count):
        return self.until(lambda: len(self.browser.find_elements("css selector", "#steps tr")) == count)

    def start(self, reference="", **known):
        self.type(reference)
        for name, value in known.items():
            self.browser.find_element("name", name).send_keys(value)
        self["begin"].click()
        return self.until(lambda: self.text("cost"))

    def pick(self, name):
        Select(self["other"]).select_by_value(name)
        self["pick"].click()
        return self

    @property
    def focused(self):
        return self.browser.switch_to.active_element


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("browser")


@pytest.fixture(scope="module")
def phone(downloads):
    with chromium(downloads) as browser:
        resize(browser, PHONE)
        yield browser


@pytest.fixture
def page(phone, port):
    return Page(phone).open(port)


@pytest.mark.parametrize("kind", ["chromium", "firefox"])
def test_typed_numbers_are_read_as_meant_or_refused(kind, phone, port):
    browser = phone if kind == "chromium" else firefox()
    try:
        page = Page(browser).open(port).start().pick("oldpeak")
        for typed, cause in (("l.5", "takes a number"), ("1,500", "may mean 1.500 or 1500")):
            page.focused.clear()
            browser.find_element("name", "oldpeak").send_keys(typed, Keys.ENTER)
            page.until(lambda cause=cause: cause in page.text("error")).steps(0)
        (box := browser.find_element("name", "oldpeak")).clear()
        box.send_keys("0,4")
        ActionChains(browser).scroll_from_origin(ScrollOrigin.from_element(box), 0, 120).send_keys(Keys.UP).perform()
        assert page.type(Keys.ENTER).steps(1).text("steps").startswith("oldpeak 0.4 mm")
    finally:
        if browser is not phone:
            browser.quit()


def test_an_odd_value_is_used_only_once_confirmed(page):
    page.start().pick("hb").type("96", Keys.ENTER).until(lambda: "hb is 96" in page.text("doubt")).steps(0)
    assert page.type(Keys.ENTER).type("9.6", Keys.ENTER).steps(1).text("steps").startswith("hb 9.6 g/dL")
    page.pick("oldpeak").type("40", Keys.ENTER).until(lambda: page.text("doubt"))
    page["confirm"].click()
    assert "oldpeak is 40" in page.steps(2).text("warnings")


def test_flags_and_small_counts_offer_their_values(page):
    assert [own.text for own in Select(page.browser.find_element("name", "sex")).options] == ["", "female", "male"]
    page.start().pick("vessels")
    assert [own.text for own in Select(page.focused).options] == ["Choose", "0", "1", "2", "3", "Another number"]
    page.type("A").type("-1", Keys.ENTER).until(lambda: "always one of 0, 1, 2, 3" in page.text("doubt")).steps(0)


def test_a_case_outlives_reload_and_back_in_its_own_tab_only(page, port):
    browser = page.browser
    page.start("Ward 7", hb="11").steps(1)
    browser.refresh()
    page.steps(1)
    browser.get(f"http://127.0.0.1:{port}/openapi.json")
    browser.back()
    assert "Ward 7" in page.steps(1).text("record")
    first = browser.current_window_handle
    browser.switch_to.new_window("tab")
    browser.get(f"http://127.0.0.1:{port}/")
    assert page.until(lambda: page.text("begin"))["reference"].get_attribute("value") == ""
    browser.close()
    browser.switch_to.window(first)


def test_nothing_of_the_last_case_remains(page):
    page.start("Ward 7", hb="11.3").pick("slope").type("0.77", Keys.ENTER).steps(2)
    page["restart"].click()
    page.browser.switch_to.alert.accept()
    page.until(lambda: page.text("begin")).start().pick("hb").type("12", Keys.ENTER).steps(1)
    page["undo"].click()
    page.steps(0)["undo"].click()
    page.until(lambda: page.text("begin"))
    held = "return JSON.stringify([sessionStorage, document.body.textContent, [...document.querySelectorAll('input')]"
    left = page.browser.execute_script(held + ".map(own => own.value)])")
    assert not any(own in left for own in ("Ward 7", "11.3", "0.77"))


def test_a_double_click_skips_one_test(page):
    ActionChains(page.start().browser).click(page["skip"]).pause(0.15).click().pause(0.5).perform()
    assert page.steps(1).text("steps").count("unavailable") == 1


def test_it_opens_with_its_purpose_and_known_values_are_free(page):
    assert page.text("title") == "heart" and "diagnosis: disease or healthy" in page.text("purpose")
    page.start(sex="m", hb="12").steps(2)
    assert page.text("cost") == "0.00" and "sex male known" in page.text("steps")
    assert page.text("name") == "Order: exercise ECG, 21.00" and "3 values" in page.text("gives")
    assert "chance to change that" in page.text("why") and "bits" not in page.browser.page_source
    assert "vessels: price 30.00" in page.text("other")
    page["skip-order"].click()
    assert page.steps(5).text("steps").count("unavailable") == 3


def test_a_correction_shows_the_old_value_and_can_be_cancelled_or_undone(page):
    page.start(hb="12").pick("hb")
    assert page.focused.get_attribute("value") == "12" and "was 12 g/dL" in page.text("fields")
    page.type("13")["cancel"].click()
    assert "hb 12 g/dL" in page.text("steps") and page.text("why")
    page.pick("hb").type("13", Keys.ENTER).until(lambda: "hb 13" in page.text("steps"))["undo"].click()
    page.until(lambda: "hb 12" in page.text("steps"))


def test_a_finished_case_explains_itself_and_is_printed_and_downloaded(page, downloads):
    page.start("A17", sex="m", hb="10", vessels="3", oldpeak="3", slope="1", angina="y")
    assert page.text("label") == "disease" and page.text("caveats") == ""
    assert "from a risk of 20% on, because missing it is set to cost 2,000" in page.text("reason")
    page["download"].click()
    page.until((file := downloads / "case A17.txt").exists)
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    printed = page.browser.find_element("tag name", "main").text
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    for text in (file.read_text("utf-8"), printed):
        assert all(own in text for own in ("Case A17", str(date.today().year), "heart", "10 g/dL", "The risk of"))
    assert "Download" not in printed


def test_waiting_a_proxys_error_and_a_new_goal_are_shown(phone, heart):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with served(heart, port=port):
        page = Page(phone).open(port).start()
        before = page.text("figures")
    may_answer = threading.Event()

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            may_answer.wait(20)
            self.send_error(502)

    with HTTPServer(("127.0.0.1", port), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        page.pick("hb").type("12", Keys.ENTER).until(lambda: "Waiting" in page.text("waiting"))
        may_answer.set()
        page.until(lambda: "status 502" in page.text("error"))
        proxy.shutdown()
    with served(heart, "--budget", "1.5", port=port):
        page["retry"].click()
        after = page.steps(1).text("figures")
    assert after != before and f"{suffice.load(heart).at(budget=1.5).estimate_.accuracy:.1%}" in after


def test_a_case_with_a_panel_is_taken_by_keyboard_on_a_phone(phone, tmp_path):
    suffice.save(fitted("linked"), tmp_path / "ward")
    cells, case = ward(1, seed=3)[0].loc[0], fitted("linked").start()
    with served(tmp_path / "ward") as (port, _):
        page = Page(phone).open(port)
        phone.get_log("browser")
        assert "<b>Fasting</b> & rested" in page.text("known")
        page.type(Keys.ENTER).until(lambda: page.text("name"))
        while names := case.ask_all():
            for name in names:
                assert page.focused.get_attribute("name") == name
                case.tell(name, cells[name])
                page.type(str(cells[name]), Keys.ENTER)
            assert float(page.steps(len(case.decision.steps)).text("cost")) == case.cost
            assert phone.execute_script("return document.documentElement.scrollWidth") <= PHONE[0]
        assert (page.text("label"), page.focused.get_attribute("id")) == (case.decision.label, "result")
        assert "<i>acute</i>" in page.text("classes") and phone.get_log("browser") == []
