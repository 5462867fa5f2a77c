"""When requests go out: `pacing` for submits, `timing` for polls. Nothing here does I/O."""
