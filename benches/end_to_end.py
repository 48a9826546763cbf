#!/usr/bin/env python3
"""What decodewatch costs, and how far its timings are from the truth, against servers with a known clock.

Clients take turns within one run, so compare them as ratios. It needs Linux, GNU time and a C compiler, and a machine
that is doing nothing else.
"""

import argparse
import gzip
import json
import os
import re
import resource
import shlex
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
TOKENS, WAVES = 128, 2
CA = HERE.parent / "tests/fixtures/tls/ca.pem"
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
Command = list[object]
Client = Callable[[int, int], Command]  # streams, requests


def get(url: str) -> bytes:
    """It accepts gzip, as Prometheus does."""
    request = urllib.request.Request(url, headers={"Accept-Encoding": "gzip"})
    with urllib.request.urlopen(request, timeout=30) as reply:
        body = bytes(reply.read())
        return gzip.decompress(body) if reply.headers["Content-Encoding"] == "gzip" else body


@contextmanager
def server(*command: object) -> Iterator[tuple[str, int]]:
    """Yields the URL and process id of a command that logs where it listens."""
    with tempfile.NamedTemporaryFile("w+") as log:
        process = subprocess.Popen([*map(str, command), "--listen", "127.0.0.1:0"], stderr=log)
        try:
            while not (found := re.search(r"listening on (\S+)", Path(log.name).read_text())):
                if process.poll() is not None:
                    raise SystemExit(Path(log.name).read_text())
                time.sleep(0.05)
            yield found[1], process.pid
        finally:
            process.terminate()
            process.wait()


