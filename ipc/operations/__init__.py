"""Everything that a client can do, written once as steps. `Client` and `AsyncClient` carry them out."""
