"""One daemon, one `paintonce review` and one Chromium serve all the tests. Each has its own vendor and batch."""

from contextlib import ExitStack
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from paintonce.testing import Daemon
from tests.browser.chromium import DESKTOP, chromium
from tests.painting.conftest import Shop
from tests.reviewing import Studio, reviewing

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("shared")) as daemon:
        yield daemon.start()


@pytest.fixture(scope="session")
def link(shared_daemon):
    with reviewing(shared_daemon, "--no-open") as review:
        yield review.link


@pytest.fixture
def shop(shared_daemon, tmp_path):
    with Studio() as vendor:
        prices = {vendor.model: "0.25 USD", "fal-ai/flux-pro/kontext": "0.25 USD"}
        shop = Shop(shared_daemon, vendor, tmp_path, prices=prices)
        yield shop
        shop.client.cancel_many(queue=shop.name)
        shop.client.remove(queue=shop.name)


@pytest.fixture
def visit(browser):
    """Opens an address in a new tab. An exception in the page, or a breach of its content policy, fails the test."""
    faults = []

    def visit(address, device=DESKTOP):
        page = stack.enter_context(browser.new_context(**device)).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield visit
    assert not faults


@pytest.fixture
def review(visit, link):
    """Opens a batch's page, and waits for its first captions."""

    def review(plan, device=DESKTOP, **query):
        page = visit(f"{link}?{urlencode({'batch': plan.name, **query})}", device)
        expect(page.locator(".cursor .caption")).to_be_attached()
        return page

    return review
