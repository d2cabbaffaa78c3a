"""Batches in pinned memory, and on their way to a GPU.

The engine writes each large column into a pinned block of its own, which is uploaded ahead of the
trainer. All other numbers are *staged* when their batch is handed over: they are copied side by
side into a few pinned blocks, because each transfer costs the trainer more than a short copy does.

Torch owns the memory and the streams. Each pinned block is filled once and then given back, so
torch alone decides when it is safe to reuse. All of this runs in the trainer's thread.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from feedline import _arguments, _arrays, _native
from feedline._errors import ArgumentError
from feedline._frameworks import scaling, wrappers
from feedline._frameworks.cuda import Cuda

if TYPE_CHECKING:
    from feedline._native import Columns, IteratorHandle, LoaderHandle

UPLOADS_AHEAD = 2
LARGE_COLUMN = 256 * 1024  # Staging this many bytes takes about as long as starting a transfer.

_Array = tuple[Any, tuple[int, ...]]
"""The engine's memory, and a shape."""

_Key = tuple[str, str | None]
"""Identifies a parcel of a batch: its dtype, and the column's name unless columns share it."""


class _Parcel(NamedTuple):
    """Arrays of one dtype that travel in one block. torch cannot save a block of mixed dtypes."""

    block: Any  # A flat tensor in pinned memory.
    lengths: list[int]  # How many of the block's items each array takes, with its padding.
    shapes: list[tuple[int, ...]]

    def unpack(self, block: Any) -> Iterator[Any]:
        """Yields the arrays in `block`, which is this parcel's own block or a copy of it."""
        # The parts of an ordinary split share a version counter, so autograd would take a change
        # to one column for a change to them all.
        parts = block.unsafe_split_with_sizes(self.lengths)
        for part, length, shape in zip(parts, self.lengths, self.shapes, strict=True):
            yield part if shape == (length,) else part.resize_(shape)


class _Upload(NamedTuple):
    block: Any  # The block is held so that no other block can have its address.
    tensor: Any


def _is_plain(torch: Any, tensor: Any) -> bool:
    """True if the tensor is no more than its bytes, its dtype and its shape."""
    is_special = tensor.requires_grad or tensor.is_nested or tensor.is_quantized
    return type(tensor) is torch.Tensor and tensor.layout == torch.strided and not is_special


