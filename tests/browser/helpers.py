from playwright.sync_api import expect

from paintonce.testing import until

HOSTILE = """"'></p></script><img src=x onerror="document.title='hacked'">{{7*7}}"""


def sketches(shop, rows, **options):
    """A finished batch of free pictures, named by SKU. A number stands for that many rows."""
    if isinstance(rows, int):
        rows = [{"sku": f"A{number}", "prompt": f"{shop.name} hills {number}"} for number in range(rows)]
    usual = {"models": ["sketch"], "size": "64x64", "out": f"{shop.out}/{{sku}}.png"}
    return shop.run_batch(rows, **usual | options)[0]


def tile(page, position):
    return page.locator(f"#at-{position}")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def is_loaded(image):
    expect(image).to_have_js_property("complete", True)
    expect(image).not_to_have_js_property("naturalWidth", 0)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def until_verdicts(shop, plan, wanted):
    """As the daemon has them: k for kept, r for rejected and - for none."""
    until(
        lambda: (
            "".join((cell.job.verdict or "-")[0] for cell in shop.client.batch_results(plan.name)[1])
            == wanted
        ),
        60,
    )
