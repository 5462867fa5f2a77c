"""The frame decoder, on any bytes cut anywhere."""

import random
from contextlib import suppress
from itertools import pairwise

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from paintonce import BadInput
from paintonce.ipc import batches, jobs, paintings, upkeep
from paintonce.ipc.wire import Frames, Method, Request, decode, frame

PARAMS = [
    value.params
    for module in (jobs, upkeep, paintings, batches)
    for value in vars(module).values()
    if isinstance(value, Method)
]
SAMPLES = [
    (
        jobs.Enqueue,
        {"type": "t", "inputs": [{"a": [1, 2.5, None, b"x"]}], "key": "k", "metadata": {"m": {"n": 1}}},
    ),
    (
        jobs.Listing,
        {"select": {"states": ["failed"], "ids": ["abcd"], "metadata": {"a": [True]}}, "limit": 5},
    ),
    (upkeep.Hello, {"protocol": 1, "client": "é", "environ": {"A": "b"}}),
    (paintings.Paint, {"prompt": "fox", "key": "k", "n": 2, "params": {"steps": 4}}),
]
values = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
quick = settings(
    deadline=None,
    database=None,
    derandomize=True,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)


def pieces(data, cuts):
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[start:end] for start, end in pairwise(edges)]


def read(chunks, kind):
    """What the daemon does with a peer's bytes. Only BadInput may come of it."""
    frames, decoded = Frames(limit=4096), []
    with suppress(BadInput):
        for chunk in chunks:
            for body in frames.feed(chunk):
                decoded.append(repr(decode(decode(body, Request, "It").params, kind, "It")))
    return decoded


@quick
@given(st.lists(values, max_size=5), st.lists(st.integers(0)))
def test_frames_come_out_whole_however_the_stream_is_cut(messages, cuts):
    frames = Frames()
    bodies = [body for piece in pieces(b"".join(map(frame, messages)), cuts) for body in frames.feed(piece)]
    assert [msgspec.msgpack.decode(body) for body in bodies] == messages
    assert not frames._buffer


@quick
@given(st.binary(max_size=64), st.lists(st.integers(0)), st.sampled_from(PARAMS))
def test_any_bytes_give_the_same_requests_or_refusal_however_they_are_cut(noise, cuts, kind):
    request = frame({"id": 1, "method": "m", "params": msgspec.Raw(noise)})
    stream = frame({"id": 1, "method": "m"}) + request + noise
    assert read(pieces(stream, cuts), kind) == read([stream], kind)


def test_an_oversize_frame_is_refused_from_its_header():
    assert list(Frames(limit=10).feed((10).to_bytes(4))) == []
    with pytest.raises(BadInput, match="over the limit"):
        list(Frames(limit=10).feed((11).to_bytes(4)))


@pytest.mark.parametrize("rounds", [20_000, pytest.param(3_000_000, marks=pytest.mark.slow)])
def test_mutated_requests_are_decoded_or_refused(rounds):
    chance, accepted = random.Random(rounds), 0
    bodies = [(kind, frame({"id": 1, "method": "m", "params": params})[4:]) for kind, params in SAMPLES]
    for _ in range(rounds):
        kind, body = chance.choice(bodies)
        body = body.copy()
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(body))
            body[at : at + chance.choice((0, 1, 1, 1, 3))] = chance.randbytes(chance.choice((0, 1, 1, 1, 5)))
        accepted += len(read([len(body).to_bytes(4) + body], kind))
    assert 0 < accepted < rounds
