"""A shop owner who reruns a batch, and rejects, redoes and keeps its pictures, all through a storm."""

import hashlib
import threading
import time
from collections import Counter
from pathlib import Path
from random import Random

from benchmarks.storm_audit import Violations
from benchmarks.storm_weather import Weather, prompt
from paintonce.ipc.jobs import Job
from paintonce.testing import Daemon

NAME = "shop"
_BATCH = "catalogue"
_ROUND_SECONDS = 0.3
_MOST_ROWS = 500


class Shopkeeper:
    def __init__(self, daemon: Daemon, weather: Weather, seed: int) -> None:
        self.deeds: Counter[str] = Counter()
        self._client, self._weather, self._out = daemon.client, weather, daemon.folder / "shots"
        self._model = daemon.use(weather.vendor, NAME)
        self._random = Random(f"{seed} shop")
        self._rows: list[dict[str, object]] = []
        self._redone: set[tuple[str, int]] = set()  # the prompt and the take of each redo that was confirmed
        self._kept: dict[str, int] = {}  # by prompt, the take that was kept, unless it has been redone since
        self._closing = threading.Event()

    def run(self) -> None:
        self._add_rows(10)
        self._client.batch(self._rows, models=[self._model], name=_BATCH, out=self._out / "{sku}.png")
        while not self._closing.is_set() or len(self.deeds) < 3:
            time.sleep(_ROUND_SECONDS)
            self._random.choice([self._rerun, self._redo, self._keep])()

    def close(self) -> None:
        self._closing.set()

    def is_settled(self) -> bool:
        return not list(self._unfetched())

    def audit(self) -> Violations:
        vendor = self._weather.vendor
        allowed = Counter(str(row["prompt"]) for row in self._rows) + Counter(
            asked for asked, _ in self._redone
        )
        for asked in Counter(sale.prompt for sale in vendor.sales.values()) - allowed:
            yield "a take was bought unasked", asked
        yield from self._unfetched()
        for cell in self._client.batch_results(_BATCH)[1]:
            job, path = cell.job, self._out / f"{cell.position}.png"
            if job.files and not (path.exists() and _digest(path.read_bytes()) == job.files[0].sha256):
                yield "the file is not the chosen take", str(path)
            if self._kept.get(str(job.prompt), job.take) != job.take:
                yield "the take that was kept is not chosen", str(path)
        for path in self._out.glob("*~*"):
            yield "stray file", str(path)

    def _unfetched(self) -> Violations:
        vendor, jobs = self._weather.vendor, self._client.jobs(queue=NAME, limit=None)
        stored = {file.sha256 for job in jobs for file in job.files if Path(file.path).exists()}
        for sale in list(vendor.sales.values()):
            if sale.id in self._weather.followed and _digest(vendor.image(sale)) not in stored:
                yield "could be fetched, but is not in the store", sale.prompt

    def _add_rows(self, count: int) -> None:
        numbers = range(len(self._rows), min(len(self._rows) + count, _MOST_ROWS))
        self._rows += [{"sku": number, "prompt": prompt(number)} for number in numbers]

    def _rerun(self) -> None:
        self._add_rows(2)
        self._client.rerun(_BATCH, self._rows)
        self.deeds["rerun"] += 1

    def _redo(self) -> None:
        pictures = [takes[0] for takes in self._some_pictures()]
        if pictures:
            self._client.reject([self._out / f"{_sku(job)}.png" for job in pictures])
        quote = self._client.quote_redo(batch=_BATCH)
        for new in quote.takes:
            asked = str(self._client.get(new.picture).prompt)
            self._redone.add((asked, new.take))
            self._kept.pop(asked, None)
            self.deeds["redo"] += 1
        # As from a double click.
        self._client.redo(quote)
        self._client.redo(quote)

    def _keep(self) -> None:
        for takes in self._some_pictures():
            job = self._random.choice(takes)
            self._client.keep(job.id)
            self._kept[str(job.prompt)] = job.take
            self.deeds["keep"] += 1

    def _some_pictures(self) -> list[list[Job]]:
        """A few that are in their files, each with its finished takes."""
        cells = [cell for cell in self._client.batch_results(_BATCH)[1] if cell.job.state == "completed"]
        # The first rows are judged again and again, so that a keep meets a redo in flight.
        chosen = self._random.sample(cells[:10], min(len(cells), 2)) + self._random.sample(
            cells[10:], len(cells) > 10
        )
        return [[job for job in cell.takes if job.finished and job.files] or [cell.job] for cell in chosen]


def _sku(job: Job) -> str:
    return str(job.prompt).rpartition(" ")[2]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
