"""`dummy.echo`, the smallest handler."""

import anyio
from msgspec import Struct

from paintonce.plugins import Handler, JobContext, RegisterHandler, hookimpl

API_VERSION = 1


class EchoInput(Struct, forbid_unknown_fields=True, omit_defaults=True):
    message: str
    seconds: float = 0


class EchoOutput(Struct):
    message: str


class Echo(Handler[EchoInput, EchoOutput]):
    name = "dummy.echo"
    input = EchoInput
    output = EchoOutput

    def concurrency(self, queue: str) -> int:
        return 500

    async def execute(self, context: JobContext[EchoInput]) -> EchoOutput:
        if context.input.seconds > 0:
            await anyio.sleep(context.input.seconds)
        return EchoOutput(context.input.message)


@hookimpl
def register_handlers(register: RegisterHandler) -> None:
    register(Echo)
