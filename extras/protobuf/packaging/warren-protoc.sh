#!/bin/sh
# Runs protoc with Warren's plugin and warren/limits.proto, wherever those are installed.
set -eu

usage="Usage: warren-protoc FILE.proto [DIR [PROTOC_OPTION]...]
Writes FILE.warren.c and FILE.warren.h in DIR, or else in the current folder.
Imports are found in the file's own folder, and then by any -I options."

case ${1-} in
-h | --help) echo "$usage" && exit ;;
'' | -*) echo "$usage" >&2 && exit 2 ;;
esac
file=$1 folder=${2-.}
case $folder in
-* | *.proto) echo "$usage" >&2 && exit 2 ;;
esac
shift $(($# > 1 ? 2 : 1))

mkdir -p -- "$folder"
exec protoc --plugin='@PLUGIN@' --warren_out="$folder" -I "$(dirname -- "$file")" "$@" \
    -I '@INCLUDE@' "$file"
