"""One or many, one spelling: objects whose arrays share leading batch axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from lenticulum_core.arrays import Array, Shape

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """``functools.cached_property`` without the lock that Python 3.11 shares among instances."""

    def __init__(self, func: Callable[[Any], Value]) -> None:
        self.func, self.attrname, self.__doc__ = func, func.__name__, func.__doc__

    if TYPE_CHECKING:  # a constructor may set a value that it already knows

        def __set__(self, instance: Any, value: Value) -> None: ...

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.attrname] = self.func(instance)
        return value


class Batched:
    """An immutable batch, which can be indexed, reshaped and stacked without knowing its type.

    A subclass lists in ``event_ndims`` the attributes that vary over the batch, each with its
    number of trailing event axes. Such an attribute holds an array, another ``Batched`` or None.
    An array without batch axes is shared by the whole batch and is never copied for it.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {}

    def arrays(self) -> list[tuple[Array, int]]:
        """Every batched array, nested ones included, with its number of event axes."""
        found = []
        for name, event_ndim in self.event_ndims.items():
            value = getattr(self, name)
            if isinstance(value, Batched):
                found += value.arrays()
            elif value is not None:
                found.append((np.asarray(value), event_ndim))
        return found

    def with_arrays(self, arrays: Iterator[Array]) -> Self:
        """A copy that holds ``arrays``, given in the order of :meth:`arrays`."""
        changes: dict[str, Any] = {}
        for name in self.event_ndims:
            value = getattr(self, name)
            if isinstance(value, Batched):
                changes[name] = value.with_arrays(arrays)
            elif value is not None:
                changes[name] = next(arrays)
        return self.replace(**changes)

    def replace(self, **changes: Any) -> Self:
        """A copy with some attributes changed, unchecked, and cached properties forgotten."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self._state(), **changes)
        return copy

    @lazy
    def batch_shape(self) -> Shape:
        """The leading axes."""
        shape: Shape = ()
        for name, event_ndim in self.event_ndims.items():
            value = getattr(self, name)
            if isinstance(value, Batched):
                own = value.batch_shape
            else:
                own = value.shape[: value.ndim - event_ndim] if hasattr(value, "shape") else ()
            if own and own != shape:
                shape = np.broadcast_shapes(shape, own) if shape else own
        return shape

    @lazy
    def layout(self) -> Any:
        """Equal for objects that differ only in batched numbers, and so can be stacked."""
        parts: list[Hashable] = [type(self)]
        for name, value in sorted(self._state().items()):
            if name not in self.event_ndims or value is None:
                parts.append(_identity(value))
            elif isinstance(value, Batched):
                parts.append(value.layout)
            else:
                parts.append(np.shape(value)[np.ndim(value) - self.event_ndims[name] :])
        return tuple(parts)

    def broadcast_to(self, shape: Shape) -> Self:
        """The same elements, repeated over a batch of the given shape."""
        return self.with_arrays(_spread(array, ndim, shape) for array, ndim in self.arrays())

    def flatten(self, shape: Shape) -> Self:
        """Broadcast to ``shape`` and keep one batch axis. Shared arrays stay shared."""
        if not self.batch_shape:
            return self
        return self._map_batch(lambda a: a.reshape(math.prod(shape), *a.shape[len(shape) :]), shape)

    def reshape(self, shape: Shape) -> Self:
        """The same elements under other batch axes."""
        old = self.batch_shape
        if old == shape:
            return self
        return self.with_arrays(
            _spread(array, ndim, old).reshape(shape + array.shape[array.ndim - ndim :])
            for array, ndim in self.arrays()
        )

    def take(self, index: Any) -> Self:
        """The elements at ``index`` of the first batch axis. Shared arrays stay shared."""
        return self._map_batch(lambda a: a[index], self.batch_shape) if self.batch_shape else self

    def last(self, index: int) -> Self:
        """The elements at ``index`` of the last batch axis."""
        return rearranged(self, lambda at: at[..., index])

    def _map_batch(self, change: Callable[[Array], Array], shape: Shape) -> Self:
        return self.with_arrays(
            array if array.ndim == ndim else change(_spread(array, ndim, shape))
            for array, ndim in self.arrays()
        )

    def _state(self) -> dict[str, Any]:
        cached = _cached_names(type(self))  # type: ignore[arg-type]
        return {name: value for name, value in self.__dict__.items() if name not in cached}


B = TypeVar("B", bound=Batched)


def stack(items: Sequence[B]) -> B:
    """Unbatched objects of one layout as a single batch."""
    first, changes = items[0], {}
    if type(first).arrays is not Batched.arrays:  # it has arrays that are not attributes
        columns = zip(*(item.arrays() for item in items), strict=True)
        return first.with_arrays(np.array([array for array, _ in column]) for column in columns)
    for name in first.event_ndims:
        if getattr(first, name) is not None:
            values = list(map(attrgetter(name), items))
            changes[name] = stack(values) if isinstance(values[0], Batched) else np.array(values)
    return first.replace(**changes)


def concatenate(items: Sequence[B]) -> B:
    """Batches of one layout, with one batch axis on all their arrays, end to end."""
    columns = zip(*([array for array, _ in item.arrays()] for item in items), strict=True)
    return items[0].with_arrays(np.concatenate(column) for column in columns)


def side_by_side(items: Sequence[B]) -> B:
    """Full batches of one layout, end to end along their last batch axis."""
    columns = zip(*(item.arrays() for item in items), strict=True)
    return items[0].with_arrays(
        np.concatenate([array for array, _ in column], axis=-1 - column[0][1]) for column in columns
    )


def rearranged(item: B, change: Callable[[Any], Any]) -> B:
    """The batch that ``change`` makes of an array of the elements' positions."""
    count = math.prod(item.batch_shape)
    return item.reshape((count,)).take(
        np.asarray(change(np.arange(count).reshape(item.batch_shape)))
    )


def _spread(array: Array, event_ndim: int, shape: Shape) -> Array:
    full = shape + array.shape[array.ndim - event_ndim :]
    return array if array.shape == full else np.broadcast_to(array, full)


def _identity(value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return _Same(value)
    return (value,)


class _Same:
    """Equal for one object only. Unlike its address, this stays true in a pickled layout."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


@cache
def _cached_names(cls: type) -> frozenset[str]:
    return frozenset(
        n for n in dir(cls) if isinstance(getattr(cls, n, None), (lazy, cached_property))
    )
