"""Every call that the loader makes to `torch.cuda`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Cuda:
    """One GPU, and the stream on which batches are copied to it.

    Call the methods inside `selected()`.
    """

    def __init__(self, torch: Any, device: Any, *, uploads: bool) -> None:
        self._torch, self.device = torch, device
        self._copy_stream: Any = torch.cuda.Stream(device) if uploads else None
        self._last_join: Any = None

    @staticmethod
    def resolve(torch: Any, device: Any) -> Any:
        is_current = device is None or device.index is None
        return torch.device("cuda", torch.cuda.current_device()) if is_current else device

    @contextmanager
    def selected(self) -> Iterator[None]:
        """Makes this GPU the current device, and leaves inference mode.

        Leaving a stream's context selects the previous device in a way that creates a CUDA context
        there. Leaving a device's context does not, so it must be the outer one.

        Memory that is allocated now may hold a batch of the next epoch. If it were an inference
        tensor, that batch could not be trained on.
        """
        with self._torch.cuda.device(self.device), self._torch.inference_mode(False):
            yield

    def pin(self, size: int) -> Any:
        """Returns uninitialised pinned bytes."""
        torch = self._torch
        # Deterministic mode would fill the block, although every byte that is read is overwritten.
        would_fill = (
            torch.are_deterministic_algorithms_enabled()
            and torch.utils.deterministic.fill_uninitialized_memory
        )
        try:
            if would_fill:
                torch.utils.deterministic.fill_uninitialized_memory = False
            return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        finally:
            if would_fill:
                torch.utils.deterministic.fill_uninitialized_memory = True

    def send(self, blocks: list[Any]) -> list[Any]:
        """Starts to copy pinned tensors. Pass the results to `receive` before you use them."""
        if not blocks:
            return []
        with self._torch.cuda.stream(self._copy_stream):
            return [block.to(self.device, non_blocking=True) for block in blocks]

    def receive(self, tensors: list[Any]) -> None:
        """Makes the trainer's stream wait for all that has been sent, and lends it the tensors.

        The host waits too, but only for the copies that the previous call covered. Otherwise a
        host that is faster than the bus would queue up pinned blocks without limit.
        """
        stream = self._torch.cuda.current_stream(self.device)
        previous, self._last_join = self._last_join, self._copy_stream.record_event()
        stream.wait_event(self._last_join)
        for tensor in tensors:
            tensor.record_stream(stream)
        if previous is not None and not previous.query():
            previous.synchronize()
