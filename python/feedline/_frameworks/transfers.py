"""Batches in pinned memory, and on their way to a GPU.

Torch owns the memory and the streams. The engine fills each pinned block once and never sees it
again, so torch alone decides when it is safe to reuse, as it does for any pinned tensor. All of
this runs in the trainer's thread, and none of it waits for the device.
"""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from feedline import _arguments, _arrays, _native
from feedline._errors import ArgumentError
from feedline._frameworks import wrappers

if TYPE_CHECKING:
    from feedline._native import Columns, IteratorHandle, LoaderHandle

UPLOADS_AHEAD = 2

Finish = Callable[[Any], Any]


class Upload(NamedTuple):
    host: Any
    tensor: Any
    done: Any


class Cuda:
    """All that is asked of the device. Tests put a slow stand-in here."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._torch, self.device = torch, device
        self._stream = torch.cuda.Stream(device)

    @staticmethod
    def resolve(torch: Any, device: Any) -> Any:
        is_current = device is None or device.index is None
        return torch.device("cuda", torch.cuda.current_device()) if is_current else device

    def pin(self, size: int) -> Any:
        with self._torch.cuda.device(self.device):
            return self._torch.empty(size, dtype=self._torch.uint8, pin_memory=True)

    def send(self, host: Any, finish: Finish) -> Upload:
        with self._torch.cuda.stream(self._stream):
            tensor = finish(host.to(self.device, non_blocking=True))
            return Upload(host, tensor, self._stream.record_event())

    def receive(self, upload: Upload) -> Any:
        stream = self._torch.cuda.current_stream(self.device)
        stream.wait_event(upload.done)
        upload.tensor.record_stream(stream)
        return upload.tensor


def _unchanged(tensor: Any) -> Any:
    return tensor


class _Lookup:
    """Finishes uint8 pixels from the engine's own table, so that the values are the CPU's."""

    def __init__(self, torch: Any, table: Any, axis: int) -> None:
        self._torch, self._table, self._axis = torch, table, axis
        self._starts = torch.arange(0, table.numel(), 256, dtype=torch.int32)

    def __call__(self, pixels: Any) -> Any:
        if self._table.device != pixels.device:
            self._table, self._starts = (
                self._table.to(pixels.device),
                self._starts.to(pixels.device),
            )
        places = pixels + self._starts.view(-1, *[1] * (pixels.ndim - 2 - self._axis))
        return self._table.index_select(0, places.view(-1)).view(pixels.shape)


def choose(to: str, device: Any, pin_memory: bool | None) -> "Transfers | None":
    """None if batches stay in ordinary memory."""
    is_host = str(device) in ("None", "cpu", "cpu:0")
    if (is_host and not pin_memory) or (to == "jax" and not pin_memory):
        return None
    if to != "torch":
        raise ArgumentError('device and pin_memory need to="torch"')
    torch = _arrays.require("torch", 'to="torch"')
    device = None if is_host else torch.device(device)
    if device is not None and device.type != "cuda":
        raise ArgumentError(
            f'device must be "cpu" or "cuda", not {device}; move each batch there yourself'
        )
    if device is not None and pin_memory is False:
        raise ArgumentError("batches reach a GPU from pinned memory, so pin_memory cannot be False")
    if not torch.cuda.is_available():
        raise ArgumentError(
            f"{'pin_memory' if is_host else 'device'} needs a GPU, and torch finds none"
        )
    return Transfers(torch, device)


class Transfers:
    """One loader's. With no device, it only pins."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._torch, self._wanted = torch, device
        self.pinned_pool = _native.create_pinned_pool()
        self.uploads = device is not None
        self._cuda: Cuda | None = None
        self._wrap = wrappers.torch_wrapper()
        self._lookups: dict[str, Finish] = {}
        self._blocks_wanted: Counter[int] = Counter()
        self._blocks: dict[int, Any] = {}
        self._ahead: dict[int, Upload] = {}

    def find_scalings(self, loader: "LoaderHandle") -> None:
        """Notes the columns whose last step the engine has left to the device."""
        for (name, _, _), _ in _native.batch_layout(loader):
            if scaling := _native.scaling(loader, _arguments.name(name)):
                axis, dtype, table = scaling
                self._lookups[name] = _Lookup(self._torch, self._wrap(dtype, *table).view(-1), axis)

    def begin(self, loader: "LoaderHandle", prefetch: int) -> None:
        device = Cuda.resolve(self._torch, self._wanted)
        if self._cuda is None or self._cuda.device != device:
            self._cuda, self._ahead = Cuda(self._torch, device), {}
        sizes = [size for _, size in _native.batch_layout(loader) if size > 0]
        self._blocks_wanted = Counter(sizes * (prefetch + 2))
        self.restock()

    def restock(self) -> None:
        assert self._cuda is not None
        self._blocks = _native.sweep_pinned_pool(self.pinned_pool, False)
        lacking = self._blocks_wanted - Counter(map(len, self._blocks.values()))
        for size in lacking.elements():
            block = self._cuda.pin(size)
            _native.add_block(self.pinned_pool, block, block.data_ptr(), size)
            self._blocks[block.data_ptr()] = block

    def close(self) -> None:
        self._blocks_wanted, self._blocks, self._ahead = Counter(), {}, {}
        _native.sweep_pinned_pool(self.pinned_pool, True)

    def _pinned(self, tensor: Any) -> Any:
        """As a view of torch's own block, so that torch notes every copy from it."""
        assert self._cuda is not None
        block = self._blocks.get(tensor.data_ptr())
        view = (self._cuda.pin(tensor.nbytes) if block is None else block)[: tensor.nbytes]
        view = view.view(tensor.dtype).view(tensor.shape)
        return view.copy_(tensor) if block is None else view

    def _send(self, name: str, tensor: Any) -> Upload:
        assert self._cuda is not None
        sent = self._ahead.get(tensor.data_ptr())
        return sent or self._cuda.send(self._pinned(tensor), self._lookups.get(name, _unchanged))

    def _move(self, name: str, value: Any) -> Any:
        assert self._cuda is not None
        if isinstance(value, list):
            return [self._move(name, item) for item in value]
        if not isinstance(value, self._torch.Tensor):
            return value
        return self._cuda.receive(self._send(name, value)) if self.uploads else self._pinned(value)

    def hand_over(self, columns: "Columns", iterator: "IteratorHandle") -> dict[str, Any]:
        """The batch, and a start on the finished ones that follow it."""
        kinds = {name: dtype for name, dtype, _ in columns}
        batch = {
            name: values if kinds[name] == "object" else self._move(name, values)
            for name, values in _arrays.wrap_columns(columns, self._wrap).items()
        }
        ahead = {}
        for distance in range(UPLOADS_AHEAD if self.uploads else 0):
            for name, tensor in _arrays.wrap_columns(
                _native.peek(iterator, distance), self._wrap
            ).items():
                if tensor.data_ptr() in self._blocks:
                    ahead[tensor.data_ptr()] = self._send(name, tensor)
        self._ahead = ahead
        return batch
