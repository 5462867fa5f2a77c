"""paintonce for agents: a Model Context Protocol server on stdin and stdout."""
