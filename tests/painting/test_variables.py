"""Work stays with the key and the proxy that its command brought, whatever other commands bring."""

import base64
import hashlib
import sqlite3
from contextlib import closing

import pytest

from paintonce import BadInput
from paintonce.testing import until
from tests.painting.conftest import Shop
from tests.painting.test_accounts import visitor
from tests.painting.test_network import relay
from tests.simulators.openai import OpenAISimulator

ANN, BOB, WRONG = "sk-ann-0123456789", "sk-bob-0123456789", "sk-wrong-0123456789"


class TwoAccounts(OpenAISimulator):
    def authorized(self, call):
        return call.headers.get("Authorization") in (f"Bearer {ANN}", f"Bearer {BOB}")

    def charge(self, prompt, *rest, **options):
        self.payers[prompt] = self.seen("submit")[-1].headers["Authorization"].split()[1]
        return super().charge(prompt, *rest, **options)


@pytest.fixture
def vendor():
    with TwoAccounts() as vendor:
        vendor.payers = {}
        yield vendor


def by_variable(shop):
    (shop.daemon.paths.keys / shop.name).unlink()
    shop.configure(api_key_env="MY_KEY", concurrency=1)
    return shop


@pytest.fixture
def shop(open_shop, vendor):
    return by_variable(open_shop(vendor))


def run(shop, name, **environ):
    """A batch of one row, whose prompt is `name`."""
    with visitor(shop.daemon, **environ) as client:
        return client.batch(
            [{"prompt": name}], models=[shop.model], name=f"{shop.name}-{name}", out=shop.out / name
        )


def held(shop, plan, **environ):
    """The codes of its pauses, as a new command with those variables finds them."""
    with visitor(shop.daemon, **environ) as client:
        return [reason.code for reason in client.batch_status(plan.name, 60).paused]


def test_a_refused_key_holds_only_its_batch_until_that_is_given_another(shop):
    first, second = run(shop, "first", MY_KEY=WRONG), run(shop, "second", MY_KEY=WRONG)
    assert held(shop, first) == held(shop, second) == ["BAD_KEY"]
    assert held(shop, run(shop, "bob", MY_KEY=BOB)) == []
    assert held(shop, first, MY_KEY=BOB) == ["BAD_KEY"]
    (reason,) = shop.settle(first).paused
    assert "from MY_KEY" in reason.message
    assert all(way in reason.next_step for way in ("keys set", f"resume {first.name}", "batch again"))

    assert held(shop, run(shop, "first", MY_KEY=ANN)) == []
    assert held(shop, second) == ["BAD_KEY"]
    assert "gone or refused: 1" in shop.client.set_key(shop.name, BOB).notes[0]
    assert held(shop, second) == []
    assert shop.vendor.payers == {"bob": BOB, "first": ANN, "second": BOB}


def test_a_stored_key_neither_takes_nor_leaves_work_in_silence(shop):
    shop.client.pause(shop.name)
    ann = run(shop, "ann", MY_KEY=ANN)
    assert "keep the key that they came with: 1" in shop.client.set_key(shop.name, BOB).notes[0]
    stored = run(shop, "stored", MY_KEY=ANN)
    with visitor(shop.daemon, MY_KEY=ANN) as client:
        (listed,) = [each.notes for each in client.providers() if each.name == shop.name]
        single = client.paint("single", model=shop.model)
        client.cancel(single.id)
    for notes in (stored.notes, listed, single.notes):
        assert any("not the different one in MY_KEY" in note for note in notes)

    shop.client.set_key(shop.name, None)
    shop.client.resume(shop.name)
    assert (held(shop, ann), held(shop, stored, MY_KEY=ANN)) == ([], ["NO_KEY"])
    assert shop.vendor.payers == {"ann": ANN}


def test_a_pause_ends_with_its_work(shop):
    with visitor(shop.daemon, MY_KEY=WRONG) as client:
        job = shop.wait(client.paint("lone", model=shop.model))
    assert f"job {job.id} is still queued, cancel" in job.paused.next_step
    with visitor(shop.daemon, MY_KEY=BOB) as client:
        behind = client.paint("bob", model=shop.model)
        assert client.recover([job.id]).jobs[0].paused
        assert client.wait(behind.id, 60).state == "completed"
        client.cancel(job.id)
    until(lambda: not shop.pauses)
    assert shop.vendor.payers == {"bob": BOB}


