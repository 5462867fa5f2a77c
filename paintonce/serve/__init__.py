"""paintonce for apps that speak OpenAI's Images API. Start at `server`."""
