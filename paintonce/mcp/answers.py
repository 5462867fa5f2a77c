"""Tool results: facts as JSON, and previews."""

import base64
import os
from typing import Any

import msgspec
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent

from paintonce import File, Job, PaintonceError
from paintonce.mcp import advice
from paintonce.mcp.folder import Folder
from paintonce.reports.sheet_thumbnails import thumbnail

_MAX_PREVIEWS = 4
_PROMPT_CHARACTERS = 300

Facts = dict[str, Any]


def answer(facts: Facts, *, failed: bool = False) -> CallToolResult:
    text = msgspec.json.encode(facts).decode()
    content: list[ContentBlock] = [TextContent(text=text)]
    return CallToolResult(content=content, structured_content=msgspec.json.decode(text), is_error=failed)


def refusal(error: PaintonceError) -> CallToolResult:
    problem = {"code": error.code, "message": error.message}
    return answer(
        {"error": problem, "billed": error.billed, "next_step": advice.after_error(error)}, failed=True
    )


def describe(job: Job, folder: Folder) -> Facts:
    problem = job.error if job.finished else job.paused
    prompt = job.prompt or ""
    if len(prompt) > _PROMPT_CHARACTERS:
        prompt = prompt[:_PROMPT_CHARACTERS] + "…"
    facts: Facts = {
        "id": job.id,
        "state": job.state,
        "prompt": prompt,
        "model": job.model,
        "variation": job.metadata.get("variation"),
        "billed": job.billed,
        "costs": [{"amount": str(c.money or "unknown"), "estimated": c.estimated} for c in job.costs],
        "files": [_file(file, folder) for file in job.files],
        "error": {"code": problem.code, "message": problem.message} if problem else None,
        "next_step": advice.after_job(job),
    }
    if job.notes:
        facts["notes"] = job.notes
    if job.progress and not job.finished:
        facts["progress"] = job.progress
    return facts


def previews(facts: Facts) -> list[ImageContent]:
    paths = [file["path"] for file in facts["files"] if file["path"]]
    return [
        ImageContent(data=base64.b64encode(data).decode(), mime_type="image/jpeg")
        for data in map(thumbnail, paths[:_MAX_PREVIEWS])
        if data
    ]


def _file(file: File, folder: Folder) -> Facts:
    facts = {"media_type": file.media_type, "width": file.width, "height": file.height, "seed": file.seed}
    # It may be in the store, or in the folder of another server of the same name, or be gone.
    if file.delivered and folder.holds(file.path) and os.path.isfile(file.path):
        return {"path": file.path, **facts}
    return {"path": None, "note": "This picture is not in the folder.", **facts}
