"""What a typed handler accepts as people write it, and how it refuses the rest."""

import json
import unittest

from google.protobuf.json_format import MessageToJson
from protos import ConvertingTest, Refusal, delimited, kinds, varint

# Each is a member of an Everything as it is sent, and as it is then written.
ACCEPTED = [
    (
        '"single": {"a_int32": "7", "aInt64": 8, "aUint32": 1e3, "aSint32": "-2.0"}',
        {"single": {"aInt32": 7, "aInt64": "8", "aUint32": 1000, "aSint32": -2}},
    ),
    (
        '"single": {"aUint64": 18446744073709551615, "aInt64": "-9223372036854775808"}',
        {"single": {"aUint64": "18446744073709551615", "aInt64": "-9223372036854775808"}},
    ),
    (
        '"single": {"aDouble": "1.5", "aFloat": 3.4028235e38}',
        {"single": {"aDouble": 1.5, "aFloat": 3.4028234663852886e38}},
    ),
    (
        '"single": {"aDouble": NaN, "aFloat": -Infinity}',
        {"single": {"aDouble": "NaN", "aFloat": "-Infinity"}},
    ),
    ('"single": {"aDouble": 100000000000000000000}', {"single": {"aDouble": 1e20}}),
    ('"lists": {"aBytes": ["-_8", "+/8=", "QQ", ""]}', {"lists": {"aBytes": ["+/8=", "+/8=", "QQ==", ""]}}),
    ('"lists": {"colour": [1, "GREEN", "-3", 9]}', {"lists": {"colour": ["RED", "GREEN", "BELOW", 9]}}),
    ('"single": {"aString": null, "child": null}, "lists": {"aInt32": null}', {"single": {}, "lists": {}}),
    ('"choice": {"aInt32": null, "aString": ""}', {"choice": {"aString": ""}}),
    ('"optionals": {"aInt32": 0, "aString": "", "aBool": null}', {"optionals": {"aInt32": 0, "aString": ""}}),
    ('"new": [1], "single": {"newer": {"a": 1}, "aBool": true}', {"single": {"aBool": True}}),
    (
        '"maps": {"byInt32": {"1": 1, "01": 2}, "byString": {"\\ufffd": {}}}',
        {"maps": {"byInt32": {"1": 2}, "byString": {"\ufffd": {}}}},
    ),
    ('"known": {"time": "2030-01-01T00:30:00.25+01:00"}', {"known": {"time": "2029-12-31T23:30:00.250Z"}}),
    ('"known": {"time": "2028-02-29 10:00:00z"}', {"known": {"time": "2028-02-29T10:00:00Z"}}),
    (
        '"known": {"duration": "-0.5s", "mask": "a_b, cD"}',
        {"known": {"duration": "-0.500s", "mask": "aB,cD"}},
    ),
    ('"known": {"value": null, "aInt32": null}', {"known": {"value": None}}),
    (
        '"names": {"base": {"level": "TOP"}, "other name": "x", "linux": 1, "n_items": 2, "has_size": 3}',
        {"names": {"base": {"level": "HIGH"}, "other name": "x", "linux": 1, "nItems": 2, "hasSize": 3}},
    ),
]

