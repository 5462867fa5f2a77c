"""An app with a real Python client, whose retries are left as they come. Usage: app.py CLIENT ACTION"""

import json
import os
import sys

BASE_URL, KEY, MODEL = (os.environ[name] for name in ("BASE_URL", "KEY", "MODEL"))
OPTIONS = {"prompt": "a tin robot", "n": int(os.environ["COUNT"]), "timeout": float(os.environ["TIMEOUT"])}


def with_openai(action):
    import openai

    images = openai.OpenAI(base_url=BASE_URL, api_key=KEY).images
    if action == "stream":
        return list(images.generate(model=MODEL, stream=True, **OPTIONS))
    if action == "edit":
        return images.edit(model=MODEL, image=[opened("image.png")], mask=opened("mask.png"), **OPTIONS).data
    reply = images.with_raw_response.generate(model=MODEL, **OPTIONS)
    return openai.types.ImagesResponse.model_validate_json(reply.content).data


def with_litellm(action):
    import litellm

    where = {"model": f"openai/{MODEL}", "api_base": BASE_URL, "api_key": KEY}
    if action == "edit":
        return litellm.image_edit(image=opened("image.png"), mask=opened("mask.png"), **where, **OPTIONS).data
    return litellm.image_generation(**where, **OPTIONS).data


def with_router(action):
    import asyncio

    import litellm

    where = {"model": f"openai/{MODEL}", "api_base": BASE_URL, "api_key": KEY, "timeout": OPTIONS["timeout"]}
    router = litellm.Router([{"model_name": "pictures", "litellm_params": where}])
    return asyncio.run(router.aimage_generation(model="pictures", **OPTIONS)).data


def opened(name):
    return open(name, "rb")


run = {"openai-python": with_openai, "litellm": with_litellm, "litellm-router": with_router}[sys.argv[1]]
print("\n" + json.dumps([picture.b64_json for picture in run(sys.argv[2])]))
