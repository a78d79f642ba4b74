"""Joining a Ray cluster."""

import logging
import socket
from types import ModuleType
from urllib.parse import urlsplit

from qlearn.errors import QlearnError, import_extra


def connect(address: str) -> tuple[ModuleType, bool]:
    """Ray, and whether this call connected it. A connection that the program has made stays."""
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        return ray, False
    _require_reachable(address)
    try:
        ray.init(address, logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise _unreachable(address, error) from None
    except (ray.exceptions.RayError, RuntimeError) as error:
        ray.shutdown()
        cause = " ".join(str(error).split())
        fix = "\nInstall the same Python and Ray on every machine." * ("mismatch" in cause)
        raise QlearnError(f"Ray refused: {cause}{fix}") from None
    return ray, True


def _require_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if address != "auto":
            if not (parts.hostname and parts.port):
                raise ValueError("it has no port")
            socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise _unreachable(address, error) from None


def _unreachable(address: str, error: Exception) -> QlearnError:
    return QlearnError(
        f"Can't reach a Ray cluster at {address}: {str(error).splitlines()[0].rstrip('.')}.\n"
        "Give the HOST:PORT that `ray start --head` printed."
    )
