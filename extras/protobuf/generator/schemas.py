"""Describes a service's messages as JSON Schemas of their JSON mapping, for `warren describe`. The
member "x-protobuf" of each holds its declaration, as text."""

import itertools
from typing import Any

from limits import (
    INTEGERS,
    REALS,
    WRAPPERS,
    declared_limits,
    integer_form,
    is_oneof_required,
    must_be_given,
    value_field,
)
from model import Declaration, Enum, Field, Message, Service, Type, targets_of

Schema = dict[str, Any]

WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.Timestamp": {
        "description": 'In JSON, a string such as "2030-01-31T10:00:00Z".',
        "type": "string",
        "format": "date-time",
    },
    "google.protobuf.Duration": {
        "description": 'In JSON, a string such as "1.5s".',
        "type": "string",
        "pattern": r"^-?[0-9]+(\.[0-9]{1,9})?s$",
    },
    "google.protobuf.FieldMask": {
        "description": "In JSON, one string with commas between the paths.",
        "type": "string",
    },
    "google.protobuf.Any": {
        "description": 'In JSON, the message that it holds, with its type\'s URL as "@type".',
        "type": "object",
        "properties": {"@type": {"type": "string"}},
    },
    "google.protobuf.Struct": {"description": "In JSON, any object.", "type": "object"},
    "google.protobuf.ListValue": {"description": "In JSON, any array.", "type": "array"},
    "google.protobuf.Value": {"description": "In JSON, any value."},
    "google.protobuf.NullValue": {"description": "In JSON, null.", "type": "null"},
    "google.protobuf.Empty": {"description": "It has no fields.", "type": "object"},
}
KEYWORDS = {
    "min": "minimum",
    "max": "maximum",
    "min_length": "minLength",
    "max_length": "maxLength",
}


# ---- Declarations as text ----


def commented(comment: str, line: str) -> list[str]:
    return [*(f"// {each}".rstrip() for each in comment.splitlines()), line]


def comment_of(declaration: Declaration) -> str:
    """Those of the well-known types run to pages."""
    return "" if declaration.file.proto.package == "google.protobuf" else declaration.comment


def block(opening: str, lines: list[str]) -> list[str]:
    return [f"{opening} {{", *(f"  {line}" for line in lines), "}"]


def type_text(field: Field) -> str:
    if field.entry:
        return f"map<{', '.join(map(type_text, field.entry.fields))}>"
    is_optional = field.has_presence and not field.oneof and field.scalar_type != "message"
    label = "repeated " if field.is_repeated else "optional " if is_optional else ""
    return label + (field.target.full_name if field.target else field.scalar_type)


def field_lines(field: Field) -> list[str]:
    limits = declared_limits(field).items()
    notes = [name if value is True else f"{name}: {value}" for name, value in limits]
    if field.proto.json_name != field.name:
        notes.append(f"json_name: {field.proto.json_name}")
    if field.proto.options.deprecated:
        notes.append("deprecated")
    line = f"{type_text(field)} {field.name} = {field.number}"
    return commented(comment_of(field), f"{line} [{', '.join(notes)}];" if notes else f"{line};")


def declaration_text(type_: Type, description: str) -> str:
    lines = []
    if isinstance(type_, Enum):
        for value, number in type_.values:
            lines += commented(comment_of(value), f"{value.name} = {number};")
    else:
        for oneof, group in itertools.groupby(type_.fields, lambda f: f.oneof_name):
            fields = list(group)
            inner = [line for field in fields for line in field_lines(field)]
            note = " [required]" if is_oneof_required(fields[0]) else ""
            if oneof:
                opening, *inner = block(f"oneof {oneof}{note}", inner)
                lines += commented(comment_of(type_.oneofs[oneof]), opening)
            lines += inner
    first, *rest = block(
        f"{'enum' if isinstance(type_, Enum) else 'message'} {type_.full_name}", lines
    )
    return "\n".join([*commented(description, first), *rest])


