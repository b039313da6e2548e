"""The command on a real pseudo-terminal, read through a terminal emulator."""

import fcntl
import os
import pty
import select
import struct
import termios

import pyte
import pytest
from harness import ITERION, until

COLUMNS, ROWS = 120, 200


class Terminal:
    def __init__(self, iterion, arguments):
        self.fd, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self._stream, self.raw = pyte.ByteStream(self.screen), b""
        self.process = iterion.spawn(
            [ITERION, *arguments],
            env={"TERM": "xterm"},
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    @property
    def text(self):
        while select.select([self.fd], [], [], 0)[0]:
            try:
                data = os.read(self.fd, 65536)
            except OSError:  # the command has ended
                break
            self.raw += data
            self._stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def shows(self, wanted):
        self._until(lambda: wanted in self.text)

    def asks(self, label):
        self._until(lambda: self.text.rpartition("\n")[2] == f"{label}:")

    def answer(self, label, text):
        self.asks(label)
        before = self.text.count(f"{label}:"), self.screen.cursor.y
        self.type(f"{text}\r")
        self._until(lambda: (self.text.count(f"{label}:"), self.screen.cursor.y) != before)

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def exit_code(self):
        self._until(lambda: (self.text, self.process.poll() is not None)[1])
        assert "Traceback" not in self.text
        return self.process.returncode

    def close(self):
        if self.fd:
            os.close(self.fd)
            self.fd = 0

    def _until(self, condition):
        try:
            until(condition, interval=0.1)
        except AssertionError as error:
            raise AssertionError(f"the screen shows:\n{self.text}") from error


@pytest.fixture
def terminal(iterion):
    opened = []

    def open_with(*arguments):
        opened.append(Terminal(iterion, arguments))
        return opened[-1]

    yield open_with
    for one in opened:
        one.close()


@pytest.fixture
def run_id(request):
    return request.node.name[5:60]
