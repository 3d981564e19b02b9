"""Servers in their own processes, on loopback."""

import compileall
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    start_seconds: float

    def _family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def cpu_seconds(self):
        """From the process's CPU clock, which is finer than the kernel's ticks."""
        return sum(time.clock_gettime((~member.pid << 3) | 2) for member in self._family())

    def megabytes(self):
        return sum(member.memory_info().rss for member in self._family()) / 1e6


@contextmanager
def server(command, port, ready="/healthz", env=None, patience=120):
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env={**os.environ, **(env or {})}, stdout=subprocess.DEVNULL)
    url = f"http://127.0.0.1:{port}"
    try:
        while not _answers(url + ready):
            if process.poll() is not None or time.perf_counter() - started > patience:
                raise RuntimeError(f"{command[0]} did not start")
            time.sleep(0.01)
        yield Server(process, url, time.perf_counter() - started)
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()


def _answers(url):
    try:
        urllib.request.urlopen(url, timeout=30).close()
    except urllib.error.HTTPError:
        return True
    except OSError:
        return False
    return True


def mock_upstream():
    port = free_port()
    return server([sys.executable, "-m", "benchmarks.mock_upstream", port], port)


def relay(upstream):
    port = free_port()
    return server([sys.executable, "-m", "benchmarks.relay", port, upstream], port)


def gateway(upstream, db, *flags):
    for package in ("gateway", "middleware"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)  # as pip does when it installs
    port = free_port()
    serve = [sys.executable, "-m", "gateway", "serve", "--port", port, "--upstream", f"{upstream}/v1", "--db", db]
    return server([*serve, *flags], port)
