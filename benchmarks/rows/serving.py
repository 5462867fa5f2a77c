"""`serve` beside a LiteLLM proxy. Each passes on the same 2 MB picture from an HTTPS vendor that answers at once."""

import asyncio
import json
import secrets
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mean

import aiohttp
import uvloop

from benchmarks import usage
from benchmarks.report import Figure
from benchmarks.rows import Row, scaled
from benchmarks.systems import ROOT, running
from benchmarks.vendor import Terms, selling
from paintonce.testing import until
from tests.interop.test_litellm import OFFLINE, is_up
from tests.serve.harness import Serve

LITELLM = ROOT / ".venv-litellm/bin/litellm"
PICTURE_BYTES = 2_000_000
WARM_UP = 32


@contextmanager
def ours(vendor):
    """The base URL, the key and the processes."""
    with running("paintonce", vendor) as system, Serve(system.daemon) as serve:
        app = serve.add_app("bench", ["100000 USD"], {vendor.address().model: system.model})
        yield serve.base_url, app.token, [*system.pids(), serve.process.pid]


@contextmanager
def litellm(vendor):
    """As light as it goes: one worker, and no database, so it keeps neither pictures nor spending."""
    assert LITELLM.exists(), "LiteLLM is missing; run `make bench`"
    address, key = vendor.address(), f"sk-{secrets.token_hex(16)}"
    upstream = {"model": f"openai/{address.model}", "api_base": address.base_url, "api_key": address.key}
    config = {
        "model_list": [{"model_name": address.model, "litellm_params": upstream}],
        "general_settings": {"master_key": key, "disable_spend_logs": True},
        "litellm_settings": {"telemetry": False, "turn_off_message_logging": True},
    }
    with socket.create_server(("127.0.0.1", 0)) as free:
        origin = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps(config))
        command = [LITELLM, *f"--config config.yaml --host 127.0.0.1 --port {port} --telemetry False".split()]
        environ = OFFLINE | {"HOME": folder, "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
        environ["SSL_CERT_FILE"] = address.certificate
        with subprocess.Popen(command, cwd=folder, env=environ, stdout=subprocess.DEVNULL) as proxy:
            try:
                until(lambda: time.sleep(0.2) or proxy.poll() is not None or is_up(origin), 180)
                yield f"{origin}/v1", key, [proxy.pid]
            finally:
                proxy.kill()


@contextmanager
def floor(vendor):
    address = vendor.address()
    command = [sys.executable, "-m", "benchmarks.apps.bare_gateway", address.base_url, address.certificate]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env={"PYTHONPATH": ROOT}, stdout=subprocess.PIPE) as gateway,
    ):
        try:
            yield f"http://127.0.0.1:{int(gateway.stdout.readline())}", address.key, [gateway.pid]
        finally:
            gateway.kill()


async def load(base_url, key, address, count, at_once):
    """The mean time from sending a request to the last byte of its reply, in ms."""
    times, numbers = [], iter(range(count))
    trust = ssl.create_default_context(cafile=address.certificate)

    async def app(session):
        for number in numbers:
            began, size = time.perf_counter(), 0
            body = {"model": address.model, "prompt": f"fox{number}"}
            async with session.post(f"{base_url}/images/generations", json=body, ssl=trust) as reply:
                async for chunk in reply.content.iter_any():
                    size += len(chunk)
            assert reply.status == 200 and size > PICTURE_BYTES, (reply.status, reply.reason)
            times.append(time.perf_counter() - began)

    async with aiohttp.ClientSession(
        headers={"Authorization": f"Bearer {key}"}, read_bufsize=1 << 20
    ) as session:
        await asyncio.gather(*(app(session) for _ in range(at_once)))
    return mean(times) * 1000


def measure(gateway, vendor, count, at_once):
    address = vendor.address()
    with gateway(vendor) as (base_url, key, pids):
        uvloop.run(load(base_url, key, address, WARM_UP, at_once))
        alone = uvloop.run(load(address.base_url, address.key, address, count, at_once))
        cpu, charges = usage.cpu_seconds(pids), len(vendor.sales())
        through = uvloop.run(load(base_url, key, address, count, at_once))
        assert len(vendor.sales()) - charges == count
        return (usage.cpu_seconds(pids) - cpu) / count * 1000, through - alone, usage.peak_megabytes(pids)


def serving(at_once, system, scale):
    count = max(scaled(320, scale), at_once)
    with selling(Terms(seconds=(0, 0), image_bytes=PICTURE_BYTES, inline=True, real=True)) as vendor:
        mine, theirs, least = (measure(each, vendor, count, at_once) for each in (ours, litellm, floor))
    labels = f"{at_once} at a time, CPU a picture, ms", "added latency, ms", "peak memory, MB"
    for label, value, other, share in zip(labels, mine, theirs, (0.5, 0.5, 0.25), strict=True):
        yield Figure(label, value, f"<= {share}x", ("LiteLLM", other))
    for label, value, other in zip(("CPU a picture", "added latency"), least, theirs, strict=False):
        yield Figure(f"the floor's {label}, ms", value, "", ("LiteLLM", other))


ROWS = {f"serve-{at_once}": Row(partial(serving, at_once), repeat=3) for at_once in (1, 32)}
