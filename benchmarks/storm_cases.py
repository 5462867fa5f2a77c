"""What the daemon, the vendor and the user each know of one painting in a storm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.storm_user import User
from benchmarks.storm_weather import Weather
from paintonce import Client
from paintonce.ipc.jobs import Job
from paintonce.testing import Sale


@dataclass
class Case:
    jobs: list[Job]  # the first, then each that replaced it
    weather: Weather
    sales: list[Sale]
    cancelled: bool  # by the user
    recovered: bool

    @property
    def job(self) -> Job:
        return self.jobs[-1]

    @property
    def charges(self) -> list[Sale]:
        """The sales that the vendor did not call off."""
        return [sale for sale in self.sales if not (sale.cancelled or sale.id in self.weather.made_for_free)]

    @property
    def owed(self) -> list[Sale]:
        """The charges whose result the daemon has had, holds a task id or link for, or can find."""
        if self.weather.vendor.finds_tasks or self.job.task_id or self.job.billed == "yes":
            return self.charges
        return [sale for sale in self.charges if sale.id in self.weather.followed]

    def __str__(self) -> str:
        job, states = self.job, " > ".join(job.state for job in self.jobs)
        said = f"{states}, billed {job.billed}, charges {len(self.charges)}, files {len(job.files)}"
        return f"{job.prompt} at {job.queue}: {said}, {job.error.code if job.error else job.progress}"


def gather(client: Client, ids: Sequence[str], weathers: Sequence[Weather], user: User) -> list[Case]:
    """A case for each of these first jobs."""
    listed = {job.id: job for job in client.jobs(limit=None)}
    by_queue = {weather.vendor.transport: weather for weather in weathers}
    sales: dict[str | None, list[Sale]] = defaultdict(list)
    for weather in weathers:
        for sale in list(weather.vendor.sales.values()):
            sales[sale.prompt].append(sale)
    cases = []
    for id in ids:
        jobs = [listed.get(id) or client.get(id)]
        while successor := jobs[-1].replaced_by:
            jobs.append(listed.get(successor) or client.get(successor))
        asked, weather = jobs[0].prompt, by_queue[jobs[0].queue]
        cases.append(Case(jobs, weather, sales[asked], asked in user.cancelled, asked in user.recovered))
    return cases
