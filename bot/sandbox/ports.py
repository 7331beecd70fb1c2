"""`sandbox.ports`: services on the host's loopback, reached from a sandbox that has no network.

Inside, a relay listens on each port and passes connections to a socket file. Outside, `PortBridge` passes them on.
"""

import select
import shlex
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bot.sandbox.protocol import SANDBOX_FOLDER

INSIDE = SANDBOX_FOLDER / "ports"
NO_RELAY = "`sandbox.ports` needs perl, python3 or node in the sandbox. Add one of them, or remove the setting."
MOST_CONNECTIONS = 200

# An image may hold any one of these languages. Each relay prints a line when it listens.
RELAYS = {
    "perl": """
use IO::Socket; use IO::Select; $SIG{CHLD} = $SIG{PIPE} = "IGNORE"; my $folder = shift;
my $servers = IO::Select->new(map {
  IO::Socket::INET->new(LocalAddr => "127.0.0.1:$_", Listen => 128, ReuseAddr => 1) or die } @ARGV);
print "ready\\n"; close STDOUT;
while (1) { for my $server ($servers->can_read) {
  my $client = $server->accept or next; next if fork;
  my $service = IO::Socket::UNIX->new(Peer => "$folder/" . $server->sockport) or exit;
  my ($from, $to) = fork ? ($client, $service) : ($service, $client);
  while (sysread $from, my $data, 65536) { print $to $data or last }
  shutdown $to, 1; exit } }
""",
    "python3": """
import contextlib, socket, sys, threading
def pump(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
def serve(server, port):
    while True:
        client, service = server.accept()[0], socket.socket(socket.AF_UNIX)
        service.connect(sys.argv[1] + "/" + port)
        for pair in (client, service), (service, client):
            threading.Thread(target=pump, args=pair).start()
for port in sys.argv[2:]:
    threading.Thread(target=serve, args=(socket.create_server(("127.0.0.1", int(port))), port)).start()
print("ready", flush=True)
""",
    "node": """
const net = require("net"), [folder, ...ports] = process.argv.slice(1);
Promise.all(ports.map(port => new Promise(listening => net.createServer({allowHalfOpen: true}, client => {
  const service = net.connect({path: folder + "/" + port, allowHalfOpen: true});
  client.on("error", () => service.destroy()).pipe(service).on("error", () => client.destroy()).pipe(client);
}).listen(port, "127.0.0.1", listening)))).then(() => console.log("ready"));
""",
}
_FLAGS = {"perl": "-e", "python3": "-Ic", "node": "-e"}


def relay_script(ports: Iterable[int]) -> str:
    arguments = shlex.join([str(INSIDE), *map(str, dict.fromkeys(ports))])
    attempts = [
        f"{{ {program} {_FLAGS[program]} {shlex.quote(source)} {arguments} 2>/dev/null & }} | read -r _"
        for program, source in RELAYS.items()
    ]
    return " || ".join([*attempts, f"{{ echo {shlex.quote(NO_RELAY)}; exit 126; }}"])


class PortBridge:
    """Listens on a socket file for each port, and forwards its connections to that port on the host."""

    def __init__(self, folder: Path, ports: Iterable[int]) -> None:
        folder.mkdir()
        self.folder = folder
        self._servers = {self._listen(folder / str(port)): port for port in set(ports)}
        self._slots = threading.BoundedSemaphore(MOST_CONNECTIONS)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="ports", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        for server in self._servers:
            server.close()

    @staticmethod
    def _listen(path: Path) -> socket.socket:
        server = socket.socket(socket.AF_UNIX)
        server.bind(str(path))
        server.listen(128)
        return server

    def _serve(self) -> None:
        while not self._closed.is_set():
            for server in select.select(list(self._servers), [], [], 0.1)[0]:
                with suppress(OSError):
                    client, _ = server.accept()
                    if self._slots.acquire(blocking=False):
                        port = self._servers[server]
                        threading.Thread(target=self._forward, args=(client, port), daemon=True).start()
                    else:
                        client.close()

    def _forward(self, client: socket.socket, port: int) -> None:
        with client, suppress(OSError), socket.create_connection(("localhost", port), timeout=10) as service:
            service.settimeout(None)
            service.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=_pump, args=(service, client), daemon=True)
            replies.start()
            _pump(client, service)
            replies.join()
        self._slots.release()


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
