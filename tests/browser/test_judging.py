"""Verdicts, and what a redo costs."""

import csv
import io
import re

from playwright.sync_api import expect

from tests.browser.helpers import is_loaded, press, sketches, tile, until_verdicts
from tests.painting.conftest import Shop
from tests.simulators.openai_batches import OpenAIBatchSimulator

HOLD_REQUESTS = """() => {
  const [send, released] = [fetch, new Promise((release) => { window.release = release; })];
  window.fetch = (...request) => released.then(() => send(...request));
}"""


def test_a_key_or_a_click_judges_and_a_second_tab_and_export_agree(shop, review):
    plan = sketches(shop, 5)
    page, other = review(plan), review(plan)
    press(page, "p", "x", "Delete", "ArrowLeft", "u")
    tile(page, 4).get_by_title("Keep").click()
    until_verdicts(shop, plan, "kr--k")
    for position, verdict in enumerate(["kept", "rejected", "", "", "kept"]):
        expect(tile(other, position)).to_have_attribute("data-verdict", verdict)
    expect(other.locator("#verdict label")).to_have_text(["All 5", "Unjudged 2", "Kept 2", "Rejected 1"])
    exported = csv.DictReader(io.StringIO(shop.cli("export", plan.name).stdout))
    assert [row["verdict"] for row in exported] == ["kept", "rejected", "", "", "kept"]

    shop.client.reject(shop.out / "A3.png")
    expect(tile(page, 3)).to_have_attribute("data-verdict", "rejected")
    press(page, "Control+z", "Control+z")
    until_verdicts(shop, plan, "krrr-")
    expect(tile(page, 2)).to_have_class(re.compile("cursor"))


def test_a_held_key_and_typing_in_a_field_judge_nothing_more(shop, review):
    plan = sketches(shop, 4)
    page = review(plan)
    for _ in range(3):
        page.keyboard.down("x")
    page.keyboard.up("x")
    press(page, "/", "p", "x", "Backspace", "Backspace", "Enter")
    expect(page.locator("#scope")).to_have_text("4 pictures")
    tile(page, 3).get_by_title("Keep").click()
    until_verdicts(shop, plan, "r--k")


def test_a_range_or_all_that_match_are_judged_and_undone_together(shop, review):
    plan = sketches(shop, 12)
    page = review(plan)
    press(page, "p", "Shift+ArrowRight", "Shift+ArrowRight", "x")
    until_verdicts(shop, plan, "krrr--------")
    tile(page, 5).locator(".caption").click()
    tile(page, 7).click(modifiers=["Shift"])
    tile(page, 6).click(modifiers=["Control"])
    page.click("#keep")
    until_verdicts(shop, plan, "krrr-k-k----")

    page.get_by_label("Unjudged").check()
    expect(page.locator("#scope")).to_have_text("6 shown")
    expect(page).to_have_url(re.compile("verdict=unjudged"))
    tile(page, 4).get_by_title("Keep").click()
    # It no longer matches, and stays where it is all the same.
    expect(page.locator("#update")).to_be_visible()
    expect(page.locator(".tile")).to_have_count(6)
    press(page, "Control+a", "x")
    until_verdicts(shop, plan, "krrrkkrkrrrr")
    page.click("#undo")
    until_verdicts(shop, plan, "krrrkk-k----")


def test_what_is_selected_while_a_filter_is_on_its_way_is_not_judged(shop, review):
    plan = sketches(shop, 3)
    page = review(plan)
    page.evaluate(HOLD_REQUESTS)
    page.fill("#text", "A1.png")
    press(page, "Enter", "Control+a", "x")
    expect(page.locator("#toast")).to_contain_text("Nothing was judged")
    page.evaluate("release()")
    expect(page.locator("#scope")).to_have_text("1 shown")
    press(page, "x")
    until_verdicts(shop, plan, "-r-")


def test_a_redo_states_its_price_and_buys_once_whatever_is_clicked(shop, review):
    plan, _ = shop.run_batch(["a fox", "a hen", "an owl"], budget=["2 USD"])
    page, other = review(plan), review(plan)
    press(page, "x", "x", "r")
    expect(page.locator("#offer dd")).to_have_text(["2", "0.50 USD", "0.50 USD", "1.25 USD of 2.00 USD"])
    press(page, "Enter")  # on Cancel
    expect(page.locator("#redo-dialog")).to_be_hidden()

    for tab in (page, other):
        tab.get_by_role("button", name="Redo 2 rejects").click()
        tab.fill("#add", "in snow")
        press(tab, "Enter")
        expect(tab.locator("#buy")).to_be_enabled()
    page.locator("#buy").dblclick()
    other.locator("#buy").click()
    for tab in (page, other):
        expect(tab.locator("#redo-dialog")).to_be_hidden()
        expect(tile(tab, 1)).to_contain_text("Take 2 of 2")
    shop.settle(plan)
    assert sorted(shop.prompts) == ["a fox", "a fox in snow", "a hen", "a hen in snow", "an owl"]

    file = shop.files[0]
    second = file.read_bytes()
    tile(page, 0).locator(".well").click()
    expect(page.locator(".choice small")).to_have_text(["Take 1", "Take 2 · chosen"])
    press(page, "[", "p")
    expect(page.locator(".choice small")).to_have_text(["Take 1 · chosen", "Take 2"])
    shop.settle(plan)
    assert file.read_bytes() != second
    press(page, "Control+z")
    expect(page.locator(".choice small")).to_have_text(["Take 1", "Take 2 · chosen"])
    until_verdicts(shop, plan, "---")
    shop.settle(plan)
    assert (file.read_bytes(), shop.vendor.charges) == (second, 5)


def test_a_picture_that_is_kept_after_the_quote_is_not_bought(shop, review):
    plan, _ = shop.run_batch(["a fox", "a hen"])
    shop.client.reject(shop.files)
    page = review(plan)
    press(page, "r")
    expect(page.locator("#buy")).to_have_text("Buy 2 new takes")
    shop.client.keep(shop.files[0])
    page.click("#buy")
    expect(page.locator("#toast")).to_have_text("Ordered 1 new take.")
    expect(tile(page, 1)).to_contain_text("Take 2 of 2")
    is_loaded(tile(page, 1).locator("img"))
    assert shop.settle(plan).finished and shop.vendor.charges == 3


def test_the_rejects_of_an_economy_batch_are_redone_by_the_route_that_is_chosen(
    shared_daemon, tmp_path, review
):
    with OpenAIBatchSimulator() as vendor:
        shop = Shop(shared_daemon, vendor, tmp_path)
        plan, _ = shop.run_batch(["a fox"], economy=True)
        page, price = review(plan), re.compile(r"[\d.]+ USD")
        for take, route in enumerate(["economy", "direct"], 2):
            press(page, "x", "r")
            expect(page.locator("#route")).to_have_value("economy")
            page.select_option("#route", route)
            said = price.search(page.locator(f"#route [value={route}]").text_content())[0]
            expect(page.locator("#offer dd").nth(1)).to_have_text(said)
            page.click("#buy")
            expect(page.locator("#redo-dialog")).to_be_hidden()
            expect(tile(page, 0)).to_contain_text(f"Take {take} of {take}")
            assert shop.settle(plan).finished and (vendor.charges, len(vendor.batches)) == (take, 2)
        shop.client.remove(queue=shop.name)
