"""protoc --warren_out writes C that compiles without warnings, or says where and why it cannot."""

import itertools
import json
import shlex
import sys
import unittest

from programs import BUILD, ROOT
from protos import HERE, INCLUDE

sys.path.insert(0, str(ROOT / "tests/docs"))
from building import BuildingTest

PROTO3 = 'syntax = "proto3";\n'
LIMITS = 'import "warren/limits.proto";\n'
STRICT = ["-Wpedantic", "-Wconversion", "-Wshadow", "-Wunused-parameter", "-Wmissing-field-initializers"]
LIBRARIES = ["-lwarren-protobuf", "-lwarren", "-lprotobuf-c", "-ljansson"]

PROTO2_DEFAULTS = """syntax = "proto2"; message Old { required int32 n = 1;
    optional string s = 2 [default = "x"]; optional bytes b = 3 [default = "y"];
    optional double d = 4 [default = 1.5]; extensions 9 to 20; }"""

AWKWARD_DEFAULTS = """syntax = "proto2"; message M { optional string s = 1 [default = "??/ inf, nan"];
    optional double up = 2 [default = inf]; optional float down = 3 [default = -inf];
    optional double nan = 4 [default = nan]; optional int64 inf = 5 [default = -9223372036854775808];
    optional bytes b = 6 [default = "??!"]; }"""

PRICE = 'import "money.proto"; message Price { Money money = 1; }'
MONEY = "message Money { int64 units = 1; }"
NEWER_MONEY = "message Money { int64 units = 1; string currency = 2; }"
PRINT_PRICE = """#include "{0}.warren.h"
#include <stdio.h>
void print_{0}(void);
void print_{0}(void) {{
    warren_message *message = {0}__to_json(&({1}){{.price = &(Price){{.money = &(Money){{{2}}}}}}});
    puts(warren_message_data(message));
    warren_message_release(message);
}}
"""
REPRINT_BOX = """#include "b.warren.h"
#include <stdio.h>
int main(void) {
    warren_message *given = warren_message_from_text(BOX);
    warren_message *printed = box__to_json(box__from_message(given, NULL));
    puts(warren_message_data(printed));
    warren_message_release(printed);
    warren_message_release(given);
}
"""

# A field of a message M, and why it is refused.
WRONG_LIMITS = [
    ("string s = 1 [(warren.limits).min = 1]", "min does not apply to the type string"),
    ("int32 s = 1 [(warren.limits).max_length = 1]", "max_length does not apply to the type int32"),
    ("M s = 1 [(warren.limits).defined_only = true]", "defined_only does not apply to the type message"),
    ("map<string, bool> s = 1 [(warren.limits).max = 1]", "max does not apply to the type bool"),
    ("string s = 1 [(warren.limits).max_count = 1]", "only to a repeated field or a map"),
    ("int32 s = 1 [(warren.limits) = {min: 2, max: 1}]", "min is above max"),
    ("int32 s = 1 [(warren.limits).min = 0.5]", "must be whole"),
    ("int64 s = 1 [(warren.limits).max = 9007199254740993]", "below 2^53"),
    ("uint32 s = 1 [(warren.limits).max = -1]", "outside the range of the type uint32"),
    ("float s = 1 [(warren.limits).max = 1e39]", "must be a finite float"),
    ("oneof o { int32 s = 1 [(warren.limits).required = true]; }", "the oneof can"),
]

