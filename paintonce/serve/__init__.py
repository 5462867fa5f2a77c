"""`paintonce serve`: the OpenAI-compatible endpoint. It is an ordinary client of the daemon."""
