"""What the user can do about a painting whose job has ended: recover it, resubmit it or remove it."""
