"""Warren reads random documents as Python's json does, and prints them again unchanged."""

import json
import math
import random
import unittest

from programs import BUILD, ProgramTest

JSON = "application/json"
PIECES = ["a", "é", "😀", "\ud83d", "\ude00", "\0", "\ufffd", '"', "\\", "\\u0000", "\\ud800", ":"]
PIECES += ["\n", " ", "[", "}", "NaN", "18446744073709551615", "0123456789abcdef"]


def random_text(draw):
    return "".join(draw.choices(PIECES, k=draw.randrange(5)))


def random_number(draw):
    sign = draw.choice([1, -1])
    return draw.choice(
        [
            sign * (2 ** draw.choice([0, 31, 53, 63, 64, 128]) + draw.randint(-2, 2)),
            sign * draw.getrandbits(draw.randrange(1, 1200)),
            sign * draw.random() * 10.0 ** draw.randint(-300, 300),
            sign * draw.choice([math.inf, math.nan, 0.0, 1.0]),
        ]
    )


def random_value(draw, depth=0):
    kind = draw.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [random_value(draw, depth + 1) for _ in range(draw.randrange(5))]
    if kind == 4:
        return {random_text(draw): random_value(draw, depth + 1) for _ in range(draw.randrange(5))}
    return [random_number(draw), random_text(draw), draw.choice([True, False, None])][kind]


def random_document(draw):
    separators = draw.choice([(",", ":"), (", ", ": "), ("\r\n,", "\t: ")])
    return json.dumps(random_value(draw), separators=separators)


def canonical(text):
    """It tells 1 from 1.0 and 0.0 from -0.0, and NaN equals itself."""
    return json.dumps(json.loads(text), sort_keys=True)


class AgainstPython(ProgramTest):
    def reprint(self, bodies):
        framed = b"".join(b"%d %s\n%s" % (len(body), kind.encode(), body) for body, kind in bodies)
        program = BUILD / "tests" / "bodies" / "reprint"
        lines = self.output_of(self.run_program(program, input=framed)).split(b"\n")[:-1]
        self.assertEqual(len(lines), len(bodies))
        return lines

    def test_every_value_comes_back(self):
        draw = random.Random(1)
        texts = [random_document(draw) for _ in range(10000)]
        forms = [
            lambda text: (text.encode(), JSON),
            lambda text: (text.replace("\\ufffd", "\ufffd").encode("utf-8-sig"), JSON),
            lambda text: (text.encode() + b"\0", JSON),
            lambda text: (text.replace("\\u00e9", "é").encode("utf-16"), JSON + ";charset=UTF-16"),
            lambda text: (text.replace("\\u00e9", "é").encode("latin1"), JSON + ";charset=latin1"),
        ]
        for text, line in zip(texts, self.reprint([draw.choice(forms)(text) for text in texts])):
            self.assertFalse(line.startswith(b"!"), (text, line))
            self.assertEqual(canonical(line), canonical(text))

    def test_a_damaged_document_is_refused_exactly_when_python_refuses_it(self):
        draw = random.Random(2)
        texts = []
        for _ in range(10000):
            text = random_document(draw)
            at = draw.randrange(len(text))
            texts.append(text[:at] + draw.choice(["", *'"\\,:-.e9Nd ']) + text[at + 1 :])
        refused = 0
        for text, line in zip(texts, self.reprint([(text.encode(), JSON) for text in texts])):
            try:
                expected = canonical(text)
            except ValueError:
                self.assertTrue(line.startswith(b"!malformed JSON"), (text, line))
                refused += 1
            else:
                self.assertFalse(line.startswith(b"!"), (text, line))
                self.assertEqual(canonical(line), expected)
        self.assertTrue(1000 < refused < 9000, refused)


if __name__ == "__main__":
    unittest.main()
