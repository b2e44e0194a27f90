"""scripts/broker removes a broker's folder while a helper of RabbitMQ still writes to it."""

import contextlib
import itertools
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

BROKER = Path(__file__).resolve().parents[2] / "scripts" / "broker"


def keep_writing(folder, is_over):
    for number in itertools.count():
        with contextlib.suppress(FileNotFoundError):
            (folder / f"cookie{number}").touch()
        if is_over.wait(0.001):
            return


class Removal(unittest.TestCase):
    def test_a_file_that_is_written_meanwhile_does_not_keep_the_folder(self):
        with tempfile.TemporaryDirectory() as parent:
            folder = Path(parent, "broker")
            (folder / "1").mkdir(parents=True)
            (folder / "warren-broker").write_text("20000 1 /nowhere\n")
            for number in range(3000):
                (folder / f"data{number}").touch()
            is_over = threading.Event()
            writer = threading.Thread(target=keep_writing, args=(folder, is_over))
            writer.start()
            result = subprocess.run([BROKER, "remove", folder], capture_output=True, text=True)
            is_over.set()
            writer.join()
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            self.assertEqual(list(Path(parent).iterdir()), [])


if __name__ == "__main__":
    unittest.main()
