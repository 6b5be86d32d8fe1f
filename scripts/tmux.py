"""Runs a command in a private tmux server, so that a script can type at it and read its screen."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self


class Terminal:
    def __init__(self, command: str, columns: int = 80, rows: int = 24) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._output = Path(self._folder.name, "output")
        self._output.touch()
        self.tmux("-f", os.devnull, "new-session", "-d", "-x", str(columns), "-y", str(rows), "cat")
        self.tmux("pipe-pane", f"cat >>{self._output}")
        self.started = time.perf_counter()
        self.tmux("respawn-pane", "-k", "-c", os.getcwd(), "bash", "-c", command)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.tmux("kill-server")
        self._folder.cleanup()

    def tmux(self, *words: str) -> str:
        command = ["tmux", "-u", "-S", f"{self._folder.name}/tmux", *words]
        env = {**os.environ, "LC_ALL": "C.UTF-8"}
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    def wait_for(self, text: str, since: float | None = None) -> float:
        """Seconds from `since`, or from the start, until `text` is on screen."""
        deadline = time.perf_counter() + 60
        while text not in (screen := self.tmux("capture-pane", "-p")):
            if time.perf_counter() > deadline:
                raise TimeoutError(f"{text!r} never appeared on:\n{screen}")
            time.sleep(0.002)
        return time.perf_counter() - (since or self.started)

    def answer(self, keys: list[str], text: str) -> float:
        """Seconds from typing `keys` until `text` is on screen."""
        since = time.perf_counter()
        self.tmux("send-keys", *keys)
        return self.wait_for(text, since)

    def bytes_sent(self) -> int:
        return self._output.stat().st_size

    def process(self) -> Path:
        return Path("/proc", self.tmux("display", "-p", "#{pane_pid}").strip())