WRONG_TYPES = [
    "store__v1__stock__reserve(0, &(Store__V1__Line){0}, 0, 0);",
    "const Store__V1__Line *line = store__v1__stock__reserve(0, 0, 0, 0); (void)line;",
    "store__v1__stock__reserve__reply(reserve, &(Store__V1__Order){0});",
    "store__v1__stock__delete__reply(reserve, 0);",
    "store__v1__stock__serve(0, 0, &(Store__V1__Stock_Handlers){.reserve = {on_list}}, 0, 0);",
    "store__v1__stock__reserve__async(0, 0, 0, on_line, 0, 0);",
    "store__v1__stock__delete__wait(store__v1__stock__reserve__future(0, 0, 0, 0), 0, 0);",
    "(void)(Store__V1__Line){.sku = 5};",
    "store__v1__order__publish(0, 0, &(Store__V1__Line){0}, 0, 0);",
    "store__v1__order__subscribe(0, 0, on_delivery, 0, 0);",
]
AROUND_WRONG_TYPES = """#include "store.warren.h"
Store__V1__Stock__List_Handler on_list;
Store__V1__Line_Handler on_delivery;
void on_line(const Store__V1__Line *line, const warren_error *error, void *state);
void run(Store__V1__Stock__Reserve_Call reserve) {{
{}
}}
"""


