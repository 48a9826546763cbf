"""The servers of one run, on loopback, and the folder that holds their files."""

import http.client
import itertools
import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
SHIPPED = PROJECT / "deploy/prometheus"
# Far more than a start or a reply should take, because test machines are noisy.
PATIENCE = 60


def lab_folder(name: str) -> Path | None:
    """The programs of a server of scripts/lab, or None if it cannot be installed."""
    found = subprocess.run([PROJECT / "scripts/lab", "path", name], stdout=subprocess.PIPE, text=True, check=False)
    return Path(found.stdout.strip()) if found.returncode == 0 else None


class Server:
    def __init__(self, command: list[str], port: int, log: Path) -> None:
        self.command, self.port, self.log = command, port, log
        self.address = f"127.0.0.1:{port}"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("DECODEWATCH_")}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=environment)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline and self.process.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)
        raise RuntimeError(f"{self.log.stem} did not start; see {self.log}")

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def get(self, route: str) -> str:
        """Waits while it says 503, as Prometheus does until it is ready."""
        deadline = time.monotonic() + PATIENCE
        while True:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
            try:
                connection.request("GET", route)
                reply = connection.getresponse()
                text = reply.read().decode()
            finally:
                connection.close()
            if reply.status == 200:
                return text
            if reply.status != 503 or time.monotonic() > deadline:
                raise RuntimeError(f"{self.log.stem}: {route} gave {reply.status}: {text}")
            time.sleep(0.2)


class Site:
    def __init__(self, binary: Path, folder: Path, first_port: int | None) -> None:
        self.binary, self.folder = binary, folder
        self.ports: Iterator[int] = itertools.count(first_port) if first_port else itertools.repeat(0)
        self.servers: list[Server] = []
        self.scraped: dict[str, str] = {}
        self.targets_file = self.write("targets.json", [])

    def port(self) -> int:
        with socket.create_server(("127.0.0.1", next(self.ports))) as listener:
            return int(listener.getsockname()[1])

    def write(self, name: str, content: object) -> Path:
        """Replaces a file in one step. What is not text is written as JSON, which is also YAML."""
        partial = self.folder / "partial"
        partial.write_text(content if isinstance(content, str) else json.dumps(content))
        return partial.replace(self.folder / name)

    def serve(self, name: str, command: list[str | Path], listen_flag: str) -> Server:
        port = self.port()
        server = Server([*map(str, command), f"{listen_flag}=127.0.0.1:{port}"], port, self.folder / f"{name}.log")
        self.servers.append(server)
        server.start()
        return server

    def simulator(self, name: str, settings: str = "") -> Server:
        server = self.serve(f"simulator-{name}", [self.binary, "simulate"], "--listen")
        server.get(f"/set?{settings}")
        return server

    def daemon(self, name: str, cluster: str, config: dict[str, object]) -> Server:
        file = self.write(f"{name}.yaml", {"state_dir": f"state-{name}", **config})
        server = self.serve(name, [self.binary, "run", "--config", file], "--listen")
        self.scrape(server.address, cluster)
        return server

    def scrape(self, address: str, cluster: str | None) -> None:
        """Lists an address for every stack, or with no cluster takes it off the list."""
        if cluster:
            self.scraped[address] = cluster
        else:
            del self.scraped[address]
        groups = [{"targets": [one], "labels": {"cluster": of}} for one, of in self.scraped.items()]
        self.write(self.targets_file.name, groups)

    def stop(self) -> None:
        for server in self.servers:
            server.stop()
