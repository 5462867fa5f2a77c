"""Input for mypy; it is never run. Under --strict, an ignore comment fails unless its line is an error."""

from typing import assert_type

from paintonce import AsyncClient, BatchStatus, Client, File, Job, Money, PaintonceError, Plan, State


def blocking() -> None:
    with Client() as client:
        job = assert_type(client.paint("a fox", model="sketch", seed=7, out="fox.png"), Job)
        assert_type(client.wait(job.id, timeout=5).check().files[0], File)
        assert_type(client.jobs(state=State.FAILED), list[Job])
        assert_type(client.estimate("a fox").price.worst, list[Money])
        assert_type(client.batch([{"prompt": "a fox"}], dry_run=True), Plan)
        for change in client.subscribe([job.id]):
            assert_type(change.state, State)
        client.paint("a fox", seed="seven")  # type: ignore[arg-type]
        client.paint("a fox", sede=7)  # type: ignore[call-arg]
        client.pant("a fox")  # type: ignore[attr-defined]


async def concurrent() -> None:
    async with AsyncClient() as client:
        try:
            job = assert_type(await client.paint("a fox"), Job)
        except PaintonceError as error:
            assert_type(error.next_step, str)
            raise
        assert_type(await client.wait_many([job.id]), list[Job])
        assert_type(await client.batch("foxes.csv"), Plan)
        assert_type(await client.batch_status("foxes"), BatchStatus)
        async for change in client.subscribe(batch="foxes"):
            assert_type(change, Job)
        client.cancel(job.id)  # type: ignore[unused-coroutine]
        await client.wait(7)  # type: ignore[arg-type]
