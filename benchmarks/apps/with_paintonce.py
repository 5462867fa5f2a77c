from benchmarks.apps.work import FOLDER, SETTINGS
from paintonce import Client


class Producer:
    def __init__(self):
        self._client = Client(FOLDER / "home", autostart=False)

    def paint(self, prompts):
        model = f"{SETTINGS.transport}/{SETTINGS.model}"
        if len(prompts) == 1:
            self._client.paint(prompts[0], model=model, out=FOLDER / "out" / f"{prompts[0]}.png")
        else:
            rows = [{"prompt": prompt} for prompt in prompts]
            self._client.batch(rows, name="bench", models=[model], out=FOLDER / "out" / "{prompt}.png")

    def enqueue(self):
        return self._client.enqueue("dummy.echo", {"message": ""}, queue="noop")

    def enqueue_many(self, count):
        return self._client.enqueue_many("dummy.echo", [{"message": ""}] * count, queue="noop")

    def ran_at(self, jobs):
        # `started_at` is taken before the claim is synced, and would flatter us. This is after the handler.
        return [job.check().finished_at for job in self._client.wait_many(job.id for job in jobs)]

    def queued(self):
        return self._client.status().queues["noop"]["pending"]
