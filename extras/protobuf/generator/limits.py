"""Reads the limits that a field declares with warren/limits.proto, and refuses those that cannot
apply to it."""

import math
import struct
from typing import Optional, Union

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as FieldProto
from warren import limits_pb2

from model import Field, Message

# The limits that are set, by their names in limits.proto.
Limits = dict[str, Union[bool, int, float]]

REALS = {"float", "double"}
INTEGERS = {
    f"{kind}{bits}" for kind in ("int", "uint", "sint", "fixed", "sfixed") for bits in (32, 64)
}
WRAPPERS = {
    f"google.protobuf.{name}Value"
    for name in "Double Float Int64 UInt64 Int32 UInt32 Bool String Bytes".split()
}
# The limits on a value, with the types that can have each.
ON_VALUES = {
    "min": REALS | INTEGERS,
    "max": REALS | INTEGERS,
    "min_length": {"string", "bytes"},
    "max_length": {"string", "bytes"},
    "defined_only": {"enum"},
}
RANGES = [("min", "max"), ("min_length", "max_length"), ("min_count", "max_count")]
LARGEST_FLOAT = 3.4028234663852886e38


def value_field(field: Field) -> Field:
    """The field that holds the values to which its limits apply."""
    field = field.entry.fields[1] if field.entry else field
    target = field.target
    return (
        target.fields[0] if isinstance(target, Message) and target.full_name in WRAPPERS else field
    )


def integer_form(kind: str) -> tuple[int, bool]:
    """The bits of one of INTEGERS, and whether it has a sign."""
    return int(kind[-2:]), not kind.startswith(("uint", "fixed"))


def check_bound(field: Field, name: str, bound: float) -> Union[int, float]:
    kind = value_field(field).scalar_type
    if not math.isfinite(bound) or (kind == "float" and abs(bound) > LARGEST_FLOAT):
        raise field.refusal(f"the limit {name} must be a finite {kind}")
    if kind in INTEGERS and not (bound.is_integer() and abs(bound) < 2**53):
        raise field.refusal(f"the limit {name} of an integer must be whole, and below 2^53")
    if kind in INTEGERS:
        bits, is_signed = integer_form(kind)
        if not -(is_signed << bits - 1) <= bound < 1 << bits - is_signed:
            raise field.refusal(f"the limit {name} is outside the range of the type {kind}")
    return int(bound) if bound.is_integer() and abs(bound) < 2**53 else bound


def may_have_limits(field: Field) -> bool:
    """Otherwise an option with their number is somebody else's."""
    return "warren.Limits" in field.file.all_types


def declared_limits(field: Field) -> Limits:
    options = field.proto.options
    given = options.Extensions[limits_pb2.limits] if may_have_limits(field) else limits_pb2.Limits()
    limits: Limits = {descriptor.name: value for descriptor, value in given.ListFields()}
    kind = value_field(field).scalar_type
    for name in limits:
        if name in ON_VALUES and kind not in ON_VALUES[name]:
            raise field.refusal(f"the limit {name} does not apply to the type {kind}")
        if name.endswith("_count") and not field.is_repeated:
            raise field.refusal(f"the limit {name} applies only to a repeated field or a map")
        if name in ("min", "max"):
            limits[name] = check_bound(field, name, limits[name])
    for least, most in RANGES:
        if limits.get(least, -math.inf) > limits.get(most, math.inf):
            raise field.refusal(f"the limit {least} is above {most}, so no value is allowed")
    if field.oneof and "required" in limits:
        raise field.refusal("a field of a oneof cannot be required; the oneof can")
    if field.proto.label == FieldProto.LABEL_REQUIRED and isinstance(field.target, Message):
        limits["required"] = True
    return limits


def is_oneof_required(field: Field) -> bool:
    oneof = field.oneof if may_have_limits(field) else None
    return oneof is not None and bool(oneof.options.Extensions[limits_pb2.required])


def as_float(number: float) -> float:
    """The float 0.1 is above the double 0.1, so a float's bounds must be floats too."""
    return float(struct.unpack("f", struct.pack("f", number))[0])


def checked_limits(field: Field, map_field: Optional[Field]) -> Limits:
    """As the library checks them. The value in an entry of `map_field` has those on the map's values."""
    if map_field:
        is_value = field is field.message.fields[1]
        limits = {
            k: v for k, v in declared_limits(map_field).items() if is_value and k in ON_VALUES
        }
    else:
        limits = {
            k: v for k, v in declared_limits(field).items() if not (field.entry and k in ON_VALUES)
        }
    if value_field(field).scalar_type == "float":
        limits.update({name: as_float(limits[name]) for name in ("min", "max") if name in limits})
    if is_oneof_required(field):
        limits["oneof_required"] = True
    return limits


def must_be_given(field: Field) -> bool:
    """Whether a message without it breaks a limit."""
    limits = declared_limits(field)
    if limits.get("required") or limits.get("min_count"):
        return True
    allows_zero = limits.get("min", 0) <= 0 <= limits.get("max", 0) and not limits.get("min_length")
    return not (field.has_presence or field.is_repeated or allows_zero)
