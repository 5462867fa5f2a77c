"""Acme's API on loopback, for tests."""

from paintonce.testing import Call, Rejected, Reply, Sale, Simulator, route

_REFUSALS = {
    "busy": (429, "slow_down"),
    "bad_key": (401, "bad_key"),
    "no_credit": (402, "no_credit"),
    "blocked": (400, "unsafe_prompt"),
    "bad_request": (400, "invalid"),
}


class AcmeSimulator(Simulator):
    transport = "acme"
    model = "anvil"

    def refusal(self, kind: str) -> Reply:
        return _error(*_REFUSALS[kind])

    @route("POST", "/v1/renders", "submit")
    def submit(self, call: Call) -> Reply:
        self.only(call.json, "model prompt count size seed negative style")
        self.require(1 <= call.json["count"] <= 4, "count")
        sale = self.charge(call.json["prompt"], call.json["count"], call.json)
        return Reply({"id": sale.id})

    @route("GET", "/v1/renders/{id}", "poll")
    def poll(self, call: Call) -> Reply:
        sale = self._sale(call)
        if sale.cancelled:
            return Reply({"status": "cancelled", "reason": "It was cancelled."})
        if not sale.ready:
            return Reply({"status": "rendering", "percent": 50})
        if sale.failed:
            return Reply({"status": "failed", "reason": "The anvil cracked."})
        return Reply({"status": "done", "urls": self.links(sale)})

    @route("DELETE", "/v1/renders/{id}", "cancel")
    def cancel(self, call: Call) -> Reply:
        sale = self._sale(call)
        sale.cancelled = sale.cancelled or not sale.ready
        return Reply({"refunded": sale.cancelled})

    def _sale(self, call: Call) -> Sale:
        if call.match["id"] not in self.sales:
            raise Rejected(_error(404, "no_such_render"))
        return self.sales[call.match["id"]]


def _error(status: int, code: str) -> Reply:
    return Reply({"error": {"code": code, "message": code.replace("_", " ")}}, status)
