"""Economy batches: many paintings in one submission, through a vendor's batch API. Start at `lines`."""
