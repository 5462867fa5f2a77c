"""How Azure's addresses and keys differ from OpenAI's. The bodies are the same."""

import re
from urllib.parse import unquote

import httpx

_HOST = re.compile(
    r"\.(openai|cognitiveservices|services\.ai|api\.cognitive)\.(azure|microsoft)\.(com|us|cn)$"
)
_DEPLOYMENT = re.compile(r"/openai/deployments/([^/?]+)")
_USUAL_VERSION = "api-version=2025-04-01-preview"
_ENTRA_TOKEN = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+")


def is_azure(base_url: str) -> bool:
    """Behind a company's own host name, only the API version gives it away."""
    return "?api-version=" in base_url or bool(_HOST.search(httpx.URL(base_url).host))


def normalize(base_url: str) -> str:
    """The portal shows a deployment's whole endpoint, or that of its resource or project."""
    url, _, query = base_url.partition("?")
    url = re.sub(r"/images(/generations|/edits)?$", "", url.rstrip("/"))
    if deployment(url):
        query = query or _USUAL_VERSION
    elif re.fullmatch(r"/|/v1|/openai|/api/projects/[^/]+", httpx.URL(url).path):
        url = str(httpx.URL(url).copy_with(path="/openai/v1"))
    return f"{url}?{query}" if query else url


def deployment(base_url: str) -> str:
    """The one that the URL is for. Without one, the request's model names it."""
    return unquote(match[1]) if (match := _DEPLOYMENT.search(base_url)) else ""


def auth(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if _ENTRA_TOKEN.fullmatch(key) else {"api-key": key}
