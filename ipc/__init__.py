"""The wire between clients and the daemon. Nothing here loads the daemon, an HTTP library or SQLite."""

VERSION = "0.1.0"
PROTOCOL = 1
