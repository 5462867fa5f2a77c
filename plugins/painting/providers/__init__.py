"""Reaching a vendor: which provider, with which key, over which connection and at what pace."""
