"""What every worker process does first, and how many cores a process may use."""

import multiprocessing
import os
import sys
import threading
import time
from contextlib import suppress


def usable_cores() -> int:
    """In a worker, such as a study's or Ray's, the other cores have work of their own."""
    import loky

    if multiprocessing.parent_process():
        return 1
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        context = ray.get_runtime_context()
        if context.worker.mode == ray.WORKER_MODE:
            return max(1, int(context.get_assigned_resources().get("CPU", 1)))
    return loky.cpu_count()  # which heeds a container's share of the CPU too


def begin_worker(grace: float) -> None:
    """Let a simulator start processes here as it would in the main one. And if that one dies, end
    this one and those within `grace` seconds, even if the simulator hangs."""
    import psutil

    multiprocessing.current_process().daemon = False
    multiprocessing.set_start_method(None, force=True)  # loky's can't pass on shared memory
    parent = psutil.Process(os.getppid())

    def watch() -> None:
        with suppress(psutil.Error):
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        time.sleep(grace)
        kill(os.getpid())

    threading.Thread(target=watch, daemon=True).start()


def kill(process: int) -> None:
    """With all that it has started."""
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(process)
        for each in (*root.children(recursive=True), root):
            with suppress(psutil.Error):
                each.kill()
