"""Warren calls a service that is written with pika."""

import json
import time
import unittest

from programs import PATIENCE, ProgramTest


class WarrenCalls(ProgramTest):
    def call(self, *arguments):
        """Returns the request as pika gets it. The caller goes on waiting."""
        self.pika = self.peer()
        self.pika.offer("calc")
        self.caller = self.start("call", "calc", "add", *arguments)
        return self.pika.receive()

    def outcome(self):
        output = self.caller.stdout.read()
        notices = list(iter(lambda: self.caller.notices.get(timeout=PATIENCE), None))
        return self.caller.wait(PATIENCE), output, notices

    def test_a_request_is_as_the_wire_format_says(self):
        before = time.time()
        request, body = self.call('{"a": 2}', "--timeout", "2m", "-Htenant=a=b", "-H", "actor=ada")
        self.assertEqual((request.type, request.content_type), ("add", "application/json"))
        self.assertEqual(body, b'{"a": 2}')
        self.assertEqual((request.headers["tenant"], request.headers["actor"]), ("a=b", "ada"))
        self.assertTrue(before + 119 < request.headers["reply-by"] / 1000 < time.time() + 121)
        self.pika.reply(request, b"5")
        self.assertEqual(self.outcome(), (0, b"5\n", []))

    def test_the_headers_of_a_result_arrive(self):
        request, _ = self.call("--envelope")
        headers = {"took": 12, "tags": ["a", True], "where": {"rack": "é"}}
        self.pika.reply(request, b"5", headers=headers, message_id="m1")
        envelope = json.loads(self.outcome()[1])
        self.assertEqual((envelope["headers"], envelope["id"], envelope["body"]), (headers, "m1", 5))

    def test_a_failure_arrives_with_its_code_name_message_and_details(self):
        request, _ = self.call()
        self.pika.fail(request, code=404, name="no_sum", message="gone", details={"a": [19.99]})
        notices = ["warren: 404 no_sum: gone", 'details: {"a":[19.99]}']
        self.assertEqual(self.outcome(), (1, b"", notices))

    def test_long_details_arrive_whole_and_a_message_stays_one_line(self):
        request, _ = self.call()
        self.pika.fail(request, code=408, name="slow", message="a\n\x1b[2J", details="d" * 5000)
        status, _, (line, details) = self.outcome()
        self.assertEqual((status, details), (1, 'details: "%s"' % ("d" * 5000)))
        self.assertNotIn("\x1b", line)

    def test_a_failure_that_is_not_json_is_still_a_failure(self):
        request, _ = self.call()
        self.pika.reply(request, b"\xffTraceback", type="error")
        status, _, notices = self.outcome()
        self.assertEqual(status, 1)
        self.assertIn("500", notices[0])

    def test_stray_and_duplicate_replies_are_dropped(self):
        request, _ = self.call()
        for identifier in (None, "", "stray", b"\xff" * 255):
            self.pika.reply(request, b"stray", correlation_id=identifier)
        self.pika.reply(request, b"first")
        self.pika.reply(request, b"second")
        self.assertEqual(self.outcome()[:2], (0, b"first\n"))


if __name__ == "__main__":
    unittest.main()