# A member, the path that is to blame, and words of the reason.
WRONG = [
    (
        '"lists": {"child": [{}, {}, {"aInt32": "two"}]}',
        "lists.child[2].a_int32",
        'a 32-bit integer, not "two"',
    ),
    ('"single": {"aInt32": 2147483648}', "single.a_int32", "not 2147483648"),
    ('"single": {"aInt32": 1.5}', "single.a_int32", "not 1.5"),
    ('"single": {"aInt32": true}', "single.a_int32", "not true"),
    ('"single": {"aInt32": ""}', "single.a_int32", 'not ""'),
    ('"single": {"aInt32": " 1"}', "single.a_int32", "integer"),
    ('"single": {"aInt32": "1\\u00002"}', "single.a_int32", "integer"),
    ('"single": {"aUint32": -1}', "single.a_uint32", "unsigned"),
    ('"single": {"aUint64": "18446744073709551616"}', "single.a_uint64", "unsigned 64-bit"),
    ('"single": {"aInt64": 9223372036854775808}', "single.a_int64", "not 9223372036854775808"),
    ('"single": {"aInt64": 9007199254740993.0}', "single.a_int64", "without a point"),
    ('"single": {"aFloat": 1e39}', "single.a_float", "a float can hold"),
    ('"single": {"aDouble": 1e999}', "single.a_double", "a double can hold"),
    ('"single": {"aDouble": "0x10"}', "single.a_double", "a number"),
    ('"single": {"aBool": "true"}', "single.a_bool", "true or false"),
    ('"single": {"aString": 5}', "single.a_string", "a string, not 5"),
    ('"single": {"aString": 100000000000000000000}', "single.a_string", "a string"),
    ('"single": {"aString": "a\\u0000b"}', "single.a_string", "zero byte"),
    ('"single": {"aString": "\\ud83d"}', "single.a_string", "surrogate"),
    ('"single": {"aBytes": "Q"}', "single.a_bytes", "base64"),
    ('"single": {"aBytes": "QQ=x"}', "single.a_bytes", "base64"),
    ('"single": {"colour": "PINK"}', "single.colour", 'a value of common.Colour, not "PINK"'),
    ('"single": {"aInt32": 1, "a_int32": 2}', "single.a_int32", "given twice"),
    ('"single": []', "single", "an object, not an array"),
    ('"lists": {"aInt32": 1}', "lists.a_int32", "an array"),
    ('"lists": {"aInt32": [null]}', "lists.a_int32[0]", "not null"),
    ('"lists": {"child": [null]}', "lists.child[0]", "not null"),
    ('"maps": {"byInt32": {"x": 1}}', 'maps.by_int32["x"]', "integer"),
    ('"maps": {"byBool": {"yes": ""}}', 'maps.by_bool["yes"]', "true or false"),
    ('"maps": {"byString": {"k": {"aBool": 1}}}', 'maps.by_string["k"].a_bool', "true or false"),
    ('"maps": {"byString": {"a\\u0000": {}}}', "maps.by_string", "zero byte"),
    ('"maps": {"byString": {"%s": 1}}' % ("é" * 99), 'maps.by_string["%s..."]' % ("é" * 20), "an object"),
    ('"choice": {"aInt32": 1, "aBool": true}', "choice.a_bool", "oneof kind"),
    ('"known": {"time": "2030-02-30T00:00:00Z"}', "known.time", "a time such as"),
    ('"known": {"time": "2030-01-01T24:00:00Z"}', "known.time", "a time such as"),
    ('"known": {"time": "2030-01-01T00:00:00"}', "known.time", "a time such as"),
    ('"known": {"time": "0001-01-01T00:00:00+01:00"}', "known.time", "a time such as"),
    ('"known": {"duration": 5}', "known.duration", "a duration such as"),
    ('"known": {"duration": "315576000001s"}', "known.duration", "a duration such as"),
    ('"known": {"aInt32": {"value": 1}}', "known.a_int32", "integer"),
    ('"known": {"struct": {"a": [1, NaN]}}', 'known.struct["a"][1]', "finite"),
    ('"known": {"any": {"aInt32": 1}}', "known.any", '"@type"'),
    (
        '"known": {"any": {"@type": "x/no.Such"}}',
        "known.any",
        '"x/no.Such", which this program does not have',
    ),
    ('"known": {"any": {"@type": "x/kinds.Scalars", "aBool": 1}}', "known.any.a_bool", "true or false"),
    ('"known": {"any": {"@type": "x/google.protobuf.Duration"}}', "known.any.value", "is missing"),
]

WITHIN_LIMITS = {"name": "ab", "lines": [{"count": 1}], "card": "x"}
# Changes to that, the path that is to blame, and the reason.
PAST_LIMITS = [
    ({"name": ""}, "name", "is required"),
    ({"name": "é"}, "name", "must have at least 2 characters, not 1"),
    ({"name": "abcd"}, "name", "must have at most 3 characters, not 4"),
    ({"count": -6}, "count", "must be at least -5, not -6"),
    ({"count": 2**63 - 1}, "count", "must be at most 5, not 9223372036854775807"),
    ({"large": 0}, "large", "must be at least 1, not 0"),
    ({"large": 2**53}, "large", "must be at most 9007199254740991, not 9007199254740992"),
    ({"share": 0.11}, "share", "must be at most 0.1, not 0.11"),
    ({"share": float("nan")}, "share", "must be at most 0.1, not nan"),
    ({"blob": b"abc"}, "blob", "must have at most 2 bytes, not 3"),
    ({"colour": 9}, "colour", "must be a value of common.Colour, not 9"),
    ({"lines": []}, "lines", "must have at least 1 element, not 0"),
    ({"lines": [{"count": 1}] * 4}, "lines", "must have at most 3 elements, not 4"),
    ({"lines": [{"count": 1}, {"count": 9}, {}]}, "lines[2].count", "must be at least 1, not 0"),
    ({"tags": ["a", ""]}, "tags[1]", "must have at least 1 character, not 0"),
    ({"stock": {"a": 11}}, 'stock["a"]', "must be at most 10, not 11"),
    ({"stock": dict.fromkeys("abc", 1)}, "stock", "must have at most 2 elements, not 3"),
    ({"by_id": {-4: kinds.Limited.Line(count=10)}}, 'by_id["-4"].count', "must be at most 9, not 10"),
    ({"wrapped": {"value": 2}}, "wrapped", "must be at least 3, not 2"),
    ({"card": None}, "payment", "is required: set one of its fields, such as card"),
    ({"card": ""}, "card", "must have at least 1 character, not 0"),
    ({"card": None, "voucher": {}}, "voucher.count", "must be at least 1, not 0"),
]

