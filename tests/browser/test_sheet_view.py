"""The contact sheet, opened from disk."""

import re

from playwright.sync_api import expect

from tests.browser.chromium import PHONE
from tests.browser.helpers import fits, is_loaded, press, sketches


def test_the_large_view_steps_through_what_is_shown_and_keeps_the_place(shop, visit):
    rows = [
        {"sku": f"A{n}", "title": "Crème" if n % 2 else "Plain", "prompt": f"dunes {n}"} for n in range(40)
    ]
    page = visit("file://" + shop.cli("sheet", sketches(shop, rows).name).stdout.strip())
    picture = page.locator("main a").nth(21)
    picture.evaluate("link => link.scrollIntoView({block: 'center'})")
    is_loaded(picture.locator("img"))
    picture.click()
    expect(page.locator("#file")).to_have_text("A21.png")
    is_loaded(page.locator("#picture img"))
    press(page, "ArrowRight")
    expect(page.locator("#about")).to_have_text("A22 · Plain dunes 22")
    page.go_back()
    expect(page.locator("main a").nth(22)).to_be_focused()
    # Not the very pixel: rows take their true height only as they come near the screen.
    expect(picture).to_be_in_viewport(ratio=0.9)
    expect(page.locator("h1")).not_to_be_in_viewport()

    page.fill("#words", "CREME")
    expect(page.locator("#shown")).to_have_text("20 of 40 rows, 20 pictures")
    picture.click()
    page.click("#next")
    expect(page.locator("#place")).to_have_text("12 of 20")
    page.reload()
    expect(page.locator("#file")).to_have_text("A23.png")
    press(page, "Escape")
    expect(page.locator("#large")).to_be_hidden()
    expect(page).to_have_url(re.compile(r"\.html$"))
    expect(page.locator("main a").nth(23)).to_be_in_viewport()


def test_a_wide_batch_fits_a_phone(shop, visit):
    plan = sketches(shop, 1, repeat=5, out=shop.out, name="a" * 90)
    page = visit("file://" + shop.cli("sheet", plan.name).stdout.strip(), PHONE)
    expect(page.locator(".variant").last).to_contain_text("repeat 5")
    assert fits(page)
