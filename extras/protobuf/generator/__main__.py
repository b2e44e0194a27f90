"""protoc-gen-warren: the plugin that protoc runs for --warren_out. It reads protoc's request on
standard input, and writes NAME.warren.h and NAME.warren.c for each NAME.proto into its response."""

import sys

from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
from google.protobuf.message import DecodeError

from clashes import check_names
from model import Refusal, Unit, load_files
from output import header_of, source_of
from structs import generate_structs

SKIP_CLIENT_STREAMING = "skip_client_streaming"
NO_FOLDERS = "no_folders"  # For warren-protoc, since a build must know the outputs' names.
# A reader would take their options for limits that are checked.
OTHER_VALIDATORS = ("buf/validate/validate.proto", "validate/validate.proto")


def generate(request: CodeGeneratorRequest, response: CodeGeneratorResponse) -> None:
    options: set[str] = set(filter(None, request.parameter.split(",")))
    if unknown := options - {SKIP_CLIENT_STREAMING, NO_FOLDERS}:
        raise Refusal(f"there is no option {min(unknown)}, only {SKIP_CLIENT_STREAMING}")
    files = load_files(request)
    for name in request.file_to_generate:
        unit = Unit(files[name], files, SKIP_CLIENT_STREAMING in options)
        for validator in sorted(set(OTHER_VALIDATORS) & set(unit.file.proto.dependency)):
            notice = f"Warren does not check the rules of {validator}, only warren/limits.proto"
            print(f"{name}: warning: {notice}", file=sys.stderr)
        check_names(unit)
        structs = generate_structs(unit)
        stem = unit.stem.rpartition("/")[2] if NO_FOLDERS in options else unit.stem
        response.file.add(name=f"{stem}.warren.h", content=header_of(unit, structs))
        response.file.add(name=f"{stem}.warren.c", content=source_of(unit, structs))


def main() -> None:
    if sys.argv[1:] or sys.stdin.isatty():
        sys.exit("This is a plugin for protoc. Run: protoc --warren_out=DIR FILE.proto")
    response = CodeGeneratorResponse()
    response.supported_features = CodeGeneratorResponse.FEATURE_PROTO3_OPTIONAL
    try:
        generate(CodeGeneratorRequest.FromString(sys.stdin.buffer.read()), response)
    except DecodeError:
        response.error = "an option has the number 56720 of warren/limits.proto, but another type"
    except Refusal as refusal:
        response.error = str(refusal)
    sys.stdout.buffer.write(response.SerializeToString())


main()
