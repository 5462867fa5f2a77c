"""Error bodies of servers built on FastAPI: `detail` is a text, or a list with one entry per fault."""

from typing import Any


def explain(body: Any) -> tuple[str, str]:
    detail = body.get("detail")
    if not isinstance(detail, list):
        return str(body.get("error_type") or body.get("type") or ""), str(detail or body.get("error") or "")
    return str(detail[0].get("type") or ""), "; ".join(map(_describe, detail))


def _describe(fault: Any) -> str:
    field = ".".join(str(part) for part in fault.get("loc") or () if part != "body")
    return f"{field}: {fault['msg']}" if field else str(fault["msg"])
