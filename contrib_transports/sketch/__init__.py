"""A free, offline provider for trying paintonce. It draws shapes and is no AI model."""

from anyio import to_thread

from paintonce.plugins.transport import BadInput, Done, Model, Order, Picture, Size, Task, Transport

_DEFAULT_SIZE = Size(1024, 768)
_ABSTRACT = Model(name="abstract", max_count=16, sides=(64, 2048), max_seed=2**63 - 1, output_format="png")


class Sketch(Transport):
    base_url = "http://sketch.invalid"
    needs_key = False
    free = True
    models = {_ABSTRACT.name: _ABSTRACT}
    default_model = _ABSTRACT.name
    concurrency = 4  # drawing takes the daemon's own processor time

    def submit(self, order: Order) -> Task:
        return Task(order.token)

    async def poll(self, task: Task, order: Order) -> Done:
        seeds = range(order.certain_seed, order.certain_seed + order.n)
        return Done([await to_thread.run_sync(_picture, order, seed) for seed in seeds])

    @classmethod
    def unlisted(cls, name: str) -> Model:
        raise BadInput(f"sketch has no model {name!r}.", "Its only model is sketch/abstract.")


def _picture(order: Order, seed: int) -> Picture:
    # Imported here so that a daemon that never sketches does not load the drawing code.
    from paintonce.contrib_transports.sketch.drawing import draw

    return Picture(draw(order.prompt, seed, order.size or _DEFAULT_SIZE), seed=seed)
