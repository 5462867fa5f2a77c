"""The makers' formats as resellers pass them on."""

from base64 import b64encode

from paintonce.testing.faults import Reply


def listing(vendor, sale):
    return Reply({"created": int(sale.created), "data": [{"url": link} for link in vendor.links(sale)]})


def flux_result(vendor, task_id):
    sale = vendor.sales.get(task_id)
    reply = {"id": task_id, "result": None, "progress": None, "details": None}
    if sale is None:
        return Reply(reply | {"status": "Task not found"})
    if sale.cancelled or (sale.ready and sale.failed):
        return Reply(reply | {"status": "Error"})
    if not sale.ready:
        return Reply(reply | {"status": "Pending"})
    return Reply(reply | {"status": "Ready", "result": {"sample": vendor.links(sale)[0]}})


def sell_seedream(vendor, body, prompt_field):
    vendor.only(body, f"model {prompt_field} size image watermark response_format")
    vendor.require("*" not in body.get("size", ""), "size is WxH")
    vendor.require(all(image.startswith("data:image/") for image in body.get("image", ())), "data URIs")
    return vendor.charge(body[prompt_field], 1, body)


def sell_gemini(vendor, body):
    vendor.only(body, "contents generationConfig")
    sale = vendor.charge(body["contents"][0]["parts"][0]["text"], 1, body)
    part = {"inlineData": {"mimeType": "image/png", "data": b64encode(vendor.image(sale)).decode()}}
    return Reply({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})
