"""Acme's HTTP API, in paintonce's terms."""

from urllib.parse import quote

import httpx

from paintonce.plugins.transport import (
    Blocked,
    Done,
    Failed,
    Lost,
    Order,
    Picture,
    Running,
    Task,
    TaskFailed,
    Transport,
    read_json,
    read_models,
)


class Acme(Transport):
    base_url = "https://api.acme.example"
    key_env = ("ACME_API_KEY",)
    models = read_models(__file__)
    default_model = "anvil"
    # These decide the price, so `-p` must not change them after it is quoted.
    reserved = frozenset({"model", "count", "size"})
    codes = {"unsafe_prompt": Blocked, "no_such_render": Lost}

    def submit(self, order: Order) -> httpx.Request:
        fields = {
            "model": order.model.name,
            "prompt": order.prompt,
            "count": order.n,
            "size": order.size.text() if order.size else None,
            "seed": order.seed,
            "negative": order.negative,
        }
        given = {name: value for name, value in fields.items() if value is not None}
        return self.request("POST", "/v1/renders", json=given | order.params)

    def read_submit(self, response: httpx.Response, order: Order) -> Task:
        return Task(read_json(response)["id"])

    async def poll(self, task: Task, order: Order) -> Running | Done | Failed:
        try:
            render = await self.call("GET", _path(task))
        except Lost as error:
            return Failed(error)
        match render["status"]:
            case "done":
                return Done([Picture(url) for url in render["urls"]])
            case "failed" | "cancelled":
                return Failed(TaskFailed(render["reason"]))
            case status:
                # A status that Acme adds later must not end a paid task.
                return Running(render.get("percent"), status)

    async def cancel(self, task: Task, order: Order) -> bool:
        return (await self.call("DELETE", _path(task)))["refunded"] is True


def _path(task: Task) -> str:
    return f"/v1/renders/{quote(task.id, safe='')}"