# ---- Schemas ----


def scalar_schema(kind: str) -> Schema:
    if kind in REALS:
        return {"type": "number", "format": kind}
    if kind in INTEGERS:
        bits, is_signed = integer_form(kind)
        json_type = "integer" if bits == 32 else ["string", "integer"]
        return {"type": json_type, "format": f"int{bits}" if is_signed else f"uint{bits}"}
    if kind == "bytes":
        return {"type": "string", "contentEncoding": "base64"}
    return {"type": "boolean" if kind == "bool" else "string"}


def value_schema(field: Field) -> Schema:
    holder = value_field(field)
    if holder.target:
        return {"$ref": f"#/definitions/{holder.target.full_name}"}
    schema = scalar_schema(holder.scalar_type)
    limits = declared_limits(field)
    if limits.get("required") and holder.scalar_type == "string":
        if not field.is_repeated and not field.has_presence:
            schema["minLength"] = 1
    if holder.scalar_type != "bytes":  # JSON Schema would count the characters of base64.
        schema |= {keyword: limits[name] for name, keyword in KEYWORDS.items() if name in limits}
    return schema


def field_schema(field: Field) -> Schema:
    schema = value_schema(field)
    if field.is_repeated:
        unit = "Properties" if field.entry else "Items"
        json_type, member = (
            ("object", "additionalProperties") if field.entry else ("array", "items")
        )
        schema = {"type": json_type, member: schema}
        limits = declared_limits(field)
        if least := limits.get("min_count") or int(limits.get("required", 0)):
            schema[f"min{unit}"] = least
        if "max_count" in limits:
            schema[f"max{unit}"] = limits["max_count"]
    if field.comment:
        # Draft 7 ignores whatever is beside a reference.
        schema = {
            "description": field.comment,
            **({"allOf": [schema]} if "$ref" in schema else schema),
        }
    return schema


def oneof_schema(fields: list[Field]) -> Schema:
    choices: list[Schema] = [{"required": [each.proto.json_name]} for each in fields]
    return {
        "oneOf": choices
        if is_oneof_required(fields[0])
        else [*choices, {"not": {"anyOf": choices}}]
    }


def object_schema(message: Message) -> Schema:
    properties = {each.proto.json_name: field_schema(each) for each in message.fields}
    schema: Schema = {"type": "object", "properties": properties}
    if required := [each.proto.json_name for each in message.fields if must_be_given(each)]:
        schema["required"] = required
    oneofs = itertools.groupby((f for f in message.fields if f.oneof), lambda f: f.oneof_name)
    if choices := [oneof_schema(list(fields)) for _, fields in oneofs]:
        schema["allOf"] = choices
    return schema


def type_schema(type_: Type) -> Schema:
    schema: Schema = {"description": comment_of(type_)} if comment_of(type_) else {}
    if type_.full_name in WELL_KNOWN:
        schema |= WELL_KNOWN[type_.full_name]
    elif isinstance(type_, Enum):
        schema |= {"type": "string", "enum": [value.name for value, _ in type_.values]}
    elif type_.full_name in WRAPPERS:
        schema |= {"description": "In JSON, its value alone.", **value_schema(type_.fields[0])}
    else:
        schema |= object_schema(type_)
    return schema | {"x-protobuf": declaration_text(type_, schema.get("description", ""))}


def schemas_of(service: Service) -> dict[str, Schema]:
    """Of every type that its methods use, each before the types in it."""
    waiting: list[Type] = [
        m for each in reversed(service.methods) for m in (each.output, each.input)
    ]
    found: dict[Type, None] = {}
    while waiting:
        if (type_ := waiting.pop()) not in found:
            found[type_] = None
            waiting += reversed(list(targets_of([type_]))) if isinstance(type_, Message) else []
    shown = (each for each in found if not (isinstance(each, Message) and each.is_map_entry))
    return {each.full_name: type_schema(each) for each in shown}
