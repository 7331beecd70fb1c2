"""Commands that call on a test's own servers."""

import shlex

_CLIENT = """
import socket
address = {address!r}
client = socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
if client.connect_ex(address):
    print("unreachable")
else:
    client.sendall(bytes({size}))
    client.shutdown(socket.SHUT_WR)
    print(client.recv(1000).decode())
"""


def call_on(address, size=0):
    """Prints the answer from a socket file or a (host, port), or `unreachable`."""
    return f"python3 -Sc {shlex.quote(_CLIENT.format(address=address, size=size))}"
