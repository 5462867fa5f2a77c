"""Everything that a client can do, written once as steps. `Client` and `AsyncClient` carry them out."""

from paintonce.ipc.operations.arguments import Filter, JobOptions, PictureOptions, select

__all__ = ["Filter", "JobOptions", "PictureOptions", "select"]
