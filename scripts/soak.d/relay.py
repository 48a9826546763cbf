"""Stands before a simulator, for the faults that lie below HTTP."""

import contextlib
import enum
import multiprocessing
import random
import select
import socket
import ssl
import struct
import subprocess
import threading
from pathlib import Path

AUTHORITY = """\
[ca]
default_ca = soak
[soak]
database = index
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
policy = policy
[policy]
commonName = supplied
[authority]
basicConstraints = critical, CA:true
[server]
subjectAltName = IP:127.0.0.1
"""


class Mode(enum.IntEnum):
    PASS = enum.auto()
    RESET = enum.auto()
    JUNK = enum.auto()
    EXPIRED = enum.auto()


def make_certificates(folder: Path) -> None:
    """Writes ca.pem, good.pem and expired.pem. The dates hold wherever the clock steps."""

    def openssl(words: str) -> None:
        subprocess.run(["openssl", *words.split()], cwd=folder, check=True, capture_output=True)

    (folder / "ca.cnf").write_text(AUTHORITY)
    (folder / "index").touch()
    for name in ("ca", "server"):
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        openssl(f"req -new {key} -subj /CN={name} -out {name}.csr")
    sign = "ca -batch -notext -config ca.cnf -keyfile ca.key -startdate 20000101000000Z -enddate"
    openssl(f"{sign} 20990101000000Z -selfsign -extensions authority -in ca.csr -out ca.pem")
    for name, year in (("good", 2099), ("expired", 2001)):
        openssl(f"{sign} {year}0101000000Z -cert ca.pem -extensions server -in server.csr -out {name}.pem")


class Relay:
    """It has a process of its own, so that the soak's other work cannot slow its streams."""

    def __init__(self, upstream: int, certificates: Path | None = None) -> None:
        self.upstream = upstream
        self.contexts: dict[bool, ssl.SSLContext] = {}
        if certificates:
            for expired, name in ((False, "good.pem"), (True, "expired.pem")):
                self.contexts[expired] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                self.contexts[expired].load_cert_chain(certificates / name, certificates / "server.key")
        self.mode = multiprocessing.RawValue("i", Mode.PASS)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port: int = listener.getsockname()[1]
            self.process = multiprocessing.get_context("fork").Process(target=self._serve, args=[listener])
            self.process.start()

    def close(self) -> None:
        self.process.kill()
        self.process.join()

    def _serve(self, listener: socket.socket) -> None:
        while True:
            threading.Thread(target=self._connect, args=[listener.accept()[0]]).start()

    def _connect(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self.upstream)) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            context = self.contexts.get(self.mode.value == Mode.EXPIRED)
            with context.wrap_socket(client, server_side=True) if context else client as near:
                self._copy(near, server)

    def _copy(self, client: socket.socket, server: socket.socket) -> None:
        while True:
            source = select.select([client, server], [], [])[0][0]
            data = source.recv(1 << 16)
            if not data or self.mode.value == Mode.EXPIRED:
                return
            if source is server and self.mode.value != Mode.PASS and random.random() < 0.2:
                if self.mode.value == Mode.RESET:
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                else:
                    client.sendall(data[: random.randrange(len(data))] + random.randbytes(2000))
                return
            (client if source is server else server).sendall(data)
