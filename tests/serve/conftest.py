import itertools

import pytest

from paintonce.testing import Daemon
from tests.serve.harness import Serve
from tests.simulators.openai import OpenAISimulator

_numbers = itertools.count()
# No test can wait the half minute after which an unsent request that nobody waits for, or that is stuck, is cancelled.
SHORT_GRACE = """
import sys

if "daemon" in sys.orig_argv:
    from paintonce.plugins.painting.apps import orphans, outcomes

    orphans.GRACE_SECONDS = outcomes.PATIENCE_SECONDS = 0.3
"""


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    """Tests share it, and its daemon. One that kills either starts it again."""
    with Daemon(folder := tmp_path_factory.mktemp("serve")) as daemon:
        (folder / "sitecustomize.py").write_text(SHORT_GRACE)
        daemon.environ["PYTHONPATH"] = str(folder)
        with Serve(daemon.start(), "--allow-host", "host.docker.internal") as serve:
            yield serve


@pytest.fixture
def open_app(serve):
    """An app whose alias `painter` is a provider of its own, by the same name as the app."""
    names, daemon = [], serve.daemon

    def open_app(vendor, budget=("100 USD", "100 CNY"), model=None, **settings):
        names.append(name := f"app{next(_numbers)}")
        daemon.use(vendor, name, **settings)
        return serve.add_app(name, budget, {"painter": f"{name}/{model or vendor.model}"})

    yield open_app
    for name in names:
        daemon.client.cancel_many(queue=name)
        daemon.client.remove(queue=name)  # its collectors would dial a port that is no longer ours
        del daemon.config["providers"][name]
    daemon.configure()


@pytest.fixture
def vendor():
    with OpenAISimulator() as vendor:
        yield vendor


@pytest.fixture
def app(open_app, vendor):
    return open_app(vendor)
