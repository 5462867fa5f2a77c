"""What `review` and `serve` share: one guard for every request, and the way that they listen."""

from paintonce.web.guard import Guard, Refusal, too_large
from paintonce.web.server import listen, until_stopped

__all__ = ["Guard", "Refusal", "listen", "too_large", "until_stopped"]
