"""The activity broker keeps each of its rules."""

import socket
import unittest

from programs import BUILD, PATIENCE, URL, Program, ProgramTest

BROKER = BUILD / "examples" / "activity_broker" / "activity-broker"


class ActivityBroker(ProgramTest):
    def begin(self, *options):
        """Unless a test says otherwise, the gap timeout is longer than the test waits."""
        defaults = ["--event_source_port=0", "--subscriber_port", "0", "--gap_timeout_ms=600000"]
        self.broker = Program([BROKER, *defaults, *options], self.environment)
        self.addCleanup(self.broker.dispose)
        self.subscriber_port = int(self.notice("subscribers on 127.0.0.1").split()[-1])
        self.source_port = int(self.notice("events on 127.0.0.1").split()[-1])
        self.source = self.connect(self.source_port)

    def notice(self, words):
        while words not in (line := self.broker.notices.get(timeout=PATIENCE)):
            pass
        return line

    def connect(self, port):
        connection = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.addCleanup(connection.close)
        return connection

    def user(self, name, end="\r\n"):
        connection = self.connect(self.subscriber_port)
        connection.sendall(f"{name}{end}".encode())
        self.notice(f"user {name} connected")
        return connection

    def send(self, script):
        self.source.sendall(lines(script))

    def expect(self, user, wanted):
        wanted = wanted if isinstance(wanted, bytes) else lines(wanted)
        got = bytearray()
        while len(got) < len(wanted) and (more := user.recv(len(wanted) - len(got))):
            got += more
        self.assertTrue(got == wanted, f"got {got[:200]}, not {wanted[:200]}")

    def assert_told(self, script, *expected):
        """Users 1, 2 and 3 get these, and then nothing before a closing broadcast."""
        self.begin()
        users = [self.user(number) for number in (1, 2, 3)]
        last = f" {len(script.split()) + 1}|B"
        self.send(script + last)
        for user, wanted in zip(users, expected):
            self.expect(user, wanted + last)

    def test_a_follow_tells_the_followed(self):
        self.assert_told("1|F|1|2", "", "1|F|1|2", "")

    def test_an_unfollow_tells_nobody_and_ends_the_updates(self):
        self.assert_told("1|F|1|2 2|U|1|2 3|S|2 4|U|8|9", "", "1|F|1|2", "")

    def test_a_broadcast_tells_all(self):
        self.assert_told("1|B", "1|B", "1|B", "1|B")

    def test_a_private_message_tells_its_addressee(self):
        self.assert_told("1|P|1|3", "", "", "1|P|1|3")

    def test_a_status_tells_the_current_followers_once(self):
        self.assert_told("1|S|9 2|F|1|9 3|F|1|9 4|S|9 5|F|2|9 6|S|9", "4|S|9 6|S|9", "6|S|9", "")

    def test_events_take_effect_in_the_order_of_their_numbers(self):
        self.assert_told("4|S|2 3|U|1|2 2|S|2 1|F|1|2", "2|S|2", "1|F|1|2", "")

    def test_lines_keep_their_ends_and_the_last_needs_none(self):
        self.begin()
        user = self.user("ada", end="\n")
        user.shutdown(socket.SHUT_WR)
        self.source.sendall(b"2|B\r\n\r\n1|P|bob|ada\n2|B\n3|B")
        self.source.close()
        self.expect(user, b"1|P|bob|ada\n2|B\r\n3|B\n")

    def test_events_for_the_absent_are_dropped_but_their_follows_count(self):
        self.begin()
        present = self.user(2)
        self.send("1|P|2|1 2|F|1|2 3|B")
        self.expect(present, "2|F|1|2 3|B")
        late = self.user(1)
        self.send("4|S|2")
        self.expect(late, "4|S|2")

    def test_each_source_connection_counts_from_one(self):
        self.begin()
        user = self.user(1)
        for _ in range(2):
            self.connect(self.source_port).sendall(lines("2|B 1|B"))
            self.expect(user, "1|B 2|B")

    def test_a_bad_line_is_logged_and_holds_nothing_up(self):
        self.begin()
        user = self.user(1)
        self.send(f"junk 1|X 2|P|1 3|P||1 0|B 999|junk 4|P|1|{'1' * 100_000} 5|B|1 5|B")
        self.expect(user, "5|B")
        reasons = ["number", "type", "fields", "user id", "number", "type", "1024 bytes", "fields"]
        for number, reason in enumerate(reasons, 1):
            self.assertIn(reason, self.notice(f"skipped line {number} "))

    def test_a_subscriber_without_an_id_is_turned_away(self):
        self.begin()
        for greeting in (b"\r\n", b"x" * 2000):
            connection = self.connect(self.subscriber_port)
            connection.sendall(greeting)
            self.notice("not a user id")

    def test_a_missing_event_is_given_up_after_the_timeout(self):
        self.begin("--gap_timeout_ms=20")
        user = self.user(1)
        self.send("2|B")
        self.expect(user, "2|B")
        self.notice("gave up on events 1 to 1: they did not come in time")

    def test_a_missing_event_holds_only_so_many_behind_it(self):
        self.begin("--max_held=3000")
        user = self.user(1)
        script = " ".join(f"{number}|B" for number in range(2, 3003))
        self.send(script)
        self.expect(user, script)
        self.notice("gave up on events 1 to 1: too many")

    def test_a_stalled_subscriber_holds_nobody_up_and_is_dropped(self):
        self.begin("--max_backlog=1000000")
        self.user("stalled")
        reader = self.user("reader")
        padding = " " * 1000
        for first in range(1, 100_000, 200):
            batch = "".join(f"{n}|B{padding}\n" for n in range(first, first + 200)).encode()
            self.source.sendall(batch)
            self.expect(reader, batch)
            if not self.broker.notices.empty():
                break
        self.notice("disconnected user stalled")

    def test_shuffled_events_match_the_model_on_both_transports(self):
        for url in ("mem://activity", URL):
            result = self.run_program(BUILD / "bench" / "activity", BROKER, "10000", url)
            self.assertIn(b"100 of 100 users correct", self.output_of(result))

    def test_it_names_a_bad_option_a_bad_url_and_a_port_in_use(self):
        self.begin()
        self.assert_exit(self.run_program(BROKER, "--subscriber_port=70000"), 2, "0 to 65535")
        self.assert_exit(self.run_program(BROKER, "--url=ftp://127.0.0.1"), 1, "amqp")
        taken = self.run_program(BROKER, f"--subscriber_port={self.subscriber_port}")
        self.assert_exit(taken, 1, "in use")


def lines(script):
    return "".join(f"{line}\r\n" for line in script.split()).encode()


if __name__ == "__main__":
    unittest.main()
