"""Work on a Ray cluster. Ray Data schedules it, and repeats what a lost worker had begun. Imports no torch."""

import logging
import os
import pickle
import socket
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, TypeVar

import numpy as np

from dhd.errors import DhdError

LOCAL, AUTO = "local", "auto"
# Ray Data keeps a record of each block, so a long job's blocks hold several pieces.
_BLOCKS_A_WORKER, _LEAST_PLANNED_WORKERS = 64, 16
_FEW_BLOCKS_A_WORKER = 8
_CONNECTING_SECONDS = 10

Result = TypeVar("Result")


class Cluster:
    """One worker for each of Ray's GPUs, or for each of its cores if it has none or the `device` is "cpu"."""

    def __init__(self, device: str) -> None:
        import ray

        resources = ray.cluster_resources()
        self.device = "cuda" if device == "cuda" or (device == AUTO and resources.get("GPU")) else "cpu"
        self._resource = "GPU" if self.device == "cuda" else "CPU"
        self._workers = int(resources.get(self._resource, 0))
        if self.device == "cuda" and not self._workers:
            raise DhdError("The Ray cluster has no GPU. Leave out --device.")

    def map(self, begin: Callable[[], Callable[[int], Result]], count: int) -> Iterator[Result]:
        """Each worker calls `begin` once, and then what that returned for some of `range(count)`. Results are in order.

        A worker's warnings are raised here, and so is its failure, as a `DhdError`.
        """
        import ray

        with sendable():
            sent = ray.put(begin)
        blocks = min(count, _BLOCKS_A_WORKER * max(self._workers, _LEAST_PLANNED_WORKERS))
        # `ray.data.range` would wait for a core, and the workers have them all.
        pieces = ray.data.from_items(list(range(count)), override_num_blocks=blocks)
        pieces.context.execution_options.preserve_order = True
        pieces.context.enable_progress_bars = pieces.context.print_on_execution_start = False
        # In a short job, the first workers to start would queue the blocks that the others should have.
        queued = 1 if blocks < _FEW_BLOCKS_A_WORKER * self._workers else None
        pool = ray.data.ActorPoolStrategy(
            min_size=1, initial_size=max(1, min(blocks, self._workers)), max_size=blocks,
            max_tasks_in_flight_per_actor=queued,
        )  # fmt: skip
        done = pieces.map_batches(
            _Worker, fn_constructor_args=[[sent]], batch_size=None, compute=pool, num_cpus=1,
            num_gpus=int(self.device == "cuda"),
        )  # fmt: skip
        try:
            for block in done.iter_batches(batch_size=None, prefetch_batches=0):
                for result, messages in map(pickle.loads, block["result"]):
                    for message in messages:
                        warnings.warn(message, stacklevel=1)
                    if isinstance(result, DhdError):
                        raise result
                    yield result
        except ray.exceptions.RayError as error:
            raise _failed(_last_line(error)) from error


class _Worker:
    def __init__(self, sent: list[Any]) -> None:
        self._sent = sent[0]
        self._work: Callable[[int], object] | None = None

    def __call__(self, block: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {"result": np.array([self._outcome(int(number)) for number in block["item"]], object)}

    def _outcome(self, number: int) -> bytes:
        import ray

        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            try:
                self._work = self._work or ray.get(self._sent)()
                result = self._work(number)
            except DhdError as error:
                result = error
            except Exception as error:  # Ray would bury it under advice on retries.
                result = _failed(f"{type(error).__name__}: {_last_line(error)}")
        return pickle.dumps(
            (result, list(dict.fromkeys(str(one.message) for one in caught if one.category is UserWarning)))
        )


@contextmanager
def connected(address: bool | str | None, device: str = AUTO) -> Iterator[Cluster | None]:
    """The cluster at `address`, or for True one on this machine that ends with the block. False or None gives None.

    A program that has called `ray.init` itself keeps that connection.
    """
    if not address:
        yield None
        return
    if device not in (AUTO, "cpu", "cuda"):
        raise DhdError(f"Ray chooses each worker's GPU, so the device is auto, cpu or cuda, and not {device!r}.")
    try:
        import ray.data
    except ImportError as error:
        raise DhdError(
            f"--ray needs Ray Data ({error}). Install the extra `ray`, or pip install 'ray[data]'."
        ) from None
    with ExitStack() as stack:
        if not ray.is_initialized():
            _connect(LOCAL if address is True else address, stack)
        yield Cluster(device)


@contextmanager
def sendable() -> Iterator[None]:
    """For pickling what the workers need, which may hold any object of the user's."""
    try:
        yield
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        cause = _last_line(error.__cause__ or error)
        raise DhdError(f"The model or the data cannot be sent to Ray's workers: {cause}") from error


def _connect(address: str, stack: ExitStack) -> None:
    from unittest.mock import patch

    import ray

    # Ray tells of a lost worker on standard output, where the predictions may be going.
    stack.enter_context(redirect_stdout(sys.stderr))
    stack.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    log = logging.getLogger("ray.data")
    stack.callback(log.setLevel, log.level)
    log.setLevel(logging.CRITICAL)
    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    address = (address == AUTO and os.environ.get("RAY_ADDRESS")) or address
    if address == LOCAL:
        # Ray then listens on loopback alone, and does not look for its way to the internet.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        # That server asks three clouds' metadata addresses where it runs, even with no dashboard and no usage
        # statistics, and no setting stops it. Describing a TPU would ask Google's.
        stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        options |= {"include_dashboard": False, "resources": {"TPU": 0}}
    elif address != AUTO:
        _check_answers(address)
    stack.callback(ray.shutdown)
    try:
        ray.init(address, **options)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise DhdError(f"Ray at {address}: {_last_line(error)}") from error


def _check_answers(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition(":")
    if "://" in address or not (host and port.isdecimal()):
        shown = "a URL" if "://" in address else repr(address)  # A URL may hold a token.
        raise DhdError(f"Ray's address is the head's HOST:PORT, or auto, and not {shown}. Run dhd on the cluster.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECTING_SECONDS).close()
    except (OSError, OverflowError) as error:
        raise DhdError(f"No Ray cluster answers at {address} ({error}).") from error


def _failed(cause: str) -> DhdError:
    return DhdError(f"The Ray job failed: {cause} Every machine needs this version of dhd, and any module of your own.")


def _last_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1].rstrip(".") + "."
