"""The built-in vendors. Each is named here and imported only when it is first used."""

from paintonce.plugins import RegisterTransport, hookimpl

API_VERSION = 1

_CLASSES = (
    "AiHubMix",
    "Bfl",
    "ComfyUI",
    "DashScope",
    "DmxApi",
    "Fal",
    "Gemini",
    "ModelScope",
    "OpenAI",
    "OpenRouter",
    "Ovms",
    "Ppio",
    "Replicate",
    "SdCpp",
    "Silicon",
    "Sketch",
)


@hookimpl
def register_transports(register: RegisterTransport) -> None:
    for name in _CLASSES:
        register(name.lower(), f"{__name__}.{name.lower()}:{name}")
