import gc
import signal

import pytest

from paintonce.testing import Daemon
from tests import forking
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.openai import OpenAISimulator

pytest_plugins = ["paintonce.testing.fixtures"]

# A shell starts a background job with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A full collection walks every module and test, and meanwhile the simulators in this process answer nothing.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def forked_daemons():
    spawn = Daemon._spawn

    def fork(daemon):
        if forking.can_fork(daemon.environ):
            return forking.ForkedDaemon(daemon.environ, daemon.log)
        return spawn(daemon)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Daemon, "_spawn", fork)
        yield


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def task_vendor():
    with DashScopeSimulator() as vendor:
        yield vendor


@pytest.fixture
def direct_vendor():
    with OpenAISimulator() as vendor:
        yield vendor


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    """A batch with no `out` delivers under the current folder."""
    monkeypatch.chdir(tmp_path)
