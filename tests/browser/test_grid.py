"""What the page shows, and that it stays where the user left it."""

import re
import signal

from playwright.sync_api import expect

from paintonce.testing import until
from tests.browser.chromium import PHONE
from tests.browser.helpers import HOSTILE, fits, is_loaded, press, sketches, tile, until_verdicts
from tests.painting.conftest import Shop, picture
from tests.reviewing import reviewing
from tests.simulators.openai_batches import OpenAIBatchSimulator


def test_every_place_says_how_it_stands_and_fills_without_moving(shop, review):
    prompts = ["a fox", "a broken jug", "a rude sign", "a slow snail", "a hen", "an owl"]
    rows = [{"SKU": f"S{n}", "Body": "<p>x</p>", "prompt": prompt} for n, prompt in enumerate(prompts)]
    options = {"out": f"{shop.out}/{{SKU}}.png", "size": "64x64"}
    page = review(shop.batch(rows, budget=["1.05 USD"], **options))
    before = [tile(page, position).bounding_box() for position in range(6)]

    is_loaded(tile(page, 0).locator("img"))
    expect(tile(page, 0).locator(".caption > *")).to_have_text(["S0.png", "S0", "a fox"])
    expect(tile(page, 1)).to_contain_text(re.compile("Failed.*Runner disconnected"))
    expect(tile(page, 2)).to_contain_text("Flagged")
    expect(tile(page, 3)).to_contain_text("Painting")
    expect(tile(page, 5)).to_contain_text(re.compile("Paused.*budget"))
    expect(page.locator("#figures")).to_contain_text("2 of 6 done, 1 paused, 1 failed, 1 flagged")
    expect(page.locator("#figures")).to_contain_text(
        re.compile(r"Spent .*1\.00 USD.*0\.05 USD of 1\.05 USD left")
    )
    expect(page.locator("#figures")).to_contain_text("after it goes on")
    expect(page.locator(".notice")).to_contain_text("--budget")
    expect(page.locator(".notice button")).to_have_count(0)

    shop.vendor.finish()
    shop.batch(rows, budget=["2 USD"], **options)
    for position in (3, 5):
        is_loaded(tile(page, position).locator("img"))
    (shop.out / "S4.png").unlink()
    expect(tile(page, 4)).to_contain_text("File deleted")
    expect(page.locator("#stage")).to_have_text("Ended")
    assert [tile(page, position).bounding_box() for position in range(6)] == before

    page.select_option("#state", "flagged")
    expect(page.locator(".tile")).to_have_count(1)
    tile(page, 2).locator(".well").click()
    page.get_by_role("button", name="Show what was flagged").click()
    is_loaded(page.locator(".pane img"))


def test_a_pause_gives_its_reason_and_is_lifted_from_the_page(shop, review):
    shop.client.pause(shop.name)
    page = review(shop.batch(["a fox"]))
    expect(page.locator(".notice")).to_contain_text("was paused on request")
    expect(page.locator("#stage")).to_have_text("Paused")
    page.get_by_role("button", name=f"Resume {shop.name}").click()
    is_loaded(tile(page, 0).locator("img"))
    expect(page.locator(".notice")).to_have_count(0)

    shop.batch(["a fox", "a slow snail"])
    until(lambda: shop.vendor.charges == 2, 60)
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator(".notice")).to_have_count(0)
    assert (shop.pauses, shop.vendor.charges) == ([], 2)


