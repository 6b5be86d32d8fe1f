#!/usr/bin/env python3
"""Injects known faults into real multi-process PyTorch, and keeps each log with what it should yield.

Usage: inject_faults.py OUTPUT_FOLDER [FAULT...]     (run it with a Python that has PyTorch; CPU is enough)
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

TRAINER = Path(__file__).with_name("faulty_train.py")


@dataclass
class Fault:
    """A way to fail, and the diagnosis that it must get. `None` is not checked."""

    root: str | None
    category: str | None = None
    ranks: list[int] | None = None
    suspects: list[int] = field(default_factory=list)
    function: str | None = None
    crashed: bool = True
    launcher: tuple[str, ...] = ("--nproc-per-node=3",)
    signal_launcher: signal.Signals | None = None


FAULTS = {
    "bad-label": Fault("Target 99 is out of bounds", "code", [2], function="train_step"),
    "worker-error": Fault("UnicodeDecodeError", "code", [1], function="__getitem__"),
    "worker-abort": Fault("SIGABRT", "native-crash", [1]),
    "disk-full": Fault("No space left on device", "storage", [0], function="save"),
    "segfault": Fault("SIGSEGV", "native-crash", [2], function="misbehave"),
    "sigkill": Fault("SIGKILL", "host-memory", [1]),
    "silent-exit": Fault("exitcode: 7", "code", [2]),
    "hang": Fault("Timed out waiting", "collective", [0, 2], [1], "train_step"),
    "logged-then-exit": Fault("ZeroDivisionError", "code", [1], function="misbehave"),
    "nan": Fault("loss is nan", "numerics", function="train_step"),
    "import-everywhere": Fault("No module named 'tokenizerz'", "dependency", launcher=("--nproc-per-node=4",)),
    "tee": Fault("Target 99", "code", [2], launcher=("--nproc-per-node=3", "--tee=3", "--log-dir=logs")),
    "spawn": Fault("Target 99", "code", [2], function="train_step", launcher=()),
    "pool": Fault("ValueError: shard 3", "code", [0], function="read_shard"),
    "thread-then-hang": Fault("ValueError: shard 3", "code", function="read_shard"),
    "handled-then-term": Fault("SIGTERM", "scheduler", signal_launcher=signal.SIGTERM),
    "interrupt": Fault("KeyboardInterrupt|SIGINT", "scheduler", signal_launcher=signal.SIGINT),
    "restart": Fault("Target 99", "code", [2], crashed=False, launcher=("--nproc-per-node=3", "--max-restarts=1")),
    "handled": Fault(None, crashed=False),
    "error-at-exit": Fault(None, crashed=False),
}


def run(name: str, fault: Fault) -> str:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        Path(folder, "train.py").write_text(TRAINER.read_text())
        launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", *fault.launcher]
        command = [sys.executable, *(launcher if fault.launcher else []), "train.py", name]
        env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONFAULTHANDLER": "1"}
        job = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True)
        if fault.signal_launcher:
            while job.poll() is None and not Path(folder, "halfway").exists():
                time.sleep(0.1)
            job.send_signal(fault.signal_launcher)
        job.wait(timeout=180)
        log.seek(0)
        text = log.read().decode(errors="replace")
    text = text.replace(folder, "/srv/project").replace(sys.prefix, "/opt/env").replace(socket.gethostname() + "\n", "node-01\n")
    return re.sub(r"/home/conda/\S*?/work/", "/build/", text)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    output = Path(sys.argv[1])
    output.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or FAULTS:
        fault = FAULTS[name]
        (output / f"{name}.log").write_text(run(name, fault), newline="")
        expected = {key: getattr(fault, key) for key in ("crashed", "root", "category", "ranks", "suspects", "function")}
        (output / f"{name}.json").write_text(json.dumps(expected) + "\n")
        print(name, flush=True)


if __name__ == "__main__":
    main()
