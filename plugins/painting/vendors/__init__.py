"""Reaching a vendor: which provider, with which key, and over which connection."""
