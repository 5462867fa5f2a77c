"""How the peers and the floor write a file."""

import os
import uuid


def write_durably(path, data):
    draft = path.with_name(f".{uuid.uuid4().hex}")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
