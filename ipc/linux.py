"""Linux calls that `os` lacks in a Python that was built for old systems, as conda's is."""

import ctypes
import os

_PIDFD_OPEN = 434  # glibc names it only from 2.36 on

libc = ctypes.CDLL(None, use_errno=True)


def memfd_create(name: str) -> int:
    return _checked(libc.memfd_create(name.encode(), 1))  # MFD_CLOEXEC


def pidfd_open(pid: int) -> int:
    return _checked(libc.syscall(_PIDFD_OPEN, pid, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result