def test_a_stored_keys_pause_never_holds_up_another_account_alone(shop):
    hold = shop.vendor.hold("submit")
    run(shop, "ahead", MY_KEY=ANN)
    ann = run(shop, "ann", MY_KEY=ANN)
    shop.client.set_key(shop.name, WRONG)
    job = shop.start(priority=9)
    hold.release()
    assert shop.wait(job).paused.code == "BAD_KEY"
    shop.client.cancel(job.id)
    until(lambda: shop.client.batch_status(ann.name).finished)
    assert shop.vendor.payers == {"ahead": ANN, "ann": ANN}


def test_after_a_restart_work_waits_for_its_own_key_and_proxy(daemon, vendor, tmp_path):
    shop = by_variable(Shop(daemon, vendor, tmp_path))
    shop.client.pause(shop.name)
    with relay() as proxy:
        route = {"http_proxy": f"127.0.0.1:{proxy.server_address[1]}"}
        ann, old = run(shop, "ann", MY_KEY=ANN), run(shop, "old", MY_KEY=WRONG)
        office = run(shop, "office", MY_KEY=BOB, **route)
        daemon.kill()
        with closing(sqlite3.connect(daemon.paths.data / "paintonce.db")) as db, db:
            as_0_1_0 = hashlib.sha256(repr([ANN]).encode()).hexdigest()[:8] + " "
            db.execute(
                "UPDATE painting SET credentials_id = ? WHERE instr(spec, CAST('old' AS BLOB))", [as_0_1_0]
            )
        daemon.environ["MY_KEY"] = BOB
        daemon.start().client.resume(shop.name)
        assert [held(shop, plan, MY_KEY=BOB) for plan in (ann, old, office)] == [
            ["NO_KEY"],
            ["NO_KEY"],
            ["NO_PROXY"],
        ]
        assert vendor.calls == []

        # The daemon's own key stands in for a command that has none, but not for an empty or a damaged one.
        for value, words in ("", "MY_KEY is set, but empty"), (f"{ANN}\u200b", "MY_KEY holds a stray"):
            with pytest.raises(BadInput, match=words):
                run(shop, "refused", MY_KEY=value)

        assert held(shop, ann, MY_KEY=ANN) == held(shop, old) == []
        assert proxy.ports == []
        assert held(shop, office, **route) == []
        assert len(proxy.ports) == 1
    assert vendor.payers == {"ann": ANN, "old": ANN, "office": BOB}


def test_a_damaged_variable_is_refused_by_name_and_not_by_value(shared_daemon, vendor):
    good = {"OPENAI_API_KEY": ANN, "OPENAI_BASE_URL": vendor.base_url}
    proxy = f"http://ann:secret@{vendor.origin.removeprefix('http://')}"
    for name, value in (good | {"HTTP_PROXY": proxy, "all_proxy": proxy}).items():
        for damaged in (
            f"{value}\u200b",
            f"\ufeff{value}",
            f"\u201c{value}\u201d",
            f"{value}\udcff",
            f"{value}\nx",
        ):
            with visitor(shared_daemon, **good | {name: damaged}) as client:
                with pytest.raises(BadInput, match=f"^{name} holds a stray") as refusal:
                    client.paint("a fox")
                assert not any(secret in str(refusal.value) for secret in (ANN, "secret"))
    with visitor(shared_daemon, ALL_PROXY="\u200b", SSL_CERT_FILE="gone.pem") as client:
        assert client.wait(client.paint("offline", model="sketch").id, 60).state == "completed"
    assert vendor.calls == []


@pytest.mark.parametrize(
    ("written", "sent"), [("päss", "päss".encode()), ("ключ", "ключ".encode()), ("p%E4ss", b"p\xe4ss")]
)
def test_a_proxy_password_goes_out_as_it_was_written(shop, written, sent):
    with relay() as proxy:
        run(shop, "ann", MY_KEY=ANN, HTTP_PROXY=f"http://ann:{written}@127.0.0.1:{proxy.server_address[1]}")
        (call,) = until(lambda: shop.vendor.seen("submit"))
    assert base64.b64decode(call.headers["Proxy-Authorization"].split()[1]) == b"ann:" + sent


@pytest.mark.parametrize(
    ("written", "sent"), [("pä密%40", "pä密@".encode()), ("%FF", b"\xff"), ("a%25b", b"a%b")]
)
def test_a_socks_password_does_too(shop, written, sent):
    with relay() as proxy:
        run(shop, "ann", MY_KEY=ANN, ALL_PROXY=f"socks5://zoë:{written}@127.0.0.1:{proxy.server_address[1]}")
        until(lambda: shop.vendor.seen("submit"))
    assert proxy.login == b"\x01\x04" + "zoë".encode() + bytes([len(sent)]) + sent