def _memory_of(torch: Any, tensor: Any) -> _Array:
    flat = tensor.resolve_conj().resolve_neg().contiguous().view(-1)
    return flat.as_strided(flat.shape, [1]).view(torch.uint8).numpy(), tuple(tensor.shape)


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
    """Pins one loader's batches and, if it has a device, uploads them."""

    def __init__(self, torch: Any, device: Any) -> None:
        self._torch, self._wanted = torch, device
        self.pinned_pool = _native.create_pinned_pool(LARGE_COLUMN)
        self.uploads = device is not None
        self._cuda: Any = None
        self._wrap = wrappers.torch_wrapper()
        self._scalings: dict[str, scaling.Scaling] = {}
        self._tables: dict[str, Any] = {}  # Each scaled column's look-up table, on the device.
        self._large_columns: dict[str, int] = {}  # The size of each large column, in bytes.
        self._varying: set[str] = set()  # The columns whose size differs from batch to batch.
        self._blocks_for_column = 0
        self._blocks: dict[int, Any] = {}  # The pool's blocks, by address.
        self._ahead: dict[int, _Upload] = {}  # The uploads begun ahead, by their blocks' addresses.

    def find_scalings(self, loader: "LoaderHandle") -> None:
        """Notes the columns whose last step the engine has left to the device."""
        for (name, _, shape), _, _ in _native.batch_layout(loader):
            if found := _native.scaling(loader, _arguments.name(name)):
                self._scalings[name] = scaling.Scaling.of(shape, *found)

    def begin(self, sizes: dict[str, int], prefetch: int) -> None:
        """`sizes` has the bytes of each column that may come from the pool, or 0 if they vary."""
        self._varying = {name for name, size in sizes.items() if size == 0}
        self._large_columns = {
            name: size or self._large_columns[name]
            for name, size in sizes.items()
            if size >= LARGE_COLUMN or (size == 0 and name in self._large_columns)
        }
        self._blocks_for_column = prefetch + 2
        device = Cuda.resolve(self._torch, self._wanted)
        if self._cuda is None or self._cuda.device != device:
            self._move_to(Cuda(self._torch, device, uploads=self.uploads))
        with self._cuda.selected():
            self._restock()

    def _move_to(self, cuda: Cuda) -> None:
        """Makes `cuda` the destination, and starts to upload the look-up tables there."""
        with cuda.selected():
            staged = [self._stage(cuda, one.dtype, [one.table]) for one in self._scalings.values()]
            tables = cuda.send([parcel.block for parcel in staged])
        by_column = dict(zip(self._scalings, tables, strict=True))
        self._cuda, self._tables, self._ahead = cuda, by_column, {}

    def _learn_sizes(self, columns: "Columns") -> None:
        """An array whose size varies gets blocks that would hold the largest one so far."""
        for name, _, values in columns:
            if name not in self._varying or isinstance(values, list):
                continue
            size = memoryview(values[0]).nbytes
            if size >= max(LARGE_COLUMN, self._large_columns.get(name, 0)):
                # torch rounds each block up to a power of two in any case.
                self._large_columns[name] = 1 << (size - 1).bit_length()

    def _restock(self) -> None:
        """Replaces the blocks that the engine has finished with."""
        self._blocks = _native.sweep_pinned_pool(self.pinned_pool, False)
        wanted = Counter(list(self._large_columns.values()) * self._blocks_for_column)
        lacking = wanted - Counter(block.numel() for block in self._blocks.values())
        for size in lacking.elements():
            block = self._cuda.pin(size)
            _native.add_block(self.pinned_pool, block, block.data_ptr(), size)
            self._blocks[block.data_ptr()] = block

    def close(self) -> None:
        self._blocks_for_column, self._blocks, self._ahead = 0, {}, {}
        _native.sweep_pinned_pool(self.pinned_pool, True)

    def _stage(self, cuda: Cuda, dtype: str, arrays: list[_Array]) -> _Parcel:
        block = cuda.pin(_native.staged_size(arrays)).view(getattr(self._torch, dtype))
        lengths = _native.stage_arrays(arrays, block.data_ptr(), block.element_size())
        return _Parcel(block, lengths, [shape for _, shape in arrays])

    def _find_in_pool(self, dtype: str, array: _Array) -> _Parcel | None:
        """The result is a view of torch's own block, so that torch notes every copy from it."""
        tensor = self._wrap(dtype, *array)
        block = self._blocks.get(tensor.data_ptr())
        if block is None:
            return None
        return _Parcel(block[: tensor.nbytes].view(tensor.dtype), [tensor.numel()], [array[1]])

    def _pack(self, columns: "Columns") -> tuple[dict[_Key, _Parcel], dict[str, _Key]]:
        """Returns the parcels by key, and the key of each column of numbers.

        Small columns share a parcel. A large column has its own, so that a trainer that keeps
        the labels does not keep the images too.
        """
        parcels: dict[_Key, _Parcel] = {}
        keys: dict[str, _Key] = {}
        to_stage: dict[_Key, list[_Array]] = defaultdict(list)
        for name, dtype, values in columns:
            if dtype in _arrays.NOT_NUMBERS:
                continue
            is_pooled = name in self._large_columns and not isinstance(values, list)
            if is_pooled and (parcel := self._find_in_pool(dtype, values)):
                keys[name] = dtype, name
                parcels[dtype, name] = parcel
                continue
            arrays = (
                list(filter(_arrays.is_array, values)) if isinstance(values, list) else [values]
            )
            is_large = _native.staged_size(arrays) >= LARGE_COLUMN
            keys[name] = dtype, name if is_large else None
            to_stage[keys[name]] += arrays
        for key, arrays in to_stage.items():
            parcels[key] = self._stage(self._cuda, key[0], arrays)
        return parcels, keys

    def _send(self, blocks: list[Any]) -> list[_Upload]:
        """Returns an upload for each block, and starts those that were not sent ahead."""
        uploads = [self._ahead.get(block.data_ptr()) for block in blocks]
        unsent = [block for block, upload in zip(blocks, uploads, strict=True) if not upload]
        started = map(_Upload, unsent, self._cuda.send(unsent))
        return [upload or next(started) for upload in uploads]

    def _send_ahead(self, iterator: "IteratorHandle") -> None:
        """Starts to upload the large columns of the finished batches that come next."""
        parcels = [
            self._find_in_pool(dtype, values)
            for distance in range(UPLOADS_AHEAD)
            for name, dtype, values in _native.peek(iterator, distance)
            if name in self._large_columns
        ]
        uploads = self._send([parcel.block for parcel in parcels if parcel])
        self._ahead = {upload.block.data_ptr(): upload for upload in uploads}

    def hand_over(self, columns: "Columns", iterator: "IteratorHandle | None") -> dict[str, Any]:
        """Returns the batch, and prepares for the batches that follow it."""
        with self._cuda.selected():
            batch = self._place(columns)
            self._learn_sizes(columns)
            self._restock()
            if iterator and self.uploads and self._large_columns:
                self._send_ahead(iterator)
        return batch

    def can_place(self, value: Any) -> bool:
        return isinstance(value, self._torch.Tensor) and value.is_cpu

    def place_tensors(self, tensors: list[Any]) -> list[Any]:
        """Treats tensors that were made elsewhere, such as in a `collate_fn`, as columns."""
        torch = self._torch
        columns = [
            (str(index), _arguments.dtype_name(tensor.dtype), _memory_of(torch, tensor))
            for index, tensor in enumerate(tensors)
            if _is_plain(torch, tensor)
        ]
        with self._cuda.selected():
            placed = self._place(columns)
            return [
                placed[str(index)] if str(index) in placed else self._move(tensor)
                for index, tensor in enumerate(tensors)
            ]

    def _move(self, tensor: Any) -> Any:
        return tensor.to(self._cuda.device) if self.uploads else tensor.pin_memory()

    def _place(self, columns: "Columns") -> dict[str, Any]:
        """Returns the batch with its numbers on the device or, without one, in pinned memory."""
        parcels, keys = self._pack(columns)
        blocks = [parcel.block for parcel in parcels.values()]
        if self.uploads:
            blocks = [upload.tensor for upload in self._send(blocks)]
            self._cuda.receive([*blocks, *self._tables.values()])
        arrays = {
            key: parcels[key].unpack(block) for key, block in zip(parcels, blocks, strict=True)
        }
        batch: dict[str, Any] = {}
        for name, dtype, values in columns:
            if name not in keys:
                batch |= _arrays.wrap_columns([(name, dtype, values)])
            elif isinstance(values, list):
                placed = arrays[keys[name]]
                batch[name] = [
                    next(placed) if _arrays.is_array(row) else row and row[0] for row in values
                ]
            else:
                batch[name] = next(arrays[keys[name]])
        for name, table in self._tables.items():
            batch[name] = scaling.look_up(self._torch, batch[name], table, self._scalings[name].run)
        return batch