MALFORMED = [
    (b"\x0a", "single", "ends in the middle"),
    (b"\x0a\x05\x08", "single", "ends in the middle"),
    (b"\x0a" + varint(2**64 - 1), "single", "ends in the middle"),
    (delimited(1, b"\x08" + b"\xff" * 10 + b"\x01"), "single.a_int32", "over ten bytes"),
    (delimited(1, b"\x0d\0\0\0\0"), "single.a_int32", "(field 1) has the wire type 5, where its type has 0"),
    (delimited(1, delimited(14, b"\xff")), "single.a_string", "not valid UTF-8"),
    (delimited(1, delimited(14, b"a\0b")), "single.a_string", "zero byte"),
    (delimited(2, delimited(7, b"12345")), "lists.a_fixed32", "ends in the middle"),
    (delimited(2, delimited(1, b"\x01\x80")), "lists.a_int32", "ends in the middle"),
    (delimited(2, delimited(17, b"") * 2 + delimited(17, b"\x08")), "lists.child[2].a_int32", "ends in"),
    (b"\x00\x01", "", "0 is not a field's tag"),
    (b"\x4f", "", "79 is not a field's tag"),
    (b"\x4c", "", "a group ends that has not begun"),
    (b"\x4b\x54", "", "a group ends that has not begun"),
    (b'{"single": {}}', "", "JSON needs the content type application/json"),
]


def nested(depth):
    """That many messages, each the `next` of the one before. Built from the inside, in linear time."""
    prefixes, size = [], 0
    for _ in range(depth - 1):
        prefixes.append(b"\x3a" + varint(size))
        size += len(prefixes[-1])
    return b"".join(reversed(prefixes))


