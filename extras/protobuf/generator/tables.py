"""Writes the tables of protobuf_generated.h, which tell the library about each message."""

from collections import defaultdict
from typing import Optional

import c_text
from limits import WRAPPERS, Limits, checked_limits
from model import Field, Message, Unit

FORMS = {
    **dict.fromkeys(
        WRAPPERS | {"google.protobuf.Struct", "google.protobuf.ListValue"}, "ONLY_FIELD"
    ),
    "google.protobuf.Value": "VALUE",
    "google.protobuf.Any": "ANY",
    "google.protobuf.Timestamp": "TIMESTAMP",
    "google.protobuf.Duration": "DURATION",
    "google.protobuf.FieldMask": "FIELD_MASK",
}


def table_name(message: Message) -> str:
    return f"{message.c_prefix}__warren_type"


def limits_code(limits: Limits) -> str:
    members = {"max_length": "UINT64_MAX", "max_count": "UINT64_MAX"}
    members |= {f"has_{name}": "true" for name in ("min", "max") if name in limits}
    for name, value in limits.items():
        members[name] = repr(float(value)) if name in ("min", "max") else str(value).lower()
    initialisers = ", ".join(f".{name} = {value}" for name, value in members.items())
    return f"&(const warren_protobuf_limits){{{initialisers}}}"


class Tables:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        fields = [field for message in unit.messages for field in message.fields]
        maps: dict[Optional[Message], Field] = {each.entry: each for each in fields if each.entry}
        self.limits = {each: checked_limits(each, maps.get(each.message)) for each in fields}
        holders = defaultdict(list)
        for field in fields:
            holders[field.target].append(field.message)
        self.limited: set[Message] = set()
        waiting = [field.message for field in fields if self.limits[field]]
        while waiting:
            if (message := waiting.pop()) not in self.limited:
                self.limited.add(message)
                waiting += holders[message]

    def field_code(self, field: Field) -> str:
        members = [f".name = {c_text.string(field.name)}"]
        members.append(f".json_name = {c_text.string(field.proto.json_name)}")
        if field.oneof:
            members.append(f".oneof = {c_text.string(field.oneof.name)}")
        others = (each for each in field.message.fields if each is not field)
        if any(each.proto.json_name == field.name for each in others):
            members.append(".has_json_name_only = true")
        if isinstance(field.target, Message):
            members.append(f".type = &{table_name(field.target)}")
        if self.limits[field]:
            members.append(f"\n         .limits = {limits_code(self.limits[field])}")
        return "        {" + ", ".join(members).replace(", \n", ",\n") + "},\n"

    def message_code(self, message: Message) -> str:
        form = "MAP_ENTRY" if message.is_map_entry else FORMS.get(message.full_name, "OBJECT")
        fields = "".join(map(self.field_code, sorted(message.fields, key=lambda f: f.number)))
        array = f"(const warren_protobuf_field[]){{\n{fields}    }}" if fields else "NULL"
        return f"""\
const warren_protobuf_type {table_name(message)} = {{
    .descriptor = &{message.c_prefix}__descriptor,
    .fields = {array},
    .form = WARREN_PROTOBUF_{form},
    .has_limits = {str(message in self.limited).lower()},
}};
"""

    def registration_code(self) -> str:
        messages = sorted(self.unit.messages, key=lambda each: each.full_name)
        types = "".join(f"        &{table_name(each)},\n" for each in messages)
        return f"""\
static warren_protobuf_file warren_protobuf_this_file = {{
    .types = (const warren_protobuf_type *const[]){{
{types}    }},
    .count = {len(messages)},
}};

__attribute__((constructor)) static void warren_protobuf_load_file(void) {{
    warren_protobuf_register(&warren_protobuf_this_file);
}}

__attribute__((destructor)) static void warren_protobuf_unload_file(void) {{
    warren_protobuf_unregister(&warren_protobuf_this_file);
}}
"""
