"""What the stand-ins' HTTP handlers share."""

from contextlib import suppress


def send(handler, status, headers, content):
    with suppress(ConnectionError):  # The client stopped waiting, or was killed.
        handler.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(content)
