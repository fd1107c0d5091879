"""Joining a Ray cluster, or starting an instance that nothing outside this machine can reach or hear from."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import psutil

from swirlforge.cluster.errors import ClusterError
from swirlforge.interrupts import last_steps

_LOCAL_ENVIRONMENT = {
    # Despite its name it holds on Linux too: the node's address is then loopback, and its servers bind to that.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_CONNECT_SECONDS = 10


@contextmanager
def ray_session(address: str | None) -> Iterator[None]:
    """A session that the caller has opened is used as it is, and stays open."""
    if not find_spec("ray"):
        raise ClusterError("Ray is not installed: in swirlforge's checkout, run `pip install '.[ray]'`")
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        if address is None:
            _start_locally()
        else:
            _join(address)
        yield
    finally:
        ray.shutdown()


def _start_locally() -> None:
    import ray
    from ray._private import node, ray_constants

    last_steps.append(partial(_kill_children, but=set(psutil.Process().children(recursive=True))))
    # With the dashboard and the statistics off, Ray's API server still asks cloud metadata services where it is.
    # Nothing here needs that server, and Ray has no switch for it. Looking for TPUs may ask those services too.
    with (
        patch.dict(os.environ, _LOCAL_ENVIRONMENT),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server"),
    ):
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, **_QUIET)


def _kill_children(but: set[psutil.Process]) -> None:
    """Ray's agents would outlive an instance that was interrupted while it started."""
    for child in set(psutil.Process().children(recursive=True)) - but:
        with suppress(psutil.Error):
            child.kill()


def _join(address: str) -> None:
    import ray

    try:
        if address != "auto":
            # Ray itself would try for many minutes.
            place = urlsplit(address if "://" in address else f"//{address}")
            if not place.hostname or not place.port:
                raise ValueError("an address is HOST:PORT, ray://HOST:PORT or auto")
            socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise ClusterError(f"cannot join the Ray cluster at {address}: {cause}") from None
