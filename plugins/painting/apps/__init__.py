"""The daemon's side of `serve`: apps, and what their requests buy. Start at `calls`."""
