"""paintonce for agents: a Model Context Protocol server on stdin and stdout."""

from paintonce.mcp.server import serve

__all__ = ["serve"]
