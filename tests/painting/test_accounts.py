"""Keys go only where they belong, and a task stays with the account that bought it."""

import stat
import threading

import pytest

from paintonce import BadInput, Client
from paintonce.testing import Refuse, Replace, Reply, until
from tests.painting.conftest import content, linking, only_sale, picture
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.openai import OpenAISimulator, error


def visitor(daemon, **environ):
    return Client(daemon.paths.data, autostart=False, environ=environ)


def test_the_key_reaches_the_api_but_no_other_host_even_by_redirect(direct):
    vendor = direct.vendor
    elsewhere = vendor.links(sale := vendor.charge("made earlier"))[0]

    class Gateway(OpenAISimulator):
        def file(self, call):
            return Reply(status=302, headers={"Location": elsewhere})

        file.routes = [("GET", "/files/1.png", "download")]

    with Gateway() as gateway:
        gateway.key = vendor.key
        direct.configure(base_url=gateway.base_url)
        gateway.inject("submit", Replace(linking("/files/1.png")))
        assert content(direct.paint()) == vendor.image(sale)
        assert vendor.key in gateway.seen("download")[0].headers["Authorization"]
        assert "Authorization" not in vendor.seen("download")[0].headers
        assert gateway.charges == 1


def test_a_key_that_the_vendor_echoes_is_in_no_stored_byte(direct):
    key = direct.vendor.key
    direct.vendor.inject(
        "submit", Refuse(error(400, "odd", f"You sent {key}.")), Replace(Reply({"echo": key}))
    )
    refused, unreadable = direct.paint(), direct.paint()
    assert "You sent [key]" in refused.error.message
    assert key not in repr(unreadable)
    stored = [
        *direct.daemon.paths.data.glob("paintonce.db*"),
        *direct.daemon.paths.files.iterdir(),
        direct.daemon.log,
    ]
    assert not [path for path in stored if key.encode() in path.read_bytes()]


def test_a_wrong_key_pauses_and_a_new_one_lifts_the_pause(direct):
    direct.client.set_key(direct.name, "sk-a-wrong-key")
    job = direct.paint()
    assert (job.state, job.paused.code, job.billed) == ("pending", "BAD_KEY", "no")
    direct.client.set_key(direct.name, f"{direct.vendor.key}\n")
    assert (direct.client.wait(job.id, 60).state, direct.vendor.charges) == ("completed", 1)
    assert stat.S_IMODE((direct.daemon.paths.keys / direct.name).stat().st_mode) == 0o600


def test_a_usual_variable_serves_only_its_own_provider_and_host(daemon, direct_vendor):
    base_url, key = direct_vendor.base_url, direct_vendor.key
    daemon.configure(
        providers={"openai": {"base_url": base_url}, "other": {"transport": "openai", "base_url": base_url}}
    )
    with visitor(daemon, OPENAI_API_KEY=key, API_KEY=key) as client:
        for provider in ("openai", "other"):
            with pytest.raises(BadInput, match=f"keys set {provider}"):
                client.paint("a fox", model=provider)
    assert direct_vendor.calls == []

    # The daemon started without the variables. They come with the client, and name the only vendor.
    daemon.configure(providers={})
    with visitor(daemon, OPENAI_API_KEY=key, OPENAI_BASE_URL=direct_vendor.origin) as client:
        assert client.wait(client.paint("a fox").id, 60).model == "openai/gpt-image-2.6-flare"
    assert direct_vendor.charges == 1


def test_the_sketch_never_stands_in_for_a_vendor(daemon):
    with visitor(daemon, FAL_KEY="k", BFL_API_KEY="k") as client, pytest.raises(BadInput, match="bfl, fal"):
        client.estimate("a fox")
    assert daemon.client.estimate("a fox").model == "sketch/abstract"
    daemon.configure(providers={"fal": {"concurrency": 2}})
    with pytest.raises(BadInput, match="FAL_KEY"):
        daemon.client.paint("a fox")


def leave_polling(shop):
    shop.vendor.seconds = 3600
    job = shop.start()
    until(lambda: shop.client.get(job.id).task_id)
    shop.daemon.kill()
    shop.vendor.finish()
    return job