def test_models_and_repeats_go_across_and_wrap_on_a_phone(shop, review):
    plan = sketches(shop, 2, models=["sketch", shop.model], repeat=2, out=shop.out)
    shop.client.remove([shop.client.batch_results(plan.name)[1][5].job.id])
    page = review(plan)
    expect(tile(page, 3)).to_contain_text(f"{shop.model} · repeat 2")
    expect(tile(page, 5)).to_contain_text("Removed")
    boxes = [tile(page, position).bounding_box() for position in range(8)]
    assert len({box["y"] for box in boxes[:4]}) == 1
    assert [box["x"] for box in boxes[:4]] == [box["x"] for box in boxes[4:]]
    page.select_option("#model", "sketch/abstract")
    expect(page.locator(".tile")).to_have_count(3)
    page.select_option("#model", "")
    expect(page.locator(".tile")).to_have_count(8)
    page.fill("#text", "flux")
    expect(page.locator(".tile")).to_have_count(4)

    phone = review(plan, PHONE)
    assert tile(phone, 2).bounding_box()["x"] == tile(phone, 0).bounding_box()["x"] and fits(phone)
    tile(phone, 1).get_by_title("Reject").tap()
    until_verdicts(shop, plan, "-r-----")
    tile(phone, 0).locator("img").tap()
    is_loaded(phone.locator(".pane img"))
    for control in phone.locator("#viewer button:visible, footer button:visible").all():
        expect(control).to_be_in_viewport(ratio=1)


def test_closing_going_back_and_reloading_all_keep_the_place(shop, review):
    page = review(sketches(shop, 40))
    press(page, "End", "ArrowUp")
    expect(tile(page, 34).locator("img")).to_be_in_viewport()
    page.evaluate("grid.scrollBy(0, -37)")
    expect(tile(page, 33).locator("img")).to_be_in_viewport()
    top = page.evaluate("grid.scrollTop")
    for leave in (lambda: press(page, "Escape"), page.go_back, lambda: (page.reload(), page.click("#close"))):
        press(page, "Space", "ArrowLeft")
        expect(page.locator("#viewed")).to_have_text("A33.png")
        expect(page).to_have_url(re.compile("at=33&view=large"))
        leave()
        expect(page).to_have_url(re.compile("at=33$"))
        expect(page.locator("#grid")).to_be_focused()
        expect(page.locator("#grid")).to_have_js_property("scrollTop", top)
        press(page, "ArrowRight")
    page.reload()
    expect(tile(page, 34)).to_have_class(re.compile("cursor"))
    expect(page.locator("#grid")).to_have_js_property("scrollTop", top)


def test_a_rerun_with_other_rows_leaves_the_cursor_on_its_picture(shop, review):
    rows = [{"sku": f"R{n}", "prompt": f"{shop.name} cliffs {n}"} for n in range(6)]
    page = review(sketches(shop, rows[2:]))
    press(page, "ArrowRight", "e")
    expect(page.locator("#viewed")).to_have_text("R3.png")
    sketches(shop, rows)
    expect(page.locator("#place")).to_have_text("4 of 6")
    expect(page.locator("#viewed")).to_have_text("R3.png")


def test_the_large_view_has_the_input_beside_the_result_and_every_fact(shop, review):
    (photo := shop.folder / "photo.png").write_bytes(picture(size=(300, 200)))
    prompt = "Make it blue. " * 40 + "The end."
    model = f"{shop.name}/fal-ai/flux-pro/kontext"
    plan, _ = shop.run_batch([prompt, "Make it green."], models=[model], images=[str(photo)], seeds=[77])
    page = review(plan)
    press(page, "Enter")
    images = page.locator(".pane img")
    expect(images.first).to_have_js_property("naturalWidth", 300)
    expect(images.last).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#details .prompt")).to_have_text(prompt)
    expect(page.locator("#details dl")).to_contain_text(re.compile(r"Seed77Cost.*0\.25 USD"))
    press(page, "z")
    for image in images.all():
        expect(image).to_have_css("scale", "2")
    press(page, "\\")
    expect(images).to_have_js_property("naturalWidth", 300)
    press(page, "\\")
    expect(images).to_have_js_property("naturalWidth", 64)
    page.click("#next")
    expect(page.locator("#details .prompt")).to_have_text("Make it green.")


