"""Overload resolution and argument conversion, by the rules of cv2's bindings.

An overload is a function whose parameters are annotated with the types below. Each type carries
its converter, which raises if the overload does not apply.
"""

import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import as_flag, as_integer, as_matrix, as_number, as_real_array


def _as_3x3(name: str, value: Any) -> NDArray[Any]:
    array = as_real_array(name, value)
    if array.size != 9:
        raise ValueError(f"{name} must have shape (3, 3), not {array.shape}")
    return array.reshape(3, 3)


def _as_optional_3x3(name: str, value: Any) -> NDArray[Any] | None:
    return None if value is None or as_real_array(name, value).size == 0 else _as_3x3(name, value)


def _as_coefficients(name: str, value: Any) -> NDArray[Any]:
    array = as_real_array(name, () if value is None else value)
    # cv2 converts a number to a `Scalar`, which has four entries.
    return array.ravel() if array.ndim else np.array([array, 0, 0, 0])


def _as_optional_array(name: str, value: Any) -> NDArray[Any] | None:
    if np.isscalar(value) or isinstance(value, tuple):
        raise TypeError(f"{name} must be an array, not {type(value).__name__}")
    array = as_real_array(name, value)
    return array if array.size else None


def _check_output(name: str, value: Any) -> None:
    if not isinstance(value, np.ndarray | numbers.Real | np.bool_ | tuple | list):
        raise TypeError(f"{name} is an output: pass None or an array, not {type(value).__name__}")


def _as_params(name: str, value: Any) -> Any:
    if value is not None and not hasattr(value, "randomGeneratorState"):
        raise TypeError(f"{name} must be a cv2.UsacParams, not {type(value).__name__}")
    return value


def _as_boolean(name: str, value: Any) -> bool:
    return as_flag(name, value != 0 if isinstance(value, numbers.Integral) else value)


Array = Annotated[NDArray[Any], as_real_array]
OptionalArray = Annotated[NDArray[Any] | None, _as_optional_array]
Matrix = Annotated[NDArray[Any], _as_3x3]
OptionalMatrix = Annotated[NDArray[Any] | None, _as_optional_3x3]
Coefficients = Annotated[NDArray[Any], _as_coefficients]
Output = Annotated[None, _check_output]
Params = Annotated[Any, _as_params]
Boolean = Annotated[bool, _as_boolean]
Count = Annotated[int, as_integer]
Integer = Annotated[int, lambda name, value: as_integer(name, value, -(2**63))]
Number = Annotated[float, lambda name, value: 0.0 if value is None else as_number(name, value)]
Point = Annotated[Any, lambda name, value: as_matrix(name, value, (2,), (2, 1), (1, 2)).ravel()]


class _Overload:
    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters
        self.function = function
        self.converters = {
            name: parameter.annotation.__metadata__[0] for name, parameter in parameters.items()
        }
        self.required = {
            name for name, parameter in parameters.items() if parameter.default is parameter.empty
        }

    def bind_arguments(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> dict[str, Any] | None:
        """The arguments by name, or None if their count or names do not fit."""
        arguments = dict(zip(self.converters, args, strict=False))
        if kwargs:
            arguments |= kwargs
            is_complete = self.required <= arguments.keys() <= self.converters.keys()
        else:
            is_complete = len(self.required) <= len(args)
        return arguments if is_complete and len(arguments) == len(args) + len(kwargs) else None

    def __str__(self) -> str:
        names = (name if name in self.required else f"[{name}]" for name in self.converters)
        return f"({', '.join(names)})"


def with_overloads[**P](
    *alternatives: Callable[..., tuple[Any, ...]],
) -> Callable[[Callable[P, tuple[Any, ...]]], Callable[..., tuple[Any, ...]]]:
    """Calls the first of the decorated function and `alternatives` whose arguments convert.

    None selects a parameter's default. If any argument is a `cv2.UMat`, so are the output arrays.
    """

    def decorate(function: Callable[P, tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
        overloads = [_Overload(each) for each in (function, *alternatives)]

        @functools.wraps(function)
        def dispatch(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
            for value in (*args, *kwargs.values()):
                if type(value).__name__ == "UMat":
                    return _call_with_umat(type(value), overloads, args, kwargs)
            return _call_overload(overloads, args, kwargs)

        return dispatch

    return decorate


def _call_overload(
    overloads: list[_Overload], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    errors = []
    for overload in overloads:
        if (arguments := overload.bind_arguments(args, kwargs)) is None:
            continue
        converted = {}
        for index, (name, value) in enumerate(arguments.items()):
            if value is not None or name in overload.required:
                try:
                    converted[name] = overload.converters[name](name, value)
                except (TypeError, ValueError) as error:
                    errors.append((index, error))
                    break
        else:
            return overload.function(**converted)
    if errors:
        # The overload that converted most arguments is the likeliest to have been meant.
        raise max(errors, key=lambda entry: entry[0])[1]
    raise TypeError(
        f"{overloads[0].function.__name__} takes {' or '.join(map(str, overloads))}; "
        f"got {len(args)} positional arguments and the keywords {list(kwargs)}"
    )


def _call_with_umat(
    umat: Any, overloads: list[_Overload], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    def download(value: Any) -> Any:
        return value.get() if isinstance(value, umat) else value

    def upload(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return umat(np.ascontiguousarray(value))
        return umat() if value is None else value

    kwargs = {name: download(value) for name, value in kwargs.items()}
    # The first result is the C++ function's return value, which is never a UMat.
    result, *outputs = _call_overload(overloads, tuple(map(download, args)), kwargs)
    return result, *map(upload, outputs)
