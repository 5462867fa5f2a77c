from paintonce.testing.faults import Reply
from paintonce.testing.simulator import Simulator, route
from tests.simulators import dashscope, openai, resold

FLUX_INPUTS = "input_image " + " ".join(f"input_image_{number}" for number in range(2, 9))


def completed(*content):
    return Reply({"status": "completed", "error": None, "output": [{"type": "message", "content": content}]})


class DmxApiSimulator(Simulator):
    transport = "dmxapi"
    model = "flux-2-pro"
    masks = {"gpt-image-2": "alpha", "gpt-image-2-ssvip": "alpha"}

    def authorized(self, call):
        header = {"flux": "x-key", "v1beta": "x-goog-api-key"}.get(call.path.split("/")[1])
        return call.headers.get(header) == self.key if header else super().authorized(call)

    def refusal(self, kind):
        return {
            "busy": openai.error(429, None, "The upstream is saturated."),
            "bad_key": openai.error(401, None, "The token is not valid."),
            "no_credit": openai.error(403, None, "The token's quota is used up."),
            "bad_request": openai.error(400, None, "A parameter is not valid."),
        }.get(kind)

    @route("POST", "/flux/v1/{model:flux-2-(pro|flex)}", "submit")
    def flux(self, call):
        self.only(call.json, f"prompt width height seed output_format safety_tolerance {FLUX_INPUTS}")
        sale = self.charge(call.json["prompt"], 1, call.json)
        # The real one names BFL's host. This port, too, is not the gateway.
        elsewhere = f"{self.files_origin}/v1/get_result?id={sale.id}"
        return Reply({"id": sale.id, "polling_url": elsewhere, "cost": 3.0})

    @route("GET", "/flux/v1/get_result", "poll")
    def flux_task(self, call):
        return resold.flux_result(self, call.query["id"])

    @route("POST", "/v1/images/generations", "submit")
    def generate(self, call):
        body = call.json
        if body["model"].startswith("doubao-seedream-4"):
            return resold.listing(self, resold.sell_seedream(self, body, "prompt"))
        if body["model"] != "qwen-image":
            return openai.sell(self, body)
        self.only(body, "model prompt size n response_format")
        self.require(body.get("n", 1) == 1 and "x" not in body.get("size", ""), "n is 1 and size is W*H")
        sale = self.charge(body["prompt"], 1, body)
        output = {"task_id": sale.id, "task_status": "SUCCEEDED", "results": [{"url": self.links(sale)[0]}]}
        return Reply({"extra": {"output": output}})

    @route("POST", "/v1/images/edits", "submit")
    def edit(self, call):
        fields = openai.read_form(self, call, image_parts=("image",))
        reply = openai.sell(self, fields)
        if fields["model"] == "qwen-image-edit":
            links = [item["url"] for item in reply.body["data"]]
            reply.body["extra"] = {"output": {"choices": dashscope.choices(links)}}
        return reply

    @route("POST", "/v1/responses", "submit")
    def respond(self, call):
        body, model = call.json, call.json["model"]
        if model.startswith("doubao-seedream-5"):
            self.require(isinstance(body.get("input"), str), "input is a string")
            sale = resold.sell_seedream(self, body, "input")
            text = f"![Image 1]({self.links(sale)[0]})\n"
            return (
                resold.listing(self, sale)
                if "pro" in model
                else completed({"type": "output_text", "text": text})
            )
        nested = model.startswith("qwen-image-2.0")
        self.only(body, "model input" if nested else "model input parameters")
        self.only(body["input"], "messages parameters" if nested else "messages")
        parameters = (body["input"] if nested else body).get("parameters", {})
        prompt = dashscope.read_messages(self, body["input"]["messages"])
        n = dashscope.read_parameters(self, model, parameters, "negative_prompt")
        links = self.links(self.charge(prompt, n, body))
        if model.startswith("qwen-image-3.0"):
            return Reply({"output": {"choices": dashscope.choices(links)}})
        return completed(*({"type": "image", "text": link} for link in links))

    @route("POST", "/v1beta/models/{model}:generateContent", "submit")
    def gemini(self, call):
        return resold.sell_gemini(self, call.json)
