"""A small distributed training job that fails in the way that its argument names. See inject_faults.py."""

import atexit
import ctypes
import importlib
import logging
import os
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from tqdm import tqdm

FAULT = sys.argv[1]
ATTEMPT = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
STEPS, BAD_STEP = 24, 9
log = logging.getLogger("train")


class Samples(torch.utils.data.Dataset):
    def __init__(self, rank: int) -> None:
        self.rank = rank

    def __len__(self) -> int:
        return STEPS * 4

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        is_bad = index == BAD_STEP * 4
        if is_bad and self.rank == 1 and FAULT == "worker-error":
            b"caf\xe9".decode()
        if is_bad and self.rank == 1 and FAULT == "worker-abort":
            os.abort()
        has_bad_label = FAULT in ("bad-label", "tee", "spawn", "restart") and ATTEMPT == "0"
        return torch.randn(8), 99 if is_bad and self.rank == 2 and has_bad_label else index % 4


def read_shard(number: int) -> None:
    raise ValueError(f"shard {number} has no header")


def save(model: torch.nn.Module) -> None:
    with open("/dev/full", "wb") as file:
        torch.save(model.state_dict(), file)


def misbehave(rank: int, model: torch.nn.Module) -> None:
    match FAULT, rank:
        case "disk-full", 0:
            save(model)
        case "segfault", 2:
            ctypes.string_at(0)
        case "sigkill", 1:
            os.kill(os.getpid(), signal.SIGKILL)
        case "silent-exit", 2:
            os._exit(7)
        case "hang", 1:
            time.sleep(100)
        case "pool", 0:
            ProcessPoolExecutor(1).submit(read_shard, 3).result()
        case "thread-then-hang", 1:
            threading.Thread(target=read_shard, args=(3,)).start()
            time.sleep(100)
        case "logged-then-exit", 1:
            try:
                print(1 / (rank - 1))
            except ZeroDivisionError:
                log.exception("rank %d failed", rank)
                sys.exit(1)
        case "handled" | "handled-then-term", _:
            try:
                read_shard(rank)
            except ValueError:
                log.exception("skipping a shard")


def train_step(model: torch.nn.Module, inputs: torch.Tensor, labels: torch.Tensor, step: int) -> float:
    loss = torch.nn.functional.cross_entropy(model(inputs), labels)
    if FAULT == "nan" and step >= BAD_STEP:
        loss = loss * (1e12 if step == BAD_STEP else float("nan"))
    if not loss.isfinite():
        raise FloatingPointError(f"loss is {loss.item()} at step {step}")
    loss.backward()
    return float(loss.item())


def main(rank: int) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    if FAULT == "import-everywhere":
        time.sleep(2 - time.time() % 2)
        importlib.import_module("tokenizerz")
    dist.init_process_group("gloo", f"file://{Path.cwd()}/store{ATTEMPT}", timedelta(seconds=12), world_size=3, rank=rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(Samples(rank), batch_size=4, num_workers=int(FAULT.startswith("worker")))
    for step, (inputs, labels) in enumerate(tqdm(loader, disable=rank > 0)):
        if step == BAD_STEP:
            misbehave(rank, model)
        if step == 2 * BAD_STEP:
            Path("halfway").touch()
        optimizer.zero_grad()
        loss = train_step(model, inputs, labels, step)
        optimizer.step()
        if rank == 0 and step % 3 == 0:
            log.info("step %d/%d loss=%.4f", step, STEPS, loss)
        time.sleep(0.12)
    dist.destroy_process_group()
    if rank == 0:
        log.info("training finished")
    if FAULT == "error-at-exit":
        atexit.register(read_shard, 0)


if __name__ == "__main__":
    if FAULT == "spawn":
        torch.multiprocessing.spawn(main, nprocs=3)
    else:
        main(int(os.environ["RANK"]))