def spend(command: Command) -> tuple[float, float, dict[str, Any]]:
    """CPU seconds, peak megabytes and the result file. GNU time is the parent, so that Python's size is left out."""
    with tempfile.TemporaryDirectory() as folder:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(["time", "-f%M", "-opeak", *map(str, command)], cwd=folder, capture_output=True, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        result = Path(folder, "result.json")
        figures = json.loads(result.read_text()) if result.exists() else {}
        return cpu, int(Path(folder, "peak").read_text()) / 1024, figures


def load(streams: int, requests: int) -> Command:
    saved = ["--save-result", "--result-filename", "result.json", "--disable-tqdm"]
    chat = ["--endpoint", "/v1/chat/completions", "--model", "simulated-model"]
    return [*saved, *chat, "--max-concurrency", streams, "--num-prompts", requests]


def clients(args: argparse.Namespace, url: str, folder: Path) -> dict[str, Client]:
    port = url.rsplit(":", 1)[1]
    (folder / "tls.toml").write_text(f"[targets.t]\nurl = 'https://localhost:{port}'\nca_file = '{CA}'")
    (folder / "schema.json").write_text(json.dumps(SCHEMA))
    subprocess.run(["cc", "-O2", HERE / "floor.c", "-o", folder / "floor"], check=True)
    ours = [args.binary, "bench", "--dataset", "json", "--json-schema-path", folder / "schema.json"]
    ours += ["--output-len", TOKENS]
    found: dict[str, Client] = {
        "floor": lambda *shape: [folder / "floor", port, *shape, TOKENS],
        "decodewatch": lambda *shape: [*ours, "--base-url", url, *load(*shape)],
        "decodewatch over TLS": lambda *shape: [*ours, "--config", folder / "tls.toml", *load(*shape)],
    }
    if args.peer:
        peer: Command = [
            *shlex.split(args.peer),
            "--backend",
            "openai-chat",
            "--base-url",
            url,
            "--dataset-name",
            "random",
        ]
        peer += ["--tokenizer", args.tokenizer.resolve(), "--random-input-len", 32, "--random-output-len", TOKENS]
        found["vllm-bench"] = lambda *shape: [*peer, *load(*shape)]
    return found


def measure(client: Client, url: str, streams: int) -> dict[str, float]:
    start_up, _, _ = spend(client(1, 1))
    get(f"{url}/truth")
    cpu, peak, result = spend(client(streams, streams * WAVES))
    truth = json.loads(get(f"{url}/truth"))
    if truth["requests"] < streams * WAVES:
        raise SystemExit(f"only {truth['requests']} of {streams * WAVES} requests were answered")
    figures = {"peak_mb": peak}
    # With one stream the difference is only noise.
    if streams > 1:
        figures["cpu_us_a_token"] = (cpu - start_up) * 1e6 / truth["tokens"]
    for name in ("ttft", "tpot") if result else ():
        figures[f"{name}_error_ms"] = result[f"mean_{name}_ms"] - truth[f"{name}_sum_ms"] / truth["requests"]
    return figures


def show(what: str, figures: dict[str, float]) -> None:
    print(f"{what:44}", "  ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


def streams(args: argparse.Namespace, folder: Path) -> None:
    for count, gap in ((1, 5), (1024, 40)):
        with server(args.binary.parent / "examples/pacer", "--ttft-ms", 100, "--itl-ms", gap) as (url, _):
            found = clients(args, url, folder)
            runs = [{name: measure(client, url, count) for name, client in found.items()} for _ in range(args.repeats)]
        for name, figures in runs[0].items():
            show(f"{count} streams, {name}", {key: statistics.median(r[name][key] for r in runs) for key in figures})


def extremes(args: argparse.Namespace, _: Path) -> None:
    def bench(url: str, *flags: object) -> tuple[float, float, dict[str, Any]]:
        return spend([args.binary, "bench", "--base-url", url, "--dataset", "json-flat", "--output-len", 16, *flags])

    with server(args.binary, "simulate", "--ttft-ms", 2000, "--itl-ms", 400) as (url, _pid):
        _cpu, peak, result = bench(url, *load(10_000, 10_000))
        truth = json.loads(get(f"{url}/truth"))
        show("10000 streams", {"held": truth["peak_running"], "completed": result["completed"], "peak_mb": peak})
    with server(args.binary, "simulate") as (url, _pid):
        _cpu, _peak, result = bench(url, "--request-rate", 500, *load(5000, 5000))
        show("500 requests a second, lateness in ms", result["lateness_ms"])


def cpu_seconds(pid: int) -> float:
    """By the process's own CPU clock, whose id Linux derives from the pid. It counts threads that have ended too."""
    return time.clock_gettime(~pid << 3 | 2)


def memory(pid: int) -> dict[str, float]:
    fields = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return {"peak_mb": int(fields["VmHWM"]) / 1024, "private_mb": int(fields["RssAnon"]) / 1024}


def daemon(args: argparse.Namespace, folder: Path) -> None:
    with server(args.binary, "simulate", "--ttft-ms", 20, "--itl-ms", 2) as (url, _):
        command = [args.binary, "run", "--url", url, "--state-dir", folder / "one"]
        with server(*command, "--schedule", "1h") as (address, pid):
            urllib.request.urlopen(f"{address}/api/v1/run", b"").close()
            time.sleep(10)
            get(f"{address}/metrics")
            before = cpu_seconds(pid)
            time.sleep(8)
            show("daemon, one target", memory(pid) | {"idle_cpu_percent": (cpu_seconds(pid) - before) / 8 * 100})
    with server(args.binary, "simulate", "--ttft-ms", 50, "--itl-ms", 20) as (url, _):
        fleet(args.binary, url, 1000, folder)
    with server(args.binary, "simulate", "--ttft-ms", 20, "--itl-ms", 2) as (url, _):
        defaults(args.binary, url, 300, folder)


def default_fleet(url: str, count: int, schedule: str, folder: Path) -> Command:
    targets = "".join(f"[targets.t{n}]\nurl = '{url}'\n" for n in range(count))
    (folder / "defaults.toml").write_text(f"{targets}[probes.p]\nschedule = '{schedule}'")
    return ["run", "--config", folder / "defaults.toml", "--state-dir", folder / f"defaults-{count}"]


def defaults(binary: Path, url: str, count: int, folder: Path) -> None:
    """Each target has the default workloads. Prometheus scrapes throughout, and the last scrapes are timed."""
    with server(binary, *default_fleet(url, count, "1m", folder)) as (address, pid):
        scrapes = []
        for _ in range(10):
            time.sleep(15)
            start = time.monotonic()
            text = get(f"{address}/metrics")
            scrapes.append(time.monotonic() - start)
        series = sum(not line.startswith(b"#") for line in text.splitlines())
        figures = {"series": series, "scrape_s": statistics.median(scrapes[-5:])}
        show(f"daemon, {count} targets, default workloads", memory(pid) | figures)


def replicas(args: argparse.Namespace, folder: Path) -> None:
    """Ten targets of thirty replicas, with the default workloads, once they have learned their baselines."""
    with ExitStack() as stack:
        urls = [
            stack.enter_context(server(args.binary, "simulate", "--ttft-ms", 20, "--itl-ms", 2))[0] for _ in range(30)
        ]
        (folder / "pods.json").write_text(json.dumps([{"targets": [url.removeprefix("http://") for url in urls]}]))
        targets = "".join(f"[targets.llama-70b-{n}]\nurl = '{urls[0]}'\nfile_sd = ['pods.json']\n" for n in range(10))
        (folder / "replicas.toml").write_text(f"{targets}[probes.default]\nschedule = '20s'\nmax_tokens = 24")
        run = ["run", "--config", folder / "replicas.toml", "--state-dir", folder / "replicas"]
        address, pid = stack.enter_context(server(args.binary, *run))
        for _ in range(20):
            time.sleep(15)
            text = get(f"{address}/metrics")
        series = sum(not line.startswith(b"#") for line in text.splitlines())
        # A pod's name is about twice as long as these addresses.
        longer = len(text) + 15 * text.count(b'replica="127.')
        sizes = {"series": series, "page_mib": len(text) / 2**20, "with_pod_names_mib": longer / 2**20}
        learned = {"learned_signals": text.count(b"\ndecodewatch_signal_change_ratio")}
        show("daemon, 10 targets of 30 replicas", memory(pid) | sizes | learned)


def hours(args: argparse.Namespace, folder: Path) -> None:
    """The daemon's own memory every ten minutes for two hours, with a scrape and a look at the page every 15 s."""
    with (
        server(args.binary, "simulate", "--ttft-ms", 20, "--itl-ms", 5) as (url, _),
        server(args.binary, *default_fleet(url, 3, "10s", folder)) as (address, pid),
    ):
        for minute in range(10, 130, 10):
            sizes = []
            for _scrape in range(40):
                time.sleep(15)
                get(f"{address}/metrics")
                get(f"{address}/")
                sizes.append(memory(pid)["private_mb"])
            show(f"daemon, to minute {minute}", {"private_mb": statistics.median(sizes)})


def fleet(binary: Path, url: str, count: int, folder: Path) -> None:
    targets = "".join(f"[targets.t{n}]\nurl = '{url}'\n" for n in range(count))
    probe = "[probes.p]\nworkloads = ['json-flat']\nschedule = '20s'\nmax_tokens = 24"
    (folder / "fleet.toml").write_text(targets + probe)
    with server(binary, "run", "--config", folder / "fleet.toml", "--state-dir", folder / f"{count}") as (address, pid):
        time.sleep(24)
        windows, scrapes = {}, []
        for scraping in (False, True):
            since, ticks = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), cpu_seconds(pid)
            for _ in range(5):
                start = time.monotonic()
                if scraping:
                    get(f"{address}/metrics")
                    scrapes.append(time.monotonic() - start)
                time.sleep(max(0, start + 2 - time.monotonic()))
            used = cpu_seconds(pid) - ticks
            rounds = json.loads(get(f"{address}/api/v1/rounds?since={since}&limit=10000"))["rounds"]
            ttft = statistics.mean(r["control"]["ttft_seconds"] for r in rounds if not r["discarded"]) * 1e3
            windows[scraping] = (used / len(rounds) * 1e3, ttft, sum(r["discarded"] for r in rounds))
        figures = {"cpu_ms_a_round": windows[False][0], "scrape_s": statistics.median(scrapes)}
        figures |= {"ttft_moved_by_scrapes_ms": windows[True][1] - windows[False][1], "discarded": windows[True][2]}
        show(f"daemon, {count} targets", memory(pid) | figures)


def program(args: argparse.Namespace, _: Path) -> None:
    def help_ms() -> float:
        start = time.perf_counter()
        subprocess.run([args.binary, "--help"], stdout=subprocess.DEVNULL, check=True)
        return (time.perf_counter() - start) * 1e3

    size = os.path.getsize(args.binary) / 1e6
    show("the program", {"help_ms": statistics.median(help_ms() for _run in range(21)), "size_mb": size})


def main() -> None:
    parts = {part.__name__: part for part in (streams, extremes, daemon, replicas, program, hours)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=lambda path: Path(path).resolve(), help="default: build a release")
    parser.add_argument("--peer", help="the command that runs vllm-bench, such as 'vllm-rs bench serve'")
    parser.add_argument("--tokenizer", type=Path, help="a model's folder, which vllm-bench needs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts)[:-1])
    args = parser.parse_args()
    if args.peer and not args.tokenizer:
        parser.error("--peer needs --tokenizer")
    if not args.binary:
        subprocess.run(["cargo", "build", "--release", "--locked", "--bins", "--examples"], cwd=HERE, check=True)
        args.binary = HERE.parent / "target/release/decodewatch"
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as folder:
        for name in args.only:
            parts[name](args, Path(folder))


if __name__ == "__main__":
    main()
