"""Makes the generator one executable file, with the Python code of the two files of options that it
reads. Usage: bundle.py OUTPUT PROTOC FOLDER_OF_LIMITS FOLDER_OF_PROTOBUF_C SOURCE..."""

import shutil
import subprocess
import sys
import tempfile
import zipapp

OPTION_FILES = ["warren/limits.proto", "protobuf-c/protobuf-c.proto"]


def main(output: str, protoc: str, limits: str, protobuf_c: str, *sources: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [protoc, f"-I{limits}", f"-I{protobuf_c}", f"--python_out={folder}"]
        subprocess.run([*command, *OPTION_FILES], check=True)
        for package in ("warren", "protobuf_c"):  # Or an installed one of that name would win.
            open(f"{folder}/{package}/__init__.py", "x").close()
        for source in sources:
            shutil.copy(source, folder)
        zipapp.create_archive(folder, output, interpreter=f"{sys.executable} -E")


if __name__ == "__main__":
    main(*sys.argv[1:])
