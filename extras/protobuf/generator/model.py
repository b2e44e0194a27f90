"""The declarations of .proto files, with their comments, places and C names."""

from __future__ import annotations

import hashlib
import re
import textwrap
from typing import Iterable, Iterator, Optional, Union

from google.protobuf import descriptor_pb2 as pb
from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as FieldProto
from protobuf_c import protobuf_c_pb2

import c_names

Path = tuple[int, ...]
DESCRIPTOR = "google/protobuf/descriptor.proto"
VERSION_DIGITS = 12


class Refusal(Exception):
    """Its text is for the user."""


def clean_comment(comment: Union[str, bytes]) -> str:
    """The library gives bytes for a comment that is not UTF-8."""
    text = comment.decode(errors="replace") if isinstance(comment, bytes) else comment
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]", "", text)
    # What is left of the marks of /** and /// comments.
    text = re.sub(r"\A\*+|(?m:^/+(?= |$))", "", text)
    return "\n".join(line.rstrip() for line in textwrap.dedent(text).strip().splitlines())


class Declaration:
    def __init__(self, file: File, scope: str, name: str, path: Path) -> None:
        self.file = file
        self.name = name
        self.full_name = f"{scope}.{name}" if scope else name
        self.path = path
        location = file.locations.get(path, pb.SourceCodeInfo.Location())
        comments = map(clean_comment, (location.leading_comments, location.trailing_comments))
        self.comment = "\n".join(filter(None, comments))
        self.place = f"{file.name}:{location.span[0] + 1}" if location.span else file.name
        in_package = self.full_name.removeprefix(file.proto.package)
        self.c_type = c_names.type_name(f"{file.c_package}.{in_package}")
        self.c_prefix = c_names.function_prefix(f"{file.c_package}.{in_package}")

    def refusal(self, reason: str) -> Refusal:
        return Refusal(f"{self.place}: {self.full_name}: {reason}")


class Enum(Declaration):
    def __init__(self, file: File, scope: str, proto: pb.EnumDescriptorProto, path: Path) -> None:
        super().__init__(file, scope, proto.name, path)
        self.proto = proto
        self.values = [
            (
                Declaration(file, self.full_name, each.name, (*path, proto.VALUE_FIELD_NUMBER, n)),
                each.number,
            )
            for n, each in enumerate(proto.value)
        ]


class Field(Declaration):
    def __init__(self, message: Message, proto: FieldProto, path: Path) -> None:
        super().__init__(message.file, message.full_name, proto.name, path)
        self.message = message
        self.proto = proto
        self.number: int = proto.number
        self.is_repeated: bool = proto.label == FieldProto.LABEL_REPEATED
        is_in_oneof = proto.HasField("oneof_index") and not proto.proto3_optional
        self.oneof = message.proto.oneof_decl[proto.oneof_index] if is_in_oneof else None
        self.oneof_name: Optional[str] = self.oneof.name if self.oneof else None
        self.scalar_type: str = FieldProto.Type.Name(proto.type).removeprefix("TYPE_").lower()

    @property
    def target(self) -> Optional[Type]:
        """Its message or enum."""
        return self.file.all_types.get(self.proto.type_name.lstrip("."))

    @property
    def entry(self) -> Optional[Message]:
        """The type of its entries, if it is a map."""
        target = self.target
        return target if isinstance(target, Message) and target.is_map_entry else None

    @property
    def oneof_macro(self) -> str:
        """How the C names of its oneof's cases start."""
        return f"{self.message.c_prefix}__{c_names.snake_case(self.oneof_name or '')}".upper()

    @property
    def has_presence(self) -> bool:
        is_explicit = self.proto.HasField("oneof_index") or not self.file.is_proto3
        return not self.is_repeated and (is_explicit or isinstance(self.target, Message))


class Message(Declaration):
    def __init__(self, file: File, scope: str, proto: pb.DescriptorProto, path: Path) -> None:
        super().__init__(file, scope, proto.name, path)
        self.proto = proto
        self.is_map_entry = proto.options.map_entry
        self.fields = [
            Field(self, each, (*path, proto.FIELD_FIELD_NUMBER, n))
            for n, each in enumerate(proto.field)
        ]
        self.oneofs = {
            each.name: Declaration(
                file, self.full_name, each.name, (*path, proto.ONEOF_DECL_FIELD_NUMBER, n)
            )
            for n, each in enumerate(proto.oneof_decl)
        }


Type = Union[Message, Enum]


class Method(Declaration):
    def __init__(self, service: Service, proto: pb.MethodDescriptorProto, path: Path) -> None:
        super().__init__(service.file, service.full_name, proto.name, path)
        self.proto = proto
        self.streams = proto.server_streaming
        self.c_member = c_names.member_name(c_names.function_prefix(proto.name))
        if self.c_prefix == f"{service.c_prefix}__serve":
            self.c_prefix += "_"

    def message(self, name: str) -> Message:
        found = self.file.all_types[name.lstrip(".")]
        assert isinstance(found, Message)
        return found

    @property
    def input(self) -> Message:
        return self.message(self.proto.input_type)

    @property
    def output(self) -> Message:
        return self.message(self.proto.output_type)


