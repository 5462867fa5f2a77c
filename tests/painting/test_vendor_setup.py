"""Vendors' own URLs and variables, defaults that have changed, and providers that cost nothing."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from paintonce import BadInput
from paintonce.plugins.painting.providers.credentials import digest
from paintonce.testing import Daemon, Refuse, Reply
from tests.painting.test_accounts import visitor
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.gemini import GeminiSimulator
from tests.simulators.openai import AzureSimulator
from tests.simulators.sdcpp import SdCppSimulator

_MONEY = re.compile(r"money|\bpaid|\bbuy|bought|charged|\bpay", re.IGNORECASE)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A daemon with no config, whose providers are set up by variables alone."""
    with Daemon(tmp_path_factory.mktemp("plain")) as daemon:
        yield daemon.start()


def test_azure_paints_from_the_portals_url_in_the_config_or_a_variable(open_shop, plain, tmp_path):
    with AzureSimulator() as azure:
        shop = open_shop(azure)
        shop.paint().check()
        with visitor(plain, OPENAI_BASE_URL=azure.base_url, OPENAI_API_KEY=azure.key) as client:
            client.wait(client.paint("a mug", model="openai", out=tmp_path).id, 60).check()
        assert azure.charges == 2
        for faulty in (
            {"base_url": f"{azure.base_url}&key=secret"},
            {"base_url": azure.base_url, "transport": "bfl"},
        ):
            shop.configure(**faulty)
            with pytest.raises(BadInput, match="query"):
                shop.start()
        shop.configure(transport="openai")


def test_gemini_bills_the_key_that_its_own_client_would_and_says_so(plain, tmp_path):
    with GeminiSimulator() as gemini:
        keys = {"GEMINI_API_KEY": "another-project", "GOOGLE_API_KEY": gemini.key}
        with visitor(plain, GOOGLE_GEMINI_BASE_URL=gemini.base_url, **keys) as client:
            job = client.paint("a mug", model="gemini", out=tmp_path)
            client.wait(job.id, 60, until_paused=True).check()
    assert "key from GOOGLE_API_KEY, and not the different one in GEMINI_API_KEY" in " ".join(job.notes)


def test_a_key_for_openrouter_leaves_the_one_other_vendor_the_default(plain):
    def default(**keys):
        with visitor(plain, **keys) as client:
            return client.estimate("a mug").model.partition("/")[0]

    assert (default(OPENROUTER_API_KEY="k"), default(OPENROUTER_API_KEY="k", FAL_KEY="k")) == (
        "openrouter",
        "fal",
    )


def test_a_free_providers_failures_say_nothing_of_money(open_shop):
    with SdCppSimulator() as server:
        shop = open_shop(server)
        server.inject("submit", Refuse(server.refusal("bad_request")))
        refused = shop.paint()
        server.failing = True
        failed = shop.paint()
        for job in refused, failed:
            assert [step.verb for step in job.next_steps][-1] == "resubmit"
            assert not any(step.costs_money for step in job.next_steps)
        assert not _MONEY.search(f"{refused.error} {failed.error}")


def test_a_403_about_one_model_fails_its_job_and_pauses_nothing(direct):
    body = {"error": {"code": None, "message": "Your organization must be verified to use this model."}}
    direct.vendor.inject("submit", Refuse(Reply(body, 403)))
    job = direct.paint()
    assert (job.error.code, job.billed, direct.pauses) == ("VENDOR_REFUSED", "no", [])


def test_what_the_first_release_bought_or_queued_is_not_changed_by_new_defaults(idle_daemon):
    shutil.copytree(Path(__file__).parents[1] / "releases/0.1.0", idle_daemon.paths.data, dirs_exist_ok=True)
    with DashScopeSimulator() as vendor, closing(sqlite3.connect(idle_daemon.paths.database)) as db:
        with db:
            db.execute("UPDATE painting SET mark = ?", (f"{digest(vendor.key)} ",))
            (job,) = db.execute("SELECT number FROM job WHERE key = 'finished'").fetchone()
            spec = msgspec.msgpack.encode({"model": "flux-2-pro", "prompt": "finished"})
            db.execute("UPDATE painting SET provider = 'dmxapi', spec = ? WHERE job = ?", (spec, job))
            db.execute("UPDATE job SET queue = 'dmxapi' WHERE number = ?", (job,))
        providers = {
            "other": {"transport": "dmxapi"},
            "dashscope": {"base_url": vendor.base_url, "api_key_env": "KEY"},
        }
        idle_daemon.configure(providers=providers)
        client = idle_daemon.start().client
        assert client.paint("finished", model="dmxapi", key="finished").model == "dmxapi/flux-2-pro"
        assert client.estimate("a mug", model="other").model == "other/wan2.7-image"

        # That release did not read this variable, so its work names no URL.
        with visitor(idle_daemon, KEY=vendor.key, DASHSCOPE_REGION="cn-beijing") as newcomer:
            newcomer.resume("dashscope")
            assert newcomer.batch_status("paused", 60).states == {"completed": 2}
