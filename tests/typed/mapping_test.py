"""A seeded property test: Warren reads and writes both encodings as python3-protobuf does."""

import json
import math
import os
import random
import struct
import unittest

from google.protobuf import json_format, symbol_database
from google.protobuf.descriptor import FieldDescriptor as Field
from protos import ConvertingTest, kinds

SEEDS = range(5000 if "WARREN_TEST_LONG" in os.environ else 250)
RANGES = {
    Field.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: (0, 2**32 - 1),
    Field.CPPTYPE_UINT64: (0, 2**64 - 1),
}
REALS = [0.0, -0.0, 1.0, 0.1, -19.99, 1e-45, 5e-324, 1e21, 2.0**53, math.inf, -math.inf, math.nan]
CHARACTERS = 'az Z09"\\/\n\t\x01\x7f<é€\u2028\ufffd😀'
HELD_BY_ANY = """kinds.Scalars kinds.Maps kinds.Known google.protobuf.Duration google.protobuf.Value
    google.protobuf.Int64Value google.protobuf.Struct google.protobuf.Empty google.protobuf.Any""".split()


class Generator(random.Random):
    """Makes messages, and notes the fields that it has set."""

    seen = set()

    def integer(self, low, high):
        near = self.getrandbits(self.randrange(1, 65)) * self.choice((1, -1))
        return min(max(self.choice((0, 1, -1, low, high, near, near, near)), low), high)

    def real(self, form):
        bits = struct.unpack(form, self.randbytes(struct.calcsize(form)))[0]
        number = self.choice((self.choice(REALS), math.nan if math.isnan(bits) else bits))
        return struct.unpack(form, struct.pack(form, number))[0]

    def text(self):
        return "".join(self.choices(CHARACTERS, k=self.randrange(5)))

    def scalar(self, field):
        if field.cpp_type in RANGES:
            return self.integer(*RANGES[field.cpp_type])
        if field.enum_type:
            numbers = [each.number for each in field.enum_type.values]
            return self.choice(numbers if field.enum_type.name == "NullValue" else [*numbers, 77])
        if field.type in (Field.TYPE_FLOAT, Field.TYPE_DOUBLE):
            return self.real("f" if field.type == Field.TYPE_FLOAT else "d")
        if field.type == Field.TYPE_BOOL:
            return self.random() < 0.5
        return self.text() if field.type == Field.TYPE_STRING else self.randbytes(self.randrange(7))

    def nanos(self):
        return self.randrange(10**9) // (unit := 1000 ** self.randrange(4)) * unit

    def fill_Timestamp(self, message, depth):
        message.seconds, message.nanos = self.integer(-62135596800, 253402300799), self.nanos()

    def fill_Duration(self, message, depth):
        sign = self.choice((1, -1))
        message.seconds, message.nanos = sign * self.integer(0, 315576000000), sign * self.nanos()

    def fill_FieldMask(self, message, depth):
        message.paths.extend(self.choices(["a", "order_id", "a_b.c_d_e", "x1.y"], k=self.randrange(4)))

    def fill_Any(self, message, depth):
        if self.random() < 0.9:
            content = symbol_database.Default().GetSymbol(self.choice(HELD_BY_ANY))()
            self.fill(content, depth + 1)
            message.Pack(content, deterministic=True)

    def fill_Value(self, message, depth):
        fields = message.DESCRIPTOR.fields
        self.fill_field(message, self.choice(fields if depth < 6 else fields[:4]), depth)
        if not math.isfinite(message.number_value):  # JSON has no form for it.
            message.number_value = 7

    def fill_field(self, message, field, depth):
        self.seen.add(field.full_name)
        value = getattr(message, field.name)
        count = self.randrange(1, 4)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key_field, value_field = field.message_type.fields
            for key in (self.scalar(key_field) for _ in range(count)):
                if value_field.message_type:
                    self.fill(value[key], depth + 1)
                else:
                    value[key] = self.scalar(value_field)
        elif field.label == Field.LABEL_REPEATED:
            for _ in range(count):
                self.fill(value.add(), depth + 1) if field.message_type else value.append(self.scalar(field))
        elif field.message_type:
            value.SetInParent()
            self.fill(value, depth + 1)
        else:
            setattr(message, field.name, self.scalar(field))

    def fill(self, message, depth=0):
        if special := getattr(self, f"fill_{message.DESCRIPTOR.name}", None):
            message.Clear()
            return special(message, depth)
        fields = [each for each in message.DESCRIPTOR.fields if each.name != "limited"]
        for field in self.sample(fields, len(fields)):
            if self.random() < (0.6 if depth < 2 else 1 / depth**1.3):
                self.fill_field(message, field, depth)


def message_of(seed):
    message = kinds.Everything()
    Generator(seed).fill(message)
    return message


def canonical(message):
    """Unlike ==, it holds NaN equal to itself, tells -0.0 from 0, and looks into an Any."""
    name = message.DESCRIPTOR.full_name
    if name == "google.protobuf.Any" and message.type_url:
        content = symbol_database.Default().GetSymbol(message.TypeName())
        return message.type_url, canonical(content.FromString(message.value))

    def of(value):
        return canonical(value) if hasattr(value, "DESCRIPTOR") else repr(value)

    def of_field(field, value):
        if field.message_type and field.message_type.GetOptions().map_entry:
            return {key: of(value[key]) for key in value}
        return list(map(of, value)) if field.label == Field.LABEL_REPEATED else of(value)

    return {field.name: of_field(field, value) for field, value in message.ListFields()}


class Mapping(ConvertingTest):
    maxDiff = None

    def assert_is(self, binary, message):
        self.assertEqual(canonical(kinds.Everything.FromString(binary)), canonical(message))

    def test_warren_writes_the_json_that_python_writes(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                message = message_of(seed)
                text = self.convert("BJ", message.SerializeToString())
                self.assertEqual(json.loads(text), json.loads(json_format.MessageToJson(message)))
                self.assertEqual(canonical(json_format.Parse(text, kinds.Everything())), canonical(message))

    def test_warren_reads_the_json_that_python_writes(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                message = message_of(seed)
                text = json_format.MessageToJson(
                    message,
                    including_default_value_fields=seed % 2,
                    preserving_proto_field_name=seed % 3 == 0,
                    use_integers_for_enums=seed % 5 == 0,
                )
                self.assert_is(self.convert("JB", text.encode()), message)

    def test_binary_passes_through_unchanged(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                message = message_of(seed)
                self.assert_is(self.convert("BB", message.SerializeToString()), message)

    def test_joined_messages_are_merged_as_python_merges_them(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                parts = [message_of(seed), message_of(-1 - seed)]
                for each in parts:  # A merged Any can hold one type's bytes under another's name.
                    each.ClearField("next")
                    each.known.ClearField("any")
                joined = b"".join(each.SerializeToString() for each in parts)
                self.assert_is(self.convert("BB", joined), kinds.Everything.FromString(joined))

    def test_the_seeds_set_every_field(self):
        for seed in SEEDS:
            message_of(seed)
        types = [each for name, each in kinds.DESCRIPTOR.message_types_by_name.items() if name != "Limited"]
        fields = {field.full_name for each in types for field in each.fields}
        self.assertEqual(fields - Generator.seen, {"kinds.Everything.limited"})


if __name__ == "__main__":
    unittest.main()