class Service(Declaration):
    def __init__(self, file: File, proto: pb.ServiceDescriptorProto, path: Path) -> None:
        super().__init__(file, file.proto.package, proto.name, path)
        self.methods = [
            Method(self, each, (*path, proto.METHOD_FIELD_NUMBER, n))
            for n, each in enumerate(proto.method)
        ]


class File:
    def __init__(self, proto: pb.FileDescriptorProto, all_types: dict[str, Type]) -> None:
        self.proto = proto
        self.name = proto.name
        self.all_types = all_types
        self.is_proto3 = proto.syntax == "proto3"
        self.locations = {tuple(each.path): each for each in proto.source_code_info.location}
        c_options = proto.options.Extensions[protobuf_c_pb2.pb_c_file]
        self.c_package: str = (
            c_options.c_package if c_options.HasField("c_package") else proto.package
        )
        self.enums = [
            Enum(self, proto.package, each, (proto.ENUM_TYPE_FIELD_NUMBER, n))
            for n, each in enumerate(proto.enum_type)
        ]
        self.messages: list[Message] = []
        for n, each in enumerate(proto.message_type):
            self.add_message(proto.package, each, (proto.MESSAGE_TYPE_FIELD_NUMBER, n))
        self.types: list[Type] = [*self.messages, *self.enums]
        all_types.update({each.full_name: each for each in self.types})
        self.version: str = self.find_version()

    def find_version(self) -> str:
        """A digest of its types and of those that they hold, without paths and comments."""
        held = {each.file.version for each in targets_of(self.messages) if each.file is not self}
        declared = pb.FileDescriptorProto(
            name=self.c_package,
            package=self.proto.package,
            dependency=sorted(held),
            message_type=self.proto.message_type,
            enum_type=self.proto.enum_type,
            syntax=self.proto.syntax,
        )
        digest = hashlib.sha256(declared.SerializeToString(deterministic=True))
        return digest.hexdigest()[:VERSION_DIGITS]

    def add_message(self, scope: str, proto: pb.DescriptorProto, path: Path) -> None:
        message = Message(self, scope, proto, path)
        self.messages.append(message)
        for n, enum in enumerate(proto.enum_type):
            self.enums.append(
                Enum(self, message.full_name, enum, (*path, proto.ENUM_TYPE_FIELD_NUMBER, n))
            )
        for n, nested in enumerate(proto.nested_type):
            self.add_message(message.full_name, nested, (*path, proto.NESTED_TYPE_FIELD_NUMBER, n))

    def services(self) -> list[Service]:
        number = self.proto.SERVICE_FIELD_NUMBER
        return [Service(self, each, (number, n)) for n, each in enumerate(self.proto.service)]

    @property
    def key(self) -> str:
        """Tells it from other files, by whatever path each was imported."""
        return self.types[0].c_type


def load_files(request: CodeGeneratorRequest) -> dict[str, File]:
    """Each comes after those that it imports."""
    all_types: dict[str, Type] = {}
    return {each.name: File(each, all_types) for each in request.proto_file}


def targets_of(messages: Iterable[Message]) -> Iterator[Type]:
    return (field.target for each in messages for field in each.fields if field.target)


class Unit:
    """What one pair of C files holds: a file's services, and its types with those of its imports."""

    def __init__(self, file: File, files: dict[str, File], skips_client_streaming: bool) -> None:
        self.file = file
        self.stem = file.name.removesuffix(".proto")
        self.services = file.services()
        for service in self.services:
            for method in service.methods:
                if method.proto.client_streaming and not skips_client_streaming:
                    raise method.refusal(
                        "client streaming is not supported, since a request is one message;"
                        " --warren_opt=skip_client_streaming leaves such methods out"
                    )
            service.methods = [each for each in service.methods if not each.proto.client_streaming]
        self.services = [each for each in self.services if each.methods]
        self.methods = [method for service in self.services for method in service.methods]
        needed = self.find_needed(files)
        self.files = [each for each in files.values() if each.name in needed and each.types]
        self.messages = [message for each in self.files for message in each.messages]
        for field in (field for message in self.messages for field in message.fields):
            if field.proto.type == FieldProto.TYPE_GROUP:
                raise field.refusal("groups are not supported; use a nested message")

    def find_needed(self, files: dict[str, File]) -> set[str]:
        """An import that declares options is left out, unless one of its types is used. Any other
        is kept even if it is not, since an Any may hold its types."""
        waiting = [self.file, *(m.file for each in self.methods for m in (each.input, each.output))]
        needed = set()
        while waiting:
            file = waiting.pop()
            if file.name not in needed:
                needed.add(file.name)
                waiting += [target.file for target in targets_of(file.messages)]
                imports = (files[name] for name in file.proto.dependency if name != DESCRIPTOR)
                waiting += [each for each in imports if not each.proto.extension]
        return needed
