"""A retry joins its purchase, and a new request does not."""

import socket

import pytest

from paintonce.ipc.apps import CHANGE_APP, ChangeApp
from paintonce.testing import Drop, Refuse, until
from tests.serve.harness import ONE_AT_A_TIME, held, until_waiting

RETRY = {"x-stainless-retry-count": "1"}


def test_four_at_once_are_four_pictures_and_their_unmarked_retries_buy_nothing(app, vendor):
    first, release = held(vendor, 4, app.send)
    for sent in first:
        sent.close()
    until_waiting(app, 0)
    retries = [app.send() for _ in range(4)]
    until_waiting(app, 4)
    release()
    pictures = {picture for sent in retries for picture in sent.answer().pictures}
    assert (len(pictures), vendor.charges) == (4, 4)

    assert app.ask().pictures[0] not in pictures  # regenerate
    assert vendor.charges == 5


def test_a_marked_retry_joins_a_try_that_seems_to_be_waiting_or_answered(app, vendor):
    first, release = held(vendor, 2, app.send)
    retries = [app.send(headers=RETRY) for _ in first]
    until_waiting(app, 4)
    release()
    pictures = sorted(sent.answer().pictures for sent in first)
    assert sorted(sent.answer().pictures for sent in retries) == pictures
    newest = app.ask().pictures
    assert (app.ask(headers=RETRY).pictures, vendor.charges) == (newest, 3)


def test_a_reply_that_the_app_stopped_reading_has_not_been_received(app, vendor):
    vendor.image_bytes = 1_000_000  # little enough for the kernel to take it all from the server
    sent = app.send()
    sent.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    assert sent.sock.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
    sent.close()
    until_waiting(app, 0)
    assert (len(app.ask().pictures), vendor.charges) == (1, 1)


def test_a_key_decides_alone_and_belongs_to_its_app(app, vendor, serve):
    key = {"Idempotency-Key": "order-1"}
    first = app.ask(headers=key).pictures
    assert app.ask(headers=key).pictures == first
    assert app.ask("a hen", headers=key).error == (400, "key_conflict")
    assert app.ask(headers={"Idempotency-Key": "order-2"} | RETRY).pictures != first
    other = serve.add_app(f"{app.name}b", aliases={"painter": f"{app.name}/{vendor.model}"})
    assert other.ask(headers=key).pictures != first
    assert vendor.charges == 3


def test_another_app_person_or_request_does_not_get_an_orphan(app, vendor, serve):
    (sent,), release = held(vendor, 1, app.send)
    sent.close()
    release()
    other = serve.add_app(f"{app.name}b", aliases={"painter": f"{app.name}/{vendor.model}"})
    assert other.ask(headers=RETRY).pictures and app.ask(quality="low").pictures
    assert app.ask(user="ann", headers=RETRY).pictures
    assert vendor.charges == 4
    assert app.ask(model=f"{app.name}/{vendor.model}", size="auto").pictures
    assert vendor.charges == 4


def test_a_failure_that_may_be_billed_is_repeated_until_the_user_resubmits(app, vendor, serve):
    vendor.inject("submit", Drop())
    for _ in range(2):
        answer = app.ask()
        assert answer.error == (422, "submit_unconfirmed")
        assert (answer.headers["x-should-retry"], answer.json["error"]["billed"]) == ("false", "maybe")
        assert "resubmit" in answer.json["error"]["message"]
    assert vendor.charges == 1
    serve.daemon.client.resubmit([app.jobs[0].id])
    assert (len(app.ask().pictures), vendor.charges) == (1, 2)


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}])
def test_a_free_failure_may_be_tried_again(app, vendor, headers):
    vendor.inject("submit", Refuse(vendor.refusal("blocked")))
    assert app.ask(headers=headers).error == (422, "moderation_blocked")
    assert (len(app.ask(headers=headers).pictures), vendor.charges) == (1, 1)


def test_a_repeat_is_answered_when_its_first_try_has_used_up_the_cap(open_app, vendor):
    app = open_app(vendor, ["0.05 USD"], prices={vendor.model: "0.05 USD"})
    first = app.ask().pictures
    assert app.ask(headers=RETRY).pictures == first
    assert app.ask().error == (402, "budget_reached")


def test_what_is_unsent_when_nobody_waits_is_cancelled_and_a_retry_buys_only_that(open_app, vendor):
    app = open_app(vendor, concurrency=1, **ONE_AT_A_TIME)
    (sent,), release = held(vendor, 1, lambda: app.send(n=3))
    sent.close()
    until(lambda: [job.state for job in app.jobs] == ["cancelled", "cancelled", "running"])
    release()
    assert (len(set(app.ask(n=3).pictures)), vendor.charges) == (3, 3)


def test_a_request_outlives_the_daemon_and_its_retry_outlives_serve(open_app, task_vendor, serve):
    app = open_app(task_vendor)
    hold = task_vendor.hold("poll")
    first = app.send()
    assert hold.reached.wait(60)
    serve.restart_daemon()
    picture = first.answer().pictures

    hold = task_vendor.hold("poll")
    second = app.send()
    assert hold.reached.wait(60)
    until_waiting(app, 1)
    serve.kill()
    second.close()
    serve.start()
    hold.release()
    assert app.ask().pictures != picture
    assert task_vendor.charges == 2


@pytest.mark.parametrize("headers", [{}, RETRY, {"Idempotency-Key": "k"}])
@pytest.mark.parametrize("dropped", [False, True])
def test_a_retry_joins_its_purchase_after_its_alias_has_changed(app, vendor, serve, headers, dropped):
    (sent,), release = held(vendor, 1, lambda: app.send(headers={} if headers is RETRY else headers))
    sent.close()
    until_waiting(app, 0)
    release()
    aliases = {"painter": "" if dropped else f"{app.name}/gpt-image-2"}
    serve.daemon.client.call(CHANGE_APP, ChangeApp(name=app.name, aliases=aliases))
    assert (app.ask(headers=headers).status, vendor.charges) == (200, 1)


def test_a_marked_retry_of_a_paid_failure_does_not_get_the_picture_before_it(app, vendor):
    assert app.ask().pictures
    vendor.inject("submit", Drop())
    assert app.ask().error == (422, "submit_unconfirmed")
    assert (app.ask(headers=RETRY).error, vendor.charges) == ((422, "submit_unconfirmed"), 2)


def test_a_link_keeps_its_picture_when_an_earlier_part_comes_later(open_app, vendor, serve):
    app = open_app(vendor, concurrency=1, **ONE_AT_A_TIME)
    vendor.inject("submit", Drop())
    (item,) = app.ask(n=2, response_format="url").json["data"]
    picture, client = app.get(item["url"]).body, serve.daemon.client
    (again,) = client.resubmit([job.id for job in app.jobs if job.error]).ids
    assert client.wait(again, 60).files
    assert app.get(item["url"]).body == picture
