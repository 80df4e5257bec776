"""Types that config sections share, each with the values it allows."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, WrapValidator


def _fold_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _whole(value: Any) -> Any:
    """Accept 1e3 and "100". Strict validation then refuses 2.5 and true."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and value.isdecimal():
        return int(value)
    return value.item() if hasattr(value, "item") else value


def allowing(description: str) -> WrapValidator:
    """Report a union's failure once, in these words, rather than once per member."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"should be {description}") from None

    return WrapValidator(validate)


def _listed(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


AnyCase = BeforeValidator(_fold_case)
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_whole)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**63), BeforeValidator(_whole)]
Number = Annotated[float, BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Section:
    """Base of the config's dataclasses. Nested dataclasses inherit its rules."""

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