class Generator(BuildingTest):
    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def protoc(self, *arguments, **variables):
        (self.folder / "out").mkdir(exist_ok=True)
        return self.run_program("protoc", "--warren_out=out", "-I.", f"-I{INCLUDE}", *arguments, **variables)

    def generate(self, *arguments):
        result = self.protoc(*arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def assert_refused(self, text, *words):
        self.write("shop.proto", text)
        result = self.protoc("shop.proto")
        self.assert_exit(result, 1, *words)
        self.assertNotIn("Traceback", result.stderr)
        self.assertEqual(list((self.folder / "out").iterdir()), [])

    def run_main(self, includes, body):
        """Builds all that was generated, with a main function. Returns what that prints."""
        lines = [f'#include "{name}.warren.h"' for name in includes]
        self.write("main.c", "\n".join([*lines, "#include <stdio.h>", f"int main(void) {{{body}}}\n"]))
        generated = sorted((self.folder / "out").rglob("*.c"))
        self.compile(*STRICT, "-Iout", "main.c", *generated, "-o", "main", *LIBRARIES)
        return self.output_of(self.run_program("./main")).decode()

    def json_of(self, includes, expression):
        body = f"warren_message *m = {expression}; puts(warren_message_data(m)); warren_message_release(m);"
        return self.run_main(includes, body).strip()

    def test_one_pair_of_files_holds_all_that_a_file_imports(self):
        self.write("lib/old.proto", PROTO2_DEFAULTS)
        imports = 'import "google/protobuf/any.proto"; import "lib/old.proto";'
        fields = "optional int64 cents = 1; string unit = 2; google.protobuf.Any any = 3; Old old = 4;"
        self.write("lib/money.proto", PROTO3 + f"package lib; {imports} message Money {{ {fields} }}")
        self.write("lib/all.proto", PROTO3 + 'import public "lib/money.proto";')
        for name in ("a", "b"):
            self.write(
                f"shop/{name}-v1.proto",
                PROTO3 + f'import "lib/all.proto"; message {name} {{ lib.Money m = 1; }}',
            )
        self.generate("shop/a-v1.proto")
        self.assertEqual(
            sorted(path.name for path in self.folder.glob("out/**/*.*")), ["a-v1.warren.c", "a-v1.warren.h"]
        )
        value = "a__to_json(&(A){.m = &(Lib__Money){.has_cents = true}})"
        self.assertEqual(self.json_of(["shop/a-v1"], value), '{"m":{"cents":"0"}}')

        # The import is now in three pairs, once under another path.
        self.generate("shop/b-v1.proto")
        self.output_of(self.run_program("warren-protoc", "lib/money.proto", "out", "-I."))
        self.assertEqual(self.json_of(["shop/a-v1", "money", "shop/b-v1"], value), '{"m":{"cents":"0"}}')

    def generate_with_money(self, name, money, value):
        """NAME.proto has a Price, which holds its own copy of Money. print_NAME prints one."""
        self.write(f"{name}/money.proto", PROTO3 + money)
        self.write(f"{name}/price.proto", PROTO3 + PRICE)
        holder = f'import "price.proto"; message {name.upper()} {{ Price price = 1; }}'
        self.write(f"{name}/{name}.proto", PROTO3 + holder)
        self.output_of(self.run_program("warren-protoc", f"{name}/{name}.proto"))
        self.write(f"{name}.c", PRINT_PRICE.format(name, name.upper(), value))

    def test_files_with_different_versions_of_an_import_each_keep_their_own(self):
        self.generate_with_money("a", MONEY, ".units = 1")
        self.generate_with_money("b", NEWER_MONEY, '.currency = "NOK"')
        self.write("main.c", "void print_a(void), print_b(void); int main(void) { print_a(); print_b(); }")
        self.compile("-fPIC", "-c", "main.c", "a.c", "b.c", "a.warren.c", "b.warren.c")
        self.compile("-shared", "a.o", "a.warren.o", "-o", "liba.so")
        self.compile("-shared", "b.o", "b.warren.o", "-o", "libb.so")
        for objects in (
            ["a.o", "a.warren.o", "b.o", "b.warren.o"],
            ["b.o", "b.warren.o", "a.o", "a.warren.o"],
            ["./liba.so", "./libb.so"],
        ):
            self.compile("main.o", *objects, "-o", "main", *LIBRARIES)
            self.assertEqual(
                self.output_of(self.run_program("./main")),
                b'{"price":{"money":{"units":"1"}}}\n{"price":{"money":{"currency":"NOK"}}}\n',
            )

    def test_one_c_file_cannot_include_two_versions_of_an_import(self):
        self.write("main.c", '#include "a.warren.h"\n#include "b.warren.h"\n')
        self.generate_with_money("a", MONEY, "")
        self.generate_with_money("b", f'option go_package = "b";\n// In cents.\n{MONEY}', "")
        self.compile("-fsyntax-only", "main.c")
        self.generate_with_money("b", NEWER_MONEY, "")
        result = self.run_program("cc", "-fsyntax-only", "main.c")
        self.assert_exit(result, 1, "another version of money.proto", "generate both again")

    def test_an_any_is_read_as_the_version_with_the_most_fields(self):
        any_ = 'import "google/protobuf/any.proto"; message Box { google.protobuf.Any any = 1; }'
        self.generate_with_money("a", MONEY, "")
        self.generate_with_money("b", any_ + NEWER_MONEY, "")
        box = '{"any":{"@type":"x/Money","currency":"NOK"}}'
        self.write("main.c", REPRINT_BOX.replace("BOX", json.dumps(box)))
        self.compile("-c", "main.c", "a.warren.c", "b.warren.c")
        for objects in itertools.permutations(["a.warren.o", "b.warren.o"]):
            self.compile("main.o", *objects, "-o", "main", *LIBRARIES)
            self.assertEqual(self.output_of(self.run_program("./main")).decode(), box + "\n")

    def test_proto2_defaults_keep_their_values(self):
        self.write("shop.proto", AWKWARD_DEFAULTS)
        self.generate("shop.proto")
        body = """warren_message *empty = warren_message_from_text(""); const M init = M__INIT;
            const M *both[] = {&init, m__from_message(empty, NULL)};
            for (int i = 0; i < 2; i++) { const M *m = both[i];
                printf("%s|%g %g %g|%d|%.3s\\n", m->s, m->up, m->down, m->nan,
                       m->inf == INT64_MIN, m->b.data); }
            warren_message_release(empty);"""
        self.assertEqual(self.run_main(["shop"], body), "??/ inf, nan|inf -inf nan|1|??!\n" * 2)

    def test_the_headers_compile_as_cxx_and_the_code_without_warnings(self):
        self.generate(f"-I{HERE}", "kinds.proto", "store.proto")
        self.write("main.cc", '#include "kinds.warren.h"\n#include "store.warren.h"\n#include <cerrno>\n')
        command = ["c++", "-std=gnu++11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
        self.output_of(self.run_program(*command, "-Iout", "main.cc"))
        self.compile(*STRICT, "-fsyntax-only", "out/kinds.warren.c", "out/store.warren.c")

    def test_a_wrong_type_is_a_compile_error_without_any_flag(self):
        self.generate(f"-I{HERE}", "store.proto")
        right = "store__v1__stock__reserve__reply(reserve, &(Store__V1__Receipt){0});"
        self.write("main.c", AROUND_WRONG_TYPES.format("\n".join([right, *WRONG_TYPES])))
        errors = self.run_program("cc", "-fsyntax-only", "-Iout", "main.c").stderr.splitlines()
        lines = {
            int(each.split(":")[1]) for each in errors if each.startswith("main.c:") and " error: " in each
        }
        self.assertEqual(lines, set(range(7, 7 + len(WRONG_TYPES))))

    def test_comments_and_names_stay_text(self):
        comment = b'*/ #error "out" /* ??/\r\n// "%s%n" \\\r\n// caf\xc3\xa9 caf\xe9 \xe2\x80\xae $x$ {0} \\'
        text = (
            b"\xef\xbb\xbf"
            + PROTO3.encode()
            + b"".join(
                b"// " + comment + b"\r\n" + line + b"\r\n"
                for line in (
                    b"service S {",
                    b"rpc Serve(M) returns (M);",
                    b"rpc Register(M) returns (M); }",
                    b"message M {",
                    b'E e = 1 [json_name = "\\"??/\\\\"]; }',
                    b"enum E {",
                    b"Z = 0; A = 1; }",
                )
            )
        )
        self.write("shop.proto", text)
        self.output_of(self.protoc("shop.proto"))  # protoc itself complains of what is not UTF-8.
        self.assertEqual(self.json_of(["shop"], "m__to_json(&(M){.e = E__A})"), r'{"\"??/\\":"A"}')
        printed = self.run_main(
            ["shop"],
            "(void)s__serve_; (void)(S_Handlers){.register_ = {0}}; puts(s__register__warren_method.description);",
        )
        self.assertEqual(printed, '*/ #error "out" /* ??/\n"%s%n" \\\ncafé caf\ufffd  $x$ {0} \\\n')

    def test_proto2_imports_options_and_a_shorter_c_package(self):
        self.write("old.proto", PROTO2_DEFAULTS)
        self.write(
            "notes.proto",
            PROTO3
            + 'import "google/protobuf/descriptor.proto"; extend google.protobuf.FieldOptions { string note = 50000; }',
        )
        imports = 'import "old.proto"; import "notes.proto"; import "protobuf-c/protobuf-c.proto";'
        options = 'option (pb_c_file).c_package = "co"; option optimize_for = CODE_SIZE;'
        self.write(
            "shop.proto",
            PROTO3
            + f'package com.example.v1; {imports} {options} message M {{ Old old = 1 [(note) = "a"]; }}',
        )
        self.generate("shop.proto")
        self.assertNotIn("FieldOptions", (self.folder / "out/shop.warren.h").read_text())
        self.assertEqual(
            self.json_of(["shop"], "co__m__to_json(&(Co__M){.old = &(Old)OLD__INIT})"), '{"old":{"n":0}}'
        )

    def test_a_json_name_wins_over_another_fields_own_name(self):
        self.write(
            "shop.proto",
            PROTO3
            + 'message M { string title = 1 [json_name = "name"]; string name = 2 [json_name = "fullName"]; } enum E { init = 0; }',
        )
        self.generate("shop.proto")
        body = """warren_message *m = m__to_json(&(M){.title = "a"}); const M *read = m__from_message(m, NULL);
            printf("%s/%s", read->title, read->name); warren_message_release(m);"""
        self.assertEqual(self.run_main(["shop"], body), "a/")

    def test_warren_protoc_prefers_the_given_import_path(self):
        self.write("proto/common.proto", PROTO3 + "message Outer {}")
        self.write("proto/sub/common.proto", PROTO3 + 'import "common.proto"; message Inner { Outer o = 1; }')
        for file in ("proto/sub/common.proto", self.folder / "proto/sub/common.proto"):
            self.output_of(self.run_program("warren-protoc", file, "-Iproto"))
            self.assertIn("struct  Inner", (self.folder / "common.warren.h").read_text())
        self.assert_exit(self.run_program("warren-protoc", "a.proto", "b.proto"), 2, "one .proto file")

    def test_files_with_little_in_them(self):
        self.write("none.proto", PROTO3)
        self.write("idle.proto", PROTO3 + "service Idle {} enum E { Z = 0; }")
        empty = "google.protobuf.Empty"
        self.write(
            "ping.proto",
            PROTO3
            + f'import "google/protobuf/empty.proto"; service P {{ rpc Ping({empty}) returns ({empty}); }}',
        )
        self.generate("none.proto", "idle.proto", "ping.proto")
        self.assertEqual(
            self.run_main(["none", "idle", "ping"], "puts(p__ping__warren_method.name);"), "Ping\n"
        )

    def test_client_streaming_is_refused_by_file_and_method_or_left_out(self):
        for output in ("M", "stream M"):
            text = f"{PROTO3}package shop; message M {{}}\nservice S {{\nrpc Get(M) returns (M);\nrpc Upload(stream M) returns ({output}); }}"
            self.assert_refused(text, "shop.proto:5: shop.S.Upload: client streaming is not supported")
        self.generate("--warren_opt=skip_client_streaming", "shop.proto")
        header = (self.folder / "out/shop.warren.h").read_text()
        self.assertEqual(("shop__s__get" in header, "shop__s__upload" in header), (True, False))

    def test_a_limit_that_cannot_apply_is_refused_by_file_and_field(self):
        for field, words in WRONG_LIMITS:
            with self.subTest(field):
                self.assert_refused(
                    f"{PROTO3}{LIMITS}message M {{\n{field}{';' * (field[-1] == ']')} }}",
                    "shop.proto:4: M.s: ",
                    words,
                )

    def test_what_else_cannot_be_generated_is_refused(self):
        self.assert_refused(
            PROTO3 + "message OrderLine {}\nmessage Order_Line {}",
            "shop.proto:3: Order_Line: OrderLine has the name",
        )
        self.assert_refused(
            'syntax = "proto2"; message M { optional group G = 1 {} }', "M.g: groups are not supported"
        )
        for text in (
            "message M { enum Kind { NOT_SET = 0; } oneof kind { int32 a = 1; } }",
            "message M { oneof a { int32 b_c = 1; } oneof a_b { int32 c = 2; } }",
            "message M {} service S { rpc Get(M) returns (M); rpc Get_Reply(M) returns (M); }",
        ):
            self.assert_refused(PROTO3 + text, "shop.proto:2: ", "in C too")
        self.write("shop.proto", PROTO3 + "message M {}")
        self.assert_exit(self.protoc("--warren_opt=fast", "shop.proto"), 1, "there is no option fast")
        plugin = BUILD / "extras/protobuf/protoc-gen-warren"
        command = f"PATH=/nowhere $(command -v protoc) --plugin={shlex.quote(str(plugin))} --warren_out=out shop.proto"
        self.assert_exit(self.run_program("sh", "-c", command), 1, "cannot run protoc-gen-c")

    def test_the_rules_of_other_validators_get_a_warning(self):
        self.write(
            "validate/validate.proto",
            PROTO3
            + 'import "google/protobuf/descriptor.proto"; extend google.protobuf.FieldOptions { bool rule = 1071; }',
        )
        self.write(
            "shop.proto",
            PROTO3 + 'import "validate/validate.proto"; message M { int32 n = 1 [(rule) = true]; }',
        )
        self.assert_exit(
            self.protoc("shop.proto"), 0, "Warren does not check the rules of validate/validate.proto"
        )


if __name__ == "__main__":
    unittest.main()