class Input(ConvertingTest):
    def assert_refused(self, result, path, words):
        self.assertIsInstance(result, Refusal)
        self.assertEqual(result.code, 400)
        self.assertTrue(result.message.startswith(f"{path} " if path else "the kinds.Everything "), result)
        self.assertIn(words, result.message)
        self.assertEqual(json.loads(result.details or "{}").get("field", ""), path)

    def test_json_as_people_and_other_programs_write_it(self):
        for member, expected in ACCEPTED:
            with self.subTest(member):
                self.assertEqual(json.loads(self.convert("JJ", f"{{{member}}}".encode())), expected)

    def test_no_arguments_are_an_empty_message(self):
        for body in (b"", b"null", b"{}", b"\xef\xbb\xbf{ }\r\n"):
            self.assertEqual(self.convert("JJ", body), b"{}")

    def test_wrong_json_is_refused_with_its_path(self):
        for member, path, words in [("", "", ""), *WRONG]:
            with self.subTest(member):
                body = f"{{{member}}}" if member else "[1]"
                self.assert_refused(self.attempt("JJ", body.encode()), path, words)

    def test_malformed_protobuf_is_refused_with_its_path(self):
        for body, path, words in MALFORMED:
            with self.subTest(body):
                self.assert_refused(self.attempt("BB", body), path, words)

    def test_limits_hold_in_both_encodings(self):
        for changes, path, reason in PAST_LIMITS:
            message = kinds.Everything(next={"limited": WITHIN_LIMITS | changes})
            for encodings, body in (
                ("BB", message.SerializeToString()),
                ("JJ", MessageToJson(message).encode()),
            ):
                with self.subTest(changes=changes, encodings=encodings):
                    self.assert_refused(self.attempt(encodings, body), f"next.limited.{path}", reason)

    def test_the_ends_of_each_range_are_allowed(self):
        ends = {"name": "😀😀😀", "count": -5, "large": 2**53 - 1, "share": 0.1, "blob": b"ab", "colour": -3}
        ends |= {"lines": [{"count": 9}] * 3, "stock": {"a": 10, "b": 0}, "wrapped": {"value": 3}}
        for limited in (WITHIN_LIMITS, WITHIN_LIMITS | ends):
            message = kinds.Everything(limited=limited)
            self.assertEqual(
                kinds.Everything.FromString(self.convert("BB", message.SerializeToString())), message
            )

    def test_fields_of_a_newer_version_are_passed_on(self):
        unknown = (
            b"\x48\x07" + b"\x51" + b"8 bytes!" + delimited(11, b"abc") + b"\x63\x08\x01\x64" + b"\x6d1234"
        )
        body = delimited(7, unknown) + unknown
        self.assertEqual(self.convert("BB", body), body)

    def test_a_map_has_the_last_entry_for_a_key_and_a_message_in_each(self):
        entries = [delimited(1, b"a") + delimited(2, b"\x08\x01"), delimited(1, b"b"), delimited(1, b"a")]
        body = delimited(3, b"".join(delimited(12, each) for each in entries))
        self.assertEqual(self.convert("BJ", body), b'{"maps":{"byString":{"b":{},"a":{}}}}')

    def test_a_hundred_levels_fit_the_smallest_stack(self):
        text = self.convert("BJ", nested(100))
        self.assertEqual(self.convert("JB", text), nested(100))
        held = b'{"@type":"x/google.protobuf.Any","value":' * 97 + b"{}" + b"}" * 97
        for text in (b'{"known":{"any":%s}}' % held, b'{"known":{"list":%s}}' % (b"[" * 49 + b"]" * 49)):
            self.assertEqual(self.convert("BJ", self.convert("JB", text)), text)

    def test_deeper_nesting_is_refused(self):
        bodies = [("BB", nested(101)), ("BB", nested(200_000)), ("BB", b"\x4b" * 1_000_000)]
        bodies += [("JB", b'{"next":' * 100 + b"{}" + b"}" * 100)]
        bodies += [("JB", b'{"known":{"value":' + b"[" * 60 + b"]" * 60 + b"}}")]
        for encodings, body in bodies:
            self.assertIn("is nested over 100 messages deep", self.attempt(encodings, body).message)
        self.assertIn("nested over 128 levels", self.attempt("JB", b"[" * 1_000_000).message)

    def test_an_any_counts_towards_the_depth_when_it_is_opened(self):
        content = b""
        for _ in range(300):
            content = delimited(1, b"x/google.protobuf.Any") + delimited(2, content)
        body = delimited(6, delimited(1, content))
        self.assertEqual(self.convert("BB", body), body)
        self.assertIn("is nested over 100 messages deep", self.attempt("BJ", body).message)

    def test_a_small_body_cannot_take_much_memory(self):
        refusal = self.attempt("BB", delimited(2, delimited(17, b"") * 500_000))
        self.assertRegex(refusal.message, r"^lists\.child\[\d+\] makes the message take over \d+ bytes")

    def test_neither_can_an_any_when_it_is_opened(self):
        content = delimited(1, b"x/kinds.Lists") + delimited(2, delimited(17, b"") * 500_000)
        refusal = self.attempt("BJ", delimited(6, delimited(1, content)))
        self.assertRegex(
            refusal.message, r"^known\.any\.child\[\d+\] makes the message take over \d{8} bytes"
        )

    def test_large_messages_and_many_merges_are_read(self):
        merges = delimited(2, b"\x08\x01") * 100_000  # Each copies all earlier ones in protobuf-c.
        self.assertEqual(len(kinds.Everything.FromString(self.convert("BB", merges)).lists.a_int32), 100_000)
        message = kinds.Everything(
            lists={"a_int64": [1] * 1_000_000}, maps={"by_int32": dict.fromkeys(range(50_000), 1)}
        )
        self.assertEqual(
            kinds.Everything.FromString(self.convert("BB", message.SerializeToString())), message
        )

    def test_a_value_that_json_cannot_hold_is_named(self):
        samples = [
            ({"time": {"seconds": 2**40}}, "known.time is not a valid google.protobuf.Timestamp"),
            (
                {"duration": {"seconds": 1, "nanos": -1}},
                "known.duration is not a valid google.protobuf.Duration",
            ),
            ({"mask": {"paths": ["aB"]}}, "known.mask has a path that is not in snake_case"),
            ({"value": {"number_value": float("inf")}}, "known.value is not finite"),
            ({"anys": [{"type_url": "x/no.Such"}]}, 'known.anys[0] holds the type "x/no.Such"'),
        ]
        for known, words in samples:
            self.assertIn(
                words, self.attempt("BJ", kinds.Everything(known=known).SerializeToString()).message
            )


if __name__ == "__main__":
    unittest.main()
