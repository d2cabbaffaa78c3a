"""A stand-in for four GPUs, at the level where torch's Python calls its C++.

torch's own `torch.cuda.device`, `torch.cuda.stream` and `current_stream` run on top of it. Tensors
stay in host memory and every operation takes effect at once, but the stand-in keeps the books that
CUDA and torch's allocators keep. It reports as a *fault* whatever would be a race on a real GPU.

The bus is as slow as it can be: a copy ends only when the host waits for it.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
import torch.utils._device as default_device
from torch.overrides import TorchFunctionMode

DEVICE_COUNT = 4
_CUDA_DEVICE_TYPE = 1
# These only describe memory. Any other operation on a GPU's tensor counts as a kernel.
_VIEWS = {"view", "chunk", "split", "unsafe_split_with_sizes", "resize_", "__getitem__"}
_QUERIES = {"__get__", "data_ptr", "numel", "element_size", "untyped_storage", "is_contiguous"}


class Stream:
    device_type = _CUDA_DEVICE_TYPE

    def __init__(self, gpus, index):
        self._gpus, self.stream_id = gpus, len(gpus.streams)
        self.device_index, self.device = index, torch.device("cuda", index)
        # For each stream, this counts the operations that precede this stream's next operation.
        self.follows = {self: 0}
        self.finished = 0
        self.copies = []  # (position, source bytes, their values), for the copies under way
        gpus.streams.append(self)

    def enqueue(self):
        """Adds an operation, and returns its position."""
        self._gpus.contexts.add(self.device_index)
        self.follows[self] += 1
        return self.follows[self]

    def finish(self, position):
        self.finished = max(self.finished, position)
        while self.copies and self.copies[0][0] <= position:
            _, source, values = self.copies.pop(0)
            if not np.array_equal(source, values):
                self._gpus.faults.append("pinned memory changed while it was being copied")

    def record_event(self):
        self._gpus.events += 1
        return Event(self._gpus, dict(self.follows))

    def wait_event(self, event):
        for stream, position in event.follows.items():
            self.follows[stream] = max(self.follows.get(stream, 0), position)


class Event:
    def __init__(self, gpus, follows):
        self._gpus, self.follows = gpus, follows

    def query(self):
        return all(stream.finished >= position for stream, position in self.follows.items())

    def synchronize(self):
        self._gpus.event_waits += 1
        for stream, position in self.follows.items():
            stream.finish(position)


@dataclass
class _PinnedMemory:
    """Lives as long as a tensor's storage. See torch's CachingHostAllocator.h."""

    gpus: "Gpus"
    block: np.ndarray
    copied_on: set = field(default_factory=set)

    def __del__(self):
        events = [Event(self.gpus, dict(stream.follows)) for stream in self.copied_on]
        self.gpus.free_blocks.append((self.block, events))


@dataclass
class _DeviceMemory:
    """Lives as long as a tensor's storage. See torch's CUDACachingAllocator.cpp."""

    gpus: "Gpus"
    size: int
    stream: Stream
    written_at: int
    last_uses: dict = field(default_factory=dict)  # the position on each stream
    recorded_on: set = field(default_factory=set)

    def __del__(self):
        self.gpus.allocated -= self.size
        in_use_on = {stream for stream, use in self.last_uses.items() if use > stream.finished}
        if in_use_on - self.recorded_on - {self.stream}:
            self.gpus.faults.append("memory was freed without record_stream for a stream's use")


def _memory_of(tensor):
    return getattr(tensor.untyped_storage(), "stand_in_memory", None)


def _record_stream(tensor, stream):
    _memory_of(tensor).recorded_on.add(stream)


def _tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors_in(value)


class Gpus(TorchFunctionMode):
    """Call `install`, and then use it as a context."""

    def __init__(self):
        super().__init__()
        self.streams, self.faults, self.free_blocks = [], [], []
        self.current = 0
        self.current_streams = [Stream(self, index) for index in range(DEVICE_COUNT)]
        self.contexts = set()  # the devices on which this process has a CUDA context
        self.copies = []  # the dtype and the bytes of each copy to a device
        self.events = self.event_waits = self.filled_bytes = 0
        self.pinned_bytes = self.allocated = self.peak_allocated = 0
        self._refuses_to_block = False

    def install(self, monkeypatch):
        for owner, replacements in (
            (torch._C, self._native_functions()),
            (torch.cuda, self._cuda_functions()),
            (torch.Tensor, {"record_stream": _record_stream}),
        ):
            for name, replacement in replacements.items():
                monkeypatch.setattr(owner, name, replacement, raising=False)

    def _native_functions(self):
        def get_current_stream(index):
            return self.current_streams[index].stream_id, index, _CUDA_DEVICE_TYPE

        def set_stream(stream_id, device_index, device_type):
            self._exchange_device(device_index)
            self.current_streams[device_index] = self.streams[stream_id]

        return {
            "_cuda_getDevice": lambda: self.current,
            "_cuda_setDevice": self._exchange_device,
            "_cuda_getCurrentStream": get_current_stream,
            "_cuda_setStream": set_stream,
        }

    def _cuda_functions(self):
        def stream(device=None, *, stream_id=None, **place):
            if stream_id is not None:
                return self.streams[stream_id]
            self.contexts.add(self._index_of(device))
            return Stream(self, self._index_of(device))

        def set_sync_debug_mode(mode):
            self._refuses_to_block = mode == "error"

        def reset_peak_memory_stats():
            self.peak_allocated = self.allocated

        return {
            "is_available": lambda: True,
            "device_count": lambda: DEVICE_COUNT,
            "_lazy_init": lambda: None,
            "_exchange_device": self._exchange_device,
            "_maybe_exchange_device": self._maybe_exchange_device,
            "Stream": stream,
            "_sleep": lambda cycles: self.current_streams[self.current].enqueue(),
            "synchronize": self.synchronize,
            "set_sync_debug_mode": set_sync_debug_mode,
            "memory_allocated": lambda: self.allocated,
            "max_memory_allocated": lambda: self.peak_allocated,
            "reset_peak_memory_stats": reset_peak_memory_stats,
            "host_memory_stats": lambda: {"allocated_bytes.current": self.pinned_bytes},
        }

    def synchronize(self):
        for stream in self.streams:
            stream.finish(stream.follows[stream])

    # Since CUDA 12, selecting a device creates a context there. Only the second of these two
    # functions avoids that. See c10/cuda/CUDAFunctions.cpp.

    def _exchange_device(self, index):
        if index != self.current:
            self.contexts.add(index)
        return self._maybe_exchange_device(index)

    def _maybe_exchange_device(self, index):
        previous, self.current = self.current, index
        return previous

    def _index_of(self, device):
        index = None if device is None else torch.device(device).index
        return self.current if index is None else index

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        if function in default_device._device_constructors():
            return self._construct(function, arguments, keywords)
        tensors = list(_tensors_in([*arguments, *keywords.values()]))
        memory = _memory_of(tensors[0]) if tensors else None
        name = function.__name__
        if name == "is_pinned":
            return isinstance(memory, _PinnedMemory)
        if name == "to" and isinstance(arguments[-1], torch.device | str):
            return self._copy(*arguments, **keywords)
        if not any(isinstance(_memory_of(tensor), _DeviceMemory) for tensor in tensors):
            return function(*arguments, **keywords)
        if name == "cpu":
            return self._copy(tensors[0], "cpu")
        if function == torch.Tensor.device.__get__:
            return memory.stream.device
        if name in _VIEWS or name in _QUERIES:
            return function(*arguments, **keywords)
        stream = self._launch(tensors)
        return self._place(function(*arguments, **keywords), stream)

    def _construct(self, function, arguments, keywords):
        device = torch.device(keywords.get("device") or default_device.CURRENT_DEVICE or "cpu")
        is_pinned = keywords.pop("pin_memory", False)
        if is_pinned and device.type != "cpu":
            raise RuntimeError("Only dense CPU tensors can be pinned")
        tensor = function(*arguments, **keywords | {"device": "cpu"})
        if device.type == "cuda":
            return self._place(tensor, self.current_streams[self._index_of(device)])
        return self._pin(tensor) if is_pinned else tensor

    def _pin(self, like):
        """Returns a tensor like an empty one, in a cached block if no copy from it is under way."""
        size = 1 << max(like.nbytes - 1, 0).bit_length()
        if not self.contexts:
            self.contexts.add(self.current)
        for index, (block, events) in enumerate(self.free_blocks):
            if len(block) == size and all(event.query() for event in events):
                del self.free_blocks[index]
                break
        else:
            block = np.full(size, 0xA5, np.uint8)
            self.pinned_bytes += size
        tensor = torch.from_numpy(block)[: like.nbytes].view(like.dtype).view(like.shape)
        tensor.untyped_storage().stand_in_memory = _PinnedMemory(self, block)
        is_deterministic = torch.are_deterministic_algorithms_enabled()
        if is_deterministic and torch.utils.deterministic.fill_uninitialized_memory:
            self.filled_bytes += like.nbytes
        return tensor

    def _launch(self, tensors):
        """Checks that a kernel may use the tensors, and returns its stream."""
        memories = [_memory_of(tensor) for tensor in tensors]
        devices = {
            memory.stream.device_index if isinstance(memory, _DeviceMemory) else None
            for memory, tensor in zip(memories, tensors, strict=True)
            if memory or tensor.ndim > 0
        }
        if len(devices) > 1:
            raise RuntimeError("Expected all tensors to be on the same device")
        stream = self.current_streams[devices.pop()]
        position = stream.enqueue()
        for memory in filter(None, memories):
            memory.last_uses[stream] = position
            writer = memory.stream
            if max(stream.follows.get(writer, 0), writer.finished) < memory.written_at:
                self.faults.append("a stream read memory without waiting for its writer")
        return stream

    def _place(self, result, stream):
        """Puts the new tensors among an operation's results on the stream's device."""
        position = stream.enqueue()
        for tensor in _tensors_in([result]):
            if _memory_of(tensor) is None:
                storage = tensor.untyped_storage()
                storage.stand_in_memory = _DeviceMemory(self, storage.nbytes(), stream, position)
                self.allocated += storage.nbytes()
                self.peak_allocated = max(self.peak_allocated, self.allocated)
        return result

    def _copy(self, tensor, device, non_blocking=False):
        memory = _memory_of(tensor)
        if torch.device(device).type == "cpu":
            if not isinstance(memory, _DeviceMemory):
                return tensor
            self._block(self._launch([tensor]))
            return tensor.clone()
        stream = self.current_streams[self._index_of(device)]
        copy = self._place(tensor.clone(), stream)
        self.copies.append((tensor.dtype, tensor.nbytes))
        if non_blocking and isinstance(memory, _PinnedMemory):
            memory.copied_on.add(stream)
            start = tensor.storage_offset() * tensor.element_size()
            source = memory.block[start : start + tensor.nbytes]
            stream.copies.append((stream.follows[stream], source, source.copy()))
        else:
            self._block(stream)
        return copy

    def _block(self, stream):
        if self._refuses_to_block:
            raise RuntimeError("called a synchronizing CUDA operation")
        for other, position in stream.follows.items():
            other.finish(position)
