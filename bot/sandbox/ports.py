"""`sandbox.ports`: services on the host's loopback, reached from a sandbox that has no network.

Inside, a relay listens on each port and passes connections to a socket file. Outside, `bridge` passes them on.
"""

import select
import shlex
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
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


@contextmanager
def bridge(folder: Path, ports: Iterable[int]) -> Iterator[None]:
    """Listen on a socket file for each port, and forward its connections to that port on the host."""
    folder.mkdir()
    closed = threading.Event()
    with ExitStack() as stack:
        servers = {stack.enter_context(socket.socket(socket.AF_UNIX)): port for port in set(ports)}
        for server, port in servers.items():
            server.bind(str(folder / str(port)))
            server.listen(128)
        thread = threading.Thread(target=_serve, args=(servers, closed), name="ports", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(closed.set)
        yield


def _serve(servers: Mapping[socket.socket, int], closed: threading.Event) -> None:
    slots = threading.BoundedSemaphore(MOST_CONNECTIONS)
    while not closed.is_set():
        for server in select.select(list(servers), [], [], 0.1)[0]:
            with suppress(OSError):
                client, _ = server.accept()
                if slots.acquire(blocking=False):
                    threading.Thread(target=_forward, args=(client, servers[server], slots), daemon=True).start()
                else:
                    client.close()


def _forward(client: socket.socket, port: int, slots: threading.Semaphore) -> None:
    with client, suppress(OSError), socket.create_connection(("localhost", port), timeout=10) as service:
        service.settimeout(None)
        service.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=_pump, args=(service, client), daemon=True)
        replies.start()
        _pump(client, service)
        replies.join()
    slots.release()


def _pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
