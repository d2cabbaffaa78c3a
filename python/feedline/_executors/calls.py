"""One call from the engine to a user's function, in whichever process that function runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from feedline import _errors, _values
from feedline._arrays import Wrapper, as_numpy, wrap_columns
from feedline._collation import results
from feedline._executors import lists
from feedline._functions import Call, Callback

if TYPE_CHECKING:
    from feedline._native import BatchHandle, Columns

Failure = tuple[int, int, bytes, int]
"""A status, the index of the bad row or -1, a message, and the tag of an exception or 0."""


class EngineCall(Call):
    """A call whose results go straight into the engine's batch."""

    def __init__(
        self, columns: "Columns", output: "BatchHandle", rows: bytes, keys: bytes, key: int
    ) -> None:
        super().__init__(memoryview(rows).cast("q"), memoryview(keys).cast("Q"), key)
        self._columns, self._output = columns, output

    def inputs(self, wrap: Wrapper = as_numpy) -> dict[str, Any]:
        return wrap_columns(self._columns, wrap)

    def put_result(self, value: Any) -> None:
        results.send(self._output, value)

    def put_value(self, name: str, value: Any, as_object: bool) -> bool:
        return _values.put_value(self._output, name, self.index, value, as_object)

    def put_column(self, name: str, values: Any, as_object: bool) -> bool:
        gathered = None if as_object else lists.gather(values)
        if gathered is not None and len(gathered) == len(self.rows):
            gathered.put(self._output, name)
            return False
        if isinstance(values, lists.Lists):
            values = list(values)
        return _values.put_column(self._output, name, values, len(self.rows), as_object)


def run(callback: Callback, call: Call, keep: Callable[[BaseException], int]) -> Failure | None:
    """`keep` takes an exception of the user's own, and returns a tag for it."""
    try:
        callback.run(call)
    except BaseException as error:
        status = _errors.STATUS_OF.get(type(error))
        if status is not None and not call.in_user_code:
            return status, call.index, encode_message(str(error)), 0
        return _errors.status_of_foreign(error), call.index, describe(error), keep(error)
    finally:
        del call  # A kept exception holds this frame.
    return None


def describe(error: BaseException) -> bytes:
    return encode_message(f"{type(error).__name__}: {error}")


def encode_message(message: str) -> bytes:
    return message.replace("\0", "").encode("utf-8", "backslashreplace")
