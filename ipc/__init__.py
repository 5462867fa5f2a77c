"""The wire between clients and the daemon. Nothing here loads the daemon, an HTTP library or SQLite."""

VERSION = "0.2.0"
PROTOCOL = 1
