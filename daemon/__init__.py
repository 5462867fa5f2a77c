"""The daemon: durable jobs, a file store and the socket. It knows nothing of images or vendors."""
