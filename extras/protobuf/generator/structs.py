"""Has protobuf-c's own plugin generate the structs of messages and their descriptors.

That plugin refuses proto3's `optional`. So it is given each file as proto2, where `optional` makes
a has_ flag. A field without presence is given as `required`, which makes none, and its label is put
back in the generated descriptor."""

import re
import subprocess
from typing import NamedTuple

from google.protobuf import descriptor_pb2 as pb
from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as FieldProto
from protobuf_c import protobuf_c_pb2

import c_names
import c_text
from model import Declaration, Field, File, Message, Refusal, Unit

PLUGIN = "protoc-gen-c"
SYMBOL = re.compile(
    r"\b[a-z0-9_]+__(?:descriptor|init|get_packed_size|pack|pack_to_buffer|unpack|free_unpacked"
    r"|default_value|default_value_data)\b"
)
# The lines on which protobuf-c writes proto2's defaults, and the numbers that it writes wrongly.
TEXT_DEFAULT = re.compile(r'(?m)^\w+ \w+__default_value(?:_data)?\[\] = ".*')
NUMBER_DEFAULTS = re.compile(r"(?m)^static const \w+ \w+__default_value = .*|^    , .* }$")
NUMBERS = {
    "inf": "__builtin_inff()",
    "nan": '__builtin_nanf("")',
    "-9223372036854775808ll": "INT64_MIN",
}


class Structs(NamedTuple):
    """The code for one .proto file."""

    header: str
    source: str

    def symbols(self) -> list[str]:
        code = re.sub(r"(?s:/\*.*?\*/)|(?m:^#define(?:.*\\\n)*.*)", "", self.header)
        return sorted(set(SYMBOL.findall(code)))


def unique_names(message: Message) -> dict[str, str]:
    """Gives an underscore to each field that would be reserved in C, or be another member."""
    names = {}
    taken = {"base"}
    taken |= {
        f"{c_names.snake_case(each.oneof.name)}_case" for each in message.fields if each.oneof
    }
    for field in message.fields:
        name = f"{field.name}_" if field.name.lower() in c_names.ALSO_RESERVED else field.name
        while True:
            member = c_names.member_name(name.lower())
            members = {member, f"n_{member}"} if field.is_repeated else {member}
            if (
                field.has_presence
                and not field.oneof
                and field.scalar_type not in ("string", "message")
            ):
                members.add(f"has_{member}")
            if not members & taken:
                break
            name += "_"
        taken |= members
        names[field.name] = name
    return names


def convert_field(field: Field, name: str) -> FieldProto:
    given = field.proto
    proto = FieldProto(name=name, number=given.number, label=given.label, type=given.type)
    if given.type_name:
        proto.type_name = given.type_name
    if given.HasField("default_value"):
        proto.default_value = given.default_value
    if field.oneof:
        proto.oneof_index = given.oneof_index  # Those that stand for `optional` come last.
    if not field.is_repeated and not field.has_presence:
        proto.label = FieldProto.LABEL_REQUIRED
    if proto.label == FieldProto.LABEL_REQUIRED and given.type == FieldProto.TYPE_STRING:
        proto.default_value = given.default_value  # So that it is "" and not NULL.
    if field.is_repeated and field.scalar_type not in ("string", "bytes", "message"):
        is_stated = given.options.HasField("packed")
        proto.options.packed = given.options.packed if is_stated else field.file.is_proto3
    return proto


def convert_enum(given: pb.EnumDescriptorProto) -> pb.EnumDescriptorProto:
    proto = pb.EnumDescriptorProto(name=given.name)
    for value in given.value:
        proto.value.add(name=value.name, number=value.number)
    if given.options.allow_alias:
        proto.options.allow_alias = True
    return proto


