"""The secret that each request must have: an app's token or, for a picture, the one in its link."""

import re

from aiohttp import hdrs, web

from paintonce import AsyncClient, NotFound, PaintonceError
from paintonce.ipc.apps import APP_PICTURE, AUTHENTICATE, AppPicture, PictureRef, Token, digest
from paintonce.serve.errors import ApiError

LINKS = "/v1/pictures"
_LINK = re.compile(rf"{LINKS}/([\w-]+)/([0-9a-f]{{64}})\.\w+", re.ASCII)

APP = web.RequestKey("app", str)
TOKEN_SHA256 = web.RequestKey("token_sha256", str)
PICTURE = web.RequestKey("picture", AppPicture)


async def check(client: AsyncClient, request: web.Request) -> None:
    """The daemon is asked every time, so that removing an app takes effect at once."""
    scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    try:
        if link := _LINK.fullmatch(request.rel_url.raw_path):
            request[PICTURE] = await client.call(
                APP_PICTURE, PictureRef(try_id=digest(link[1]), sha256=link[2])
            )
        elif scheme.lower() == "bearer" and token.strip():
            request[TOKEN_SHA256] = digest(token.strip())
            request[APP] = (await client.call(AUTHENTICATE, Token(request[TOKEN_SHA256]))).name
        else:
            said = "There is no API key. Send the app's token as `Authorization: Bearer TOKEN`."
            raise ApiError(401, "BAD_TOKEN", said)
    except PaintonceError as error:
        if error.code == "BAD_TOKEN":
            raise ApiError(401, error.code, str(error)) from None
        if isinstance(error, NotFound) and link:
            raise ApiError(404, error.code, str(error)) from None
        # The caller is not known, so it is told no paths.
        raise ApiError(503, error.code, "The daemon does not answer. Run `paintonce doctor`.") from None
