"""An office's own certificate authority, and outages in plain words."""

import os
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from yarl import URL

from paintonce import BadInput
from paintonce.plugins.painting.providers.network import Network, NetworkError, Untrusted
from paintonce.plugins.painting.providers.trust import Trust
from paintonce.testing import Replace, until
from tests.painting.conftest import content, linking
from tests.painting.test_accounts import visitor
from tests.painting.test_network import relay
from tests.painting.test_variables import held, run


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """The path of a certificate for 127.0.0.1. Its folder is one that OpenSSL can search."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("authority")
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=office -keyout key -out ca.pem"
    for words in (f"{make} -addext subjectAltName=IP:127.0.0.1", "rehash ."):
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


@contextmanager
def behind_tls(authority, origin):
    """Gives an https origin that leads to a simulator's plain one."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority, authority.with_name("key"))

    def serve(plain, *_):
        with (
            suppress(OSError),
            context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection(("127.0.0.1", URL(origin).port)) as target,
        ):
            other = {client: target, target: client}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_each_usual_variable_serves_its_own_command_alone(direct, authority, monkeypatch):
    monkeypatch.chdir(authority.parent)
    named = dict.fromkeys(("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"), str(authority))
    with behind_tls(authority, direct.vendor.origin) as origin:
        direct.configure(base_url=origin + direct.vendor.prefix)
        for name, value in (
            named | {"SSL_CERT_FILE": "ca.pem", "SSL_CERT_DIR": f"{authority.parent}:"}
        ).items():
            with visitor(direct.daemon, **{name: value}) as client:
                assert direct.wait(client.paint(name, model=direct.model)).state == "completed"
        plan = run(direct, "bare")
        (reason,) = direct.settle(plan).paused
        assert (reason.code, direct.vendor.charges) == ("BAD_CERTIFICATE", 5)
        assert "set SSL_CERT_FILE" in reason.message
        assert held(direct, plan, SSL_CERT_FILE=str(authority)) == []


def test_a_poll_names_the_remedy_and_recover_brings_it(tasks, authority, tmp_path):
    bundle, tasks.vendor.seconds = shutil.copy(authority, tmp_path), 3600
    with behind_tls(authority, tasks.vendor.origin) as origin:
        tasks.configure(base_url=origin + tasks.vendor.prefix)
        with visitor(tasks.daemon, SSL_CERT_FILE=bundle) as client:
            job = client.paint("a fox", model=tasks.model)
        until(lambda: tasks.client.get(job.id).task_id)
        os.unlink(bundle)
        until(lambda: "set SSL_CERT_FILE" in tasks.client.get(job.id).progress.detail)
        tasks.vendor.finish()
        with visitor(tasks.daemon, SSL_CERT_FILE=str(authority)) as client:
            assert tasks.wait(client.recover([job.id]).jobs[0]).state == "completed"


def test_a_download_names_the_remedy_and_recover_brings_it(direct, authority):
    vendor = direct.vendor
    with behind_tls(authority, vendor.files_origin) as origin:
        link = vendor.links(sale := vendor.charge("made earlier"))[0].replace(vendor.files_origin, origin)
        vendor.inject("submit", Replace(linking(link)))
        job = direct.paint()
        assert (job.error.code, "set SSL_CERT_FILE" in job.error.message) == ("DOWNLOAD_FAILED", True)
        with visitor(direct.daemon, SSL_CERT_FILE=str(authority)) as client:
            assert content(direct.wait(client.recover([job.id]).jobs[0])) == vendor.image(sale)


def test_a_bundle_that_cannot_be_used_is_refused_by_name_until_it_is_mended(direct, authority, tmp_path):
    (tmp_path / "text").write_text("no certificate")
    os.mkfifo(tmp_path / "pipe")
    for name, words in ("gone", "No such file"), ("text", "PEM"), ("pipe", "PEM"):
        with pytest.raises(BadInput, match=f"^CURL_CA_BUNDLE names .*{name}.*{words}"):
            run(direct, "refused", CURL_CA_BUNDLE=str(tmp_path / name))
    shutil.copy(authority, tmp_path / "gone")
    assert held(direct, run(direct, "mended", CURL_CA_BUNDLE=str(tmp_path / "gone"))) == []
    assert direct.vendor.charges == 1


class NoNames:
    async def resolve(self, *_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")


async def test_an_outage_has_a_plain_cause(direct_vendor, authority):
    network = Network(NoNames())

    async def fail(url, proxy=None, seconds=30):
        with pytest.raises(NetworkError) as caught:
            await network.exchange(
                "GET",
                URL(url),
                {},
                b"",
                proxy=proxy,
                public_only=False,
                seconds=seconds,
                max_bytes=1000,
                trust=Trust(),
            )
        return caught.value

    # One port is ours and not listening. The other listens, and never answers.
    with socket.socket() as shut, socket.create_server(("127.0.0.1", 0)) as mute:
        shut.bind(("127.0.0.1", 0))
        refusing, silent = (f"127.0.0.1:{each.getsockname()[1]}" for each in (shut, mute))
        assert str(await fail(f"http://{refusing}")) == f"{refusing} refused the connection"
        assert str(await fail(f"http://{silent}", seconds=0.05)) == "no whole answer within 0.05 s"
        for scheme in ("http", "socks5"):
            error = await fail(direct_vendor.origin, f"{scheme}://ann:secret@{refusing}")
            assert str(error) == f"the proxy {refusing} refused the connection"
    assert str(await fail("http://vendor.invalid")) == "the name vendor.invalid was not found"
    assert "no secure connection" in str(await fail(direct_vendor.origin.replace("http", "https")))
    with behind_tls(authority, direct_vendor.origin) as origin, relay() as proxy:
        assert isinstance(await fail(origin, f"socks5://127.0.0.1:{proxy.server_address[1]}"), Untrusted)
    await network.close()