def convert_message(file: File, scope: str, given: pb.DescriptorProto) -> pb.DescriptorProto:
    message = file.all_types[f"{scope}.{given.name}".lstrip(".")]
    assert isinstance(message, Message)
    names = unique_names(message)
    oneofs = dict.fromkeys(each.proto.oneof_index for each in message.fields if each.oneof)
    return pb.DescriptorProto(
        name=given.name,
        field=[convert_field(each, names[each.name]) for each in message.fields],
        nested_type=[convert_message(file, message.full_name, each) for each in given.nested_type],
        enum_type=map(convert_enum, given.enum_type),
        oneof_decl=[pb.OneofDescriptorProto(name=given.oneof_decl[n].name) for n in sorted(oneofs)],
    )


def convert_file(file: File, earlier: list[str]) -> pb.FileDescriptorProto:
    proto = pb.FileDescriptorProto(
        name=f"{file.key}.proto",  # The header's guard is made from it.
        package=file.proto.package,
        dependency=earlier,
        message_type=[
            convert_message(file, file.proto.package, m) for m in file.proto.message_type
        ],
        enum_type=map(convert_enum, file.proto.enum_type),
    )
    options = proto.options.Extensions[protobuf_c_pb2.pb_c_file]
    options.const_strings = True
    if file.c_package != file.proto.package:
        options.c_package = file.c_package
    declarations: list[Declaration] = [*file.types]
    declarations += [field for message in file.messages for field in message.fields]
    declarations += [value for enum in file.enums for value, _ in enum.values]
    for each in declarations:
        lines = c_text.comment_text(each.comment).splitlines()
        comment = "".join(f" {line}\n" for line in lines)
        proto.source_code_info.location.add(
            path=each.path, span=[0, 0, 0], leading_comments=comment
        )
    return proto


def run_plugin(request: CodeGeneratorRequest) -> dict[str, str]:
    try:
        done = subprocess.run([PLUGIN], input=request.SerializeToString(), capture_output=True)
    except OSError as error:
        raise Refusal(f"cannot run {PLUGIN}, which protobuf-c-compiler has: {error}") from error
    response = CodeGeneratorResponse.FromString(b"" if done.returncode else done.stdout)
    if done.returncode or response.error:
        raise Refusal(f"{PLUGIN} failed: {response.error or done.stderr.decode(errors='replace')}")
    return {each.name: each.content for each in response.file}


def without_preamble(code: str) -> str:
    """The files go into one pair, and must not include one another."""
    return re.sub(r'\A(/\*.*\*/\n)*|(?m:^#include ".*"\n)', "", code).strip() + "\n"


def with_braces(header: str, file: File) -> str:
    """A union that starts with a struct needs more braces in an INIT macro, or GCC warns."""
    for message in file.messages:
        firsts = {each.oneof_name: each for each in reversed(message.fields) if each.oneof}
        for field in (each for each in firsts.values() if each.scalar_type == "bytes"):
            case = f"{field.oneof_macro}__NOT_SET"
            header = header.replace(f" {case}, {{0}}", f" {case}, {{{{0, NULL}}}}")
    return header


def with_valid_defaults(code: str) -> str:
    def numbers(line: re.Match[str]) -> str:
        return re.sub(rf"(?<!\w)({'|'.join(NUMBERS)})\b", lambda each: NUMBERS[each[0]], line[0])

    # A question mark could start a trigraph.
    code = TEXT_DEFAULT.sub(lambda line: line[0].replace("?", "\\?"), code)
    return NUMBER_DEFAULTS.sub(numbers, code)


def generate_structs(unit: Unit) -> dict[File, Structs]:
    request = CodeGeneratorRequest()
    for file in unit.files:
        request.proto_file.append(convert_file(file, list(request.file_to_generate)))
        request.file_to_generate.append(request.proto_file[-1].name)
    code = run_plugin(request) if unit.files else {}
    structs = {}
    for file in unit.files:
        header, source = (
            with_valid_defaults(without_preamble(code[f"{file.key}.pb-c.{each}"])) for each in "hc"
        )
        if file.is_proto3:
            source = source.replace(" PROTOBUF_C_LABEL_REQUIRED,\n", " PROTOBUF_C_LABEL_NONE,\n")
        structs[file] = Structs(with_braces(header, file), source)
    return structs
