"""Codex's hooks are commands. This one hands its input to the child that drives Codex."""

import socket
import sys

if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        connection.sendall(sys.stdin.buffer.read())
        connection.shutdown(socket.SHUT_WR)
        if not (reply := connection.makefile("rb").read()):
            sys.exit("iterion gave no answer")
        sys.stdout.buffer.write(reply)