def test_a_task_is_polled_at_the_host_that_accepted_it(mortal):
    job = leave_polling(mortal)
    with DashScopeSimulator() as other:
        mortal.configure(base_url=other.base_url)
        mortal.daemon.start()
        assert (mortal.wait(job).state, other.calls, mortal.vendor.charges) == ("completed", [], 1)


def test_a_new_host_and_key_neither_leak_nor_buy_again(mortal):
    job = leave_polling(mortal)
    calls = len(mortal.vendor.calls)
    with DashScopeSimulator() as other:
        mortal.daemon.use(other, mortal.name)
        mortal.daemon.start()
        failed = mortal.wait(job)
        assert (failed.error.code, failed.billed) == ("ACCOUNT_CHANGED", "yes")
        assert (other.calls, len(mortal.vendor.calls)) == ([], calls)
    mortal.daemon.use(mortal.vendor, mortal.name)
    assert content(mortal.recover(failed)) == mortal.vendor.image(only_sale(mortal.vendor))


def test_a_paid_task_waits_for_a_key_that_only_a_client_has(mortal):
    job = leave_polling(mortal)
    (mortal.daemon.paths.keys / mortal.name).unlink()
    mortal.configure(api_key_env="MY_KEY")
    mortal.daemon.start()
    until(lambda: (waiting := mortal.client.get(job.id).error) and "has no key" in waiting.message)
    with visitor(mortal.daemon, MY_KEY=mortal.vendor.key) as client:
        assert (client.wait(job.id, 60).state, mortal.vendor.charges) == ("completed", 1)


@pytest.mark.parametrize("successor", ["stored", "lent"])
def test_a_paid_task_is_fetched_with_the_successor_of_a_revoked_key(tasks, successor):
    tasks.client.set_key(tasks.name, None)
    tasks.configure(api_key_env="MY_KEY")
    tasks.vendor.seconds = 3600
    with visitor(tasks.daemon, MY_KEY=tasks.vendor.key) as client:
        job = client.paint("a fox", model=tasks.model)
    until(lambda: tasks.vendor.seen("poll"))
    tasks.vendor.key = "sk-its-successor"
    until(lambda: (progress := tasks.client.get(job.id).progress) and progress.trouble)
    if successor == "stored":
        tasks.client.set_key(tasks.name, tasks.vendor.key)
    else:
        with visitor(tasks.daemon, MY_KEY=tasks.vendor.key) as client:
            client.status()
    tasks.vendor.finish()
    assert (tasks.wait(job).state, tasks.vendor.charges) == ("completed", 1)


def test_a_reply_cannot_point_at_a_local_file(direct):
    (secret := direct.folder / "secret.png").write_bytes(picture())
    direct.vendor.inject("submit", Replace(linking(secret.as_uri())))
    assert (direct.paint().error.code, direct.files, direct.vendor.charges) == ("LINK_REFUSED", [], 1)


def test_a_private_link_is_kept_and_followed_once_the_user_allows_it(direct):
    # The simulator's own file host, under a name that the provider's base URL does not vouch for.
    vendor = direct.vendor
    link = vendor.links(sale := vendor.charge("made earlier"))[0].replace("127.0.0.1", "[::ffff:127.0.0.1]")
    vendor.inject("submit", Replace(linking(link)))
    job = direct.paint()
    assert ("allow_private_results" in job.error.next_step, vendor.seen("download")) == (True, [])
    direct.configure(allow_private_results=True)
    assert (content(direct.recover(job)), len(vendor.seen("submit"))) == (vendor.image(sale), 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("default_modle = 'fal'", "`default_modle`. Did you mean 'default_model'"),
        ("[providers.fal]\nconcurency = 2", r"providers\.fal\], unknown key `concurency`"),
        ("[providers.fal]\nprices = { a = '$1' }", "not an amount of money"),
        ("[providers.fal]\nbase_url = 'fal.run'", "http://"),
        ("[providers.fal]\napi_key_env = 'sk-12:34'", "name of a variable"),
        ("[providers.fal", "line 1"),
        ("[providers.sketch]\ntransport = 'skech'", "Did you mean 'sketch'"),
        ("[providers.sketch.models.big]\nlike = 'nothing'", "not a known model"),
    ],
)
def test_a_broken_config_names_its_fault(shared_daemon, text, words):
    shared_daemon.paths.config.write_text(text + "\n")
    try:
        with pytest.raises(BadInput, match=words) as refusal:
            shared_daemon.client.paint("a fox", model="sketch")
    finally:
        shared_daemon.configure()
    assert str(shared_daemon.paths.config) in refusal.value.message
    assert "sk-12" not in str(refusal.value)


