"""Choosing the device, and seeding without disturbing the caller's random numbers."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from dhd.errors import DhdError, check_range

# torch has one generator for all threads.
_GENERATOR_LOCK = threading.RLock()


def resolve_device(name: str | torch.device) -> torch.device:
    """The device of that name, which has to work. For "auto", a GPU where there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().splitlines()[0].split(". ")[0]
        raise DhdError(f"The device {name!r} cannot be used: {cause}") from error
    return device


@contextmanager
def private_draws(gpus: Sequence[torch.device] = ()) -> Iterator[None]:
    """Put torch's generators back after the block. Such blocks in other threads wait for it."""
    with _GENERATOR_LOCK, torch.random.fork_rng(list(gpus)):
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for the block, which also records gradients whatever mode the caller is in."""
    check_range("seed", seed, 0, 2**63 - 1)
    gpus = [device] if device.type == "cuda" else []
    with private_draws(gpus), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def random_state(device: torch.device) -> list[torch.Tensor]:
    """The state of the generators that a run on `device` draws from."""
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]


def set_random_state(state: list[torch.Tensor], device: torch.device) -> None:
    """Go on from `random_state`."""
    torch.set_rng_state(state[0])
    if device.type == "cuda" and len(state) > 1:
        torch.cuda.set_rng_state(state[1], device)
