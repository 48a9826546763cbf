"""The simulators and the daemon, as processes."""

import http.client
import re
import subprocess
import time
from pathlib import Path

# Far more than a start or a reply should take, because test machines are noisy.
PATIENCE = 60


class Program:
    """A command that serves HTTP, on the same port each time that it is started."""

    def __init__(self, command: list[str], log: Path, environment: dict[str, str]) -> None:
        self.command, self.log, self.environment = command, log, environment
        self.port = 0
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log, self.log.open("rb") as written:
            start, deadline = log.tell(), time.monotonic() + PATIENCE
            command = [*self.command, "--listen", f"127.0.0.1:{self.port}"]
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
            while time.monotonic() < deadline and self.process.poll() is None:
                time.sleep(0.02)
                written.seek(start)
                if found := re.search(rb"listening on http://127.0.0.1:(\d+)", written.read()):
                    self.port = int(found[1])
                    return
        self.kill()
        raise RuntimeError(f"it did not start; see {self.log}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, route: str, method: str = "GET") -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            connection.request(method, route)
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        # 507 says that a change holds, and is not stored yet.
        if reply.status not in (200, 507):
            raise RuntimeError(f"{method} {route} gave {reply.status}: {text}")
        return text

    def usage(self) -> dict[str, float]:
        folder = Path(f"/proc/{self.process.pid}")
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
        return {
            "memory (MiB)": int(status["RssAnon"].split()[0]) / 1024,
            "descriptors": len(list((folder / "fd").iterdir())),
            "threads": int(status["Threads"]),
        }