def test_a_stored_key_does_not_follow_a_base_url_variable(daemon, direct_vendor):
    with OpenAISimulator() as other:
        with visitor(daemon, OPENAI_BASE_URL=direct_vendor.base_url) as client:
            client.set_key("openai", direct_vendor.key)
            client.wait(client.paint("a fox", model="openai").id, 60).check()
        with visitor(daemon, OPENAI_BASE_URL=other.base_url) as client:
            with pytest.raises(BadInput, match="has no key"):
                client.paint("a fox", model="openai")
            assert [p.key_source for p in daemon.client.providers() if p.name == "openai"] == [None]
        with visitor(daemon, OPENAI_BASE_URL=other.base_url, OPENAI_API_KEY=other.key) as client:
            client.wait(client.paint("a fox", model="openai").id, 60).check()
        assert (direct_vendor.charges, other.charges, len(other.calls)) == (1, 1, 1)


def test_queued_work_stays_with_the_account_that_it_came_with(daemon, direct_vendor):
    daemon.client.pause("openai")
    with OpenAISimulator() as other:
        jobs = []
        for vendor in (direct_vendor, other):
            with visitor(daemon, OPENAI_BASE_URL=vendor.base_url, OPENAI_API_KEY=vendor.key) as client:
                jobs.append(client.paint(vendor.origin, model="openai").id)
        daemon.client.resume("openai")
        daemon.client.wait_many(jobs, 60)
        assert [only_sale(vendor).prompt for vendor in (direct_vendor, other)] == [
            direct_vendor.origin,
            other.origin,
        ]


def test_one_clients_broken_proxy_variable_harms_no_other(direct):
    with (
        visitor(direct.daemon, ALL_PROXY="ftp://127.0.0.1:1") as client,
        pytest.raises(BadInput, match="proxy"),
    ):
        client.paint("a fox", model=direct.model)
    assert (direct.paint().state, direct.vendor.charges) == ("completed", 1)


def test_a_secret_header_is_masked_like_a_key(direct):
    direct.configure(headers={"X-Gateway-Token": "gw-0123456789abcdef"})
    direct.vendor.inject("submit", Refuse(error(400, "odd", "Bad token gw-0123456789abcdef.")))
    assert "Bad token [key]." in direct.paint().error.message


@pytest.fixture
def two_keys(daemon, direct_vendor):
    """A vendor that refuses just one key, and a provider whose key comes in a variable."""
    direct_vendor.authorized = lambda call: call.headers["Authorization"] != "Bearer sk-revoked"
    model = daemon.use(direct_vendor, "office", api_key_env="OFFICE_KEY")
    (daemon.paths.keys / "office").unlink()
    return model


def test_recover_does_not_choose_who_pays_for_a_request_that_is_sent_again(daemon, direct_vendor, two_keys):
    arrived, answer = threading.Event(), threading.Event()

    def busy_once(call):
        if not arrived.is_set():
            arrived.set()
            answer.wait(20)
            return Refuse(direct_vendor.refusal("busy"))
        return None

    direct_vendor.chaos = busy_once
    with visitor(daemon, OFFICE_KEY="sk-client-a") as a, visitor(daemon, OFFICE_KEY="sk-client-b") as b:
        job = a.paint("a fox", model=two_keys)
        assert arrived.wait(20)
        b.recover([job.id])
        answer.set()
        assert a.wait(job.id, 40).state == "completed"
    assert direct_vendor.seen("submit")[-1].headers["Authorization"] == "Bearer sk-client-a"


def test_paused_work_takes_a_new_key_by_cancel_and_then_resubmit(daemon, two_keys):
    with visitor(daemon, OFFICE_KEY="sk-revoked") as old, visitor(daemon, OFFICE_KEY="sk-new") as new:
        job = old.wait(old.paint("a fox", model=two_keys).id, 20, until_paused=True)
        (skipped,) = new.resubmit([job.id]).skipped
        assert f"paintonce cancel {job.id}" in skipped.next_step
        new.cancel(job.id)
        (again,) = new.resubmit([job.id]).ids
        assert new.wait(again, 20, until_paused=True).state == "completed"