def test_text_matches_what_is_shown_and_stays_text(shop, review):
    titles = ["Café Crème", "Straße", HOSTILE]
    rows = [
        {
            "sku": f"K{n}",
            "title": title,
            "body": "<p>unseen</p>",
            "prompt": f"{shop.name} mug {HOSTILE * (n == 2)}",
        }
        for n, title in enumerate(titles)
    ]
    page = review(sketches(shop, rows, name=HOSTILE, html="keep", out=f"{shop.out}/file{{row}}"))
    for text, shown in [("CREME cafe", 0), ("strasse", 1), ("file1.png", 0), ("ONERROR", 2)]:
        page.fill("#text", text)
        expect(page.locator(".tile .caption > span")).to_have_text([f"K{shown} · {titles[shown]}"])
    page.reload()
    expect(page.locator("#text")).to_have_value("ONERROR")
    expect(page.locator(".tile .caption")).to_contain_text(HOSTILE)
    press(page, "e")
    expect(page.locator("#details .prompt")).to_contain_text(HOSTILE)
    expect(page).to_have_title(f"{HOSTILE} · paintonce")
    press(page, "Escape")
    page.fill("#text", "unseen")
    page.get_by_role("button", name="Clear the filters").click()
    expect(page.locator(".tile")).to_have_count(3)


def test_a_grid_taller_than_a_browser_allows_reaches_its_end_with_few_elements(shop, review):
    shop.client.pause(shop.name)
    page = review(
        shop.batch([f"row {number}" for number in range(26_000)]), {"viewport": {"width": 300, "height": 800}}
    )
    expect(page.locator("#extent")).to_have_css("height", "8e+06px")
    expect(page.locator(".notice")).to_be_visible()  # which takes room from the grid
    press(page, "End")
    expect(tile(page, 25_999)).to_contain_text("row 25999")
    expect(tile(page, 25_999)).to_be_in_viewport(ratio=0.95)
    page.evaluate("grid.scrollTo(0, 0)")
    expect(tile(page, 0)).to_be_in_viewport()
    assert page.locator(".tile").count() < 20


def test_with_no_batch_it_lists_batches_and_single_paintings(shop, visit, link):
    plan = sketches(shop, 2)
    shop.paint("a lone fox")
    page = visit(link)
    expect(page.locator(".tile").first).to_contain_text("a lone fox")
    shop.paint("an app's owl", out=None)
    page.get_by_role("button", name="Show 1 more").click()
    expect(page.locator(".tile").first).to_contain_text(re.compile("test.*an app's owl"))
    card = page.locator("#batches a").first
    expect(card).to_contain_text(f"{plan.name}2 of 2 done")
    card.click()
    expect(tile(page, 1)).to_contain_text("A1.png")
    press(page, "e")
    expect(page.locator("#viewer")).to_be_visible()
    shop.client.remove(batch=plan.name)
    expect(page.locator("#viewer")).to_be_hidden()
    expect(page.locator("#empty")).to_contain_text("There is no batch called")


def test_it_says_when_it_has_lost_the_daemon_and_when_it_is_back(daemon, task_vendor, tmp_path, visit):
    shop = Shop(daemon, task_vendor, tmp_path)
    plan = sketches(shop, 2)
    with reviewing(daemon, plan.name, "--no-open") as review:
        page = visit(review.link)
        is_loaded(tile(page, 0).locator("img"))
        daemon.kill(signal.SIGKILL)
        expect(page.locator(".notice")).to_contain_text("Lost the daemon")
        press(page, "x")
        expect(page.locator("#toast")).to_contain_text("until the daemon is back")
        page.get_by_role("button", name="Start it").click()
        expect(page.locator("#toast")).to_have_text("The daemon is back.")
        press(page, "p")
        until_verdicts(shop, plan, "k-")
    expect(page.locator(".notice")).to_contain_text("Lost paintonce review")


def test_an_economy_batch_says_since_when_it_is_at_the_vendor(shared_daemon, tmp_path, review):
    with OpenAIBatchSimulator(seconds=3600) as vendor:
        shop = Shop(shared_daemon, vendor, tmp_path)
        page = review(shop.batch(["a fox", "a hen"], economy=True))
        said = re.compile(r"2 at the vendor since .*\d\d:\d\d, due by .*\d\d:\d\d")
        expect(page.locator("#figures")).to_contain_text(said)
        expect(tile(page, 1)).to_contain_text(re.compile(f"at {shop.name} since .* due by"))
        shop.client.cancel_many(queue=shop.name)
        shop.client.remove(queue=shop.name)
