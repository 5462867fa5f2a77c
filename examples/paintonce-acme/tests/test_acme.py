import hashlib
import os

from paintonce_acme.simulator import AcmeSimulator

from paintonce import Money
from paintonce.testing import until
from paintonce.testing.conformance import Conformance


class TestAcme(Conformance):
    simulator = AcmeSimulator


def test_a_small_picture_costs_less(daemon):
    with AcmeSimulator() as vendor:
        daemon.use(vendor)
        job = daemon.client.paint("an anvil", model="acme/anvil-pro", size="512x512")
        job = daemon.client.wait(job.id, timeout=60).check()
    assert vendor.seen("submit")[0].json["size"] == "512x512"
    assert job.costs[0].money == Money.parse("0.03 USD")


def test_checksums_go_on_after_a_crash(daemon, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_bytes(b"one")
    os.mkfifo(second)  # reading it blocks, which holds the job at its second file
    job = daemon.client.enqueue("acme.checksums", {"paths": [str(first), str(second)]})
    until(lambda: (progress := daemon.client.get(job.id).progress) and progress.detail == str(second))

    daemon.kill()
    first.unlink()
    second.unlink()
    second.write_bytes(b"two")
    daemon.start()

    digests = daemon.client.wait(job.id, timeout=60).check().output["sha256"]
    assert list(digests.values()) == [hashlib.sha256(data).hexdigest() for data in (b"one", b"two")]


def test_a_missing_file_fails_without_a_retry(daemon, tmp_path):
    job = daemon.client.enqueue("acme.checksums", {"paths": [str(tmp_path / "missing")]})
    job = daemon.client.wait(job.id, timeout=60)
    assert (job.error.code, job.attempt) == ("NO_SUCH_FILE", 1)
