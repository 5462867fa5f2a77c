"""One request for pictures, from top to bottom: read it, buy or join, wait, and answer."""

import asyncio
from contextlib import ExitStack

from aiohttp import web

from paintonce import AsyncClient, BadInput, PaintonceError
from paintonce.ipc.apps import APP_PICTURE, APP_WAIT, AppPaint, Outcome, PictureRef, TryRef
from paintonce.serve import access, bodies, errors, replies
from paintonce.serve.fields import Fields
from paintonce.serve.replies import Content, Reply
from paintonce.serve.tries import Tries, Try
from paintonce.serve.uploads import Uploads, remove_abandoned

_KEEP_ALIVE_SECONDS = 10


class Images:
    def __init__(self, client: AsyncClient, tries: Tries) -> None:
        self._client, self._tries = client, tries
        self._upload_folder = client.paths.data / "uploads"
        remove_abandoned(self._upload_folder)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        app, is_edit = request[access.APP], request.match_info["route"] == "edits"
        with self._tries.open(app) as one:
            try:
                fields = await self._buy_or_join(request, one, is_edit=is_edit)
            except PaintonceError as error:
                raise errors.before_buying(error, app) from None
            reply = Reply(request, one, stream=fields.stream)
            try:
                outcome = await self._wait(one, reply if fields.stream else None)
                if outcome.pictures:
                    await self._send(request, one, reply, fields, outcome, is_edit=is_edit)
                else:
                    await reply.fail(errors.without_pictures(outcome))
            except PaintonceError as error:
                await reply.fail(errors.after_buying(error))
            except ConnectionError:
                pass  # the app has gone, and its retry will find the pictures
            return reply.response

    async def _buy_or_join(self, request: web.Request, one: Try, *, is_edit: bool) -> Fields:
        key, retry_count = _key(request), request.headers.get("x-stainless-retry-count", "")
        with Uploads(self._upload_folder) as uploads:
            try:
                fields = await bodies.read(request, uploads, is_edit=is_edit)
            except OSError as error:
                said = f"The request's pictures cannot be saved: {error.strerror}."
                raise PaintonceError(said, "See `paintonce doctor`.", code="STORAGE_FAILED") from None
            await uploads.translate_mask()
            paint = AppPaint(
                token_sha256=request[access.TOKEN_SHA256],
                try_id=one.id,
                server=self._tries.server,
                key=key,
                retry_count=int(retry_count[:3]) if retry_count.isascii() and retry_count.isdigit() else 0,
                user=str(fields.user) if fields.user else None,
                prompt=fields.prompt,
                model=fields.model,
                n=fields.n,
                size=fields.size,
                aspect=fields.aspect_ratio,
                seed=fields.seed,
                negative=fields.negative_prompt or None,
                images=uploads.images,
                mask=uploads.mask,
                format=fields.output_format,
                options=fields.options,
            )
            await self._tries.paint(one, paint)
        return fields

    async def _wait(self, one: Try, stream: Reply | None) -> Outcome:
        call = self._client.call(APP_WAIT, TryRef(try_id=one.id, server=self._tries.server))
        if not stream:
            return await call
        waiting = asyncio.create_task(call)
        try:
            while (await asyncio.wait([waiting], timeout=_KEEP_ALIVE_SECONDS))[1]:
                await stream.keep_alive()
            return waiting.result()
        finally:
            waiting.cancel()

    async def _send(
        self, request: web.Request, one: Try, reply: Reply, fields: Fields, outcome: Outcome, *, is_edit: bool
    ) -> None:
        hashes = [file.sha256 for job in outcome.jobs for file in job.files]
        pictures = [
            await self._client.call(APP_PICTURE, PictureRef(try_id=one.id, sha256=sha)) for sha in hashes
        ]
        headers = reply.response.headers
        headers["x-request-id"] = ",".join(job.id for job in outcome.jobs)
        if problem := errors.one_line(outcome.problem.message if outcome.problem else ""):
            headers["x-paintonce-problem"] = problem
        with ExitStack() as files:
            contents = []
            for picture in pictures:
                contents.append(content := Content.open(picture))
                files.callback(content.file.close)
            if fields.stream:
                kind = "image_edit.completed" if is_edit else "image_generation.completed"
                await reply.send(*replies.as_events(pictures, contents, kind, problem))
            elif fields.response_format == "url":
                base = f"http://{request.host}{access.LINKS}/{one.secret}"
                await reply.send(*replies.as_links(pictures, hashes, base))
            else:
                await reply.send(*replies.as_json(pictures, contents))


def _key(request: web.Request) -> str | None:
    key = request.headers.get("Idempotency-Key")
    if key is not None and not (0 < len(key) <= 500 and key.isprintable()):
        raise BadInput("The Idempotency-Key is not 1 to 500 printable characters.", "Send another, or none.")
    return key
