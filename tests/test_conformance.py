"""Our transports pass the shipped suite as a third party's would. `make test` runs one of each kind."""

import pytest

from paintonce.testing.conformance import Conformance
from paintonce.testing.economy_conformance import EconomyConformance
from tests.simulators.aihubmix import AiHubMixSimulator
from tests.simulators.bfl import BflSimulator
from tests.simulators.comfyui import ComfyUISimulator
from tests.simulators.dashscope import DashScopeSimulator
from tests.simulators.dmxapi import DmxApiSimulator
from tests.simulators.fal import FalSimulator
from tests.simulators.gemini import GeminiSimulator
from tests.simulators.gemini_batches import GeminiBatchSimulator
from tests.simulators.modelscope import ModelScopeSimulator
from tests.simulators.openai import AzureSimulator, OpenAISimulator
from tests.simulators.openai_batches import OpenAIBatchSimulator
from tests.simulators.openrouter import OpenRouterSimulator
from tests.simulators.ovms import OvmsSimulator
from tests.simulators.ppio import PpioSimulator
from tests.simulators.replicate import ReplicateSimulator
from tests.simulators.sdcpp import SdCppSimulator
from tests.simulators.silicon import SiliconSimulator


class TestDashScope(Conformance):
    simulator = DashScopeSimulator


class TestOpenAI(Conformance):
    simulator = OpenAISimulator


@pytest.mark.slow
class TestAiHubMix(Conformance):
    simulator = AiHubMixSimulator


@pytest.mark.slow
class TestAzure(Conformance):
    simulator = AzureSimulator


@pytest.mark.slow
class TestBfl(Conformance):
    simulator = BflSimulator


@pytest.mark.slow
class TestComfyUI(Conformance):
    simulator = ComfyUISimulator


@pytest.mark.slow
class TestDmxApi(Conformance):
    simulator = DmxApiSimulator


@pytest.mark.slow
class TestFal(Conformance):
    simulator = FalSimulator


@pytest.mark.slow
class TestGemini(Conformance):
    simulator = GeminiSimulator


@pytest.mark.slow
class TestModelScope(Conformance):
    simulator = ModelScopeSimulator


@pytest.mark.slow
class TestOpenRouter(Conformance):
    simulator = OpenRouterSimulator


@pytest.mark.slow
class TestOvms(Conformance):
    simulator = OvmsSimulator


@pytest.mark.slow
class TestPpio(Conformance):
    simulator = PpioSimulator


@pytest.mark.slow
class TestReplicate(Conformance):
    simulator = ReplicateSimulator


@pytest.mark.slow
class TestSdCpp(Conformance):
    simulator = SdCppSimulator


@pytest.mark.slow
class TestSilicon(Conformance):
    simulator = SiliconSimulator


@pytest.mark.slow
class TestGeminiBatches(EconomyConformance):
    simulator = GeminiBatchSimulator


@pytest.mark.slow
class TestOpenAIBatches(EconomyConformance):
    simulator = OpenAIBatchSimulator
