"""Worker processes that end with their parent, and that can be stopped whatever they are doing."""

import _thread
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ThreadPoolExecutor,
    wait,
)
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle
import loky

from accel.support.collector import collect_seldom
from accel.support.notices import leave_notices_to_parent, take_notices, tell

# For a worker that is told to stop to close its plant, before it is killed.
GRACE_SECONDS = 2
_IDLE_SECONDS = 10
_NO_PROGRESS_BARS = {"TTY_COMPATIBLE": "0"}

T = TypeVar("T")


class Process:
    """One worker. It has a pool to itself, as a process that dies takes its pool's work along."""

    def __init__(self) -> None:
        self._theirs, self.lifeline = Pipe(duplex=False)
        self.pool = loky.ProcessPoolExecutor(
            1,
            timeout=_IDLE_SECONDS,
            initializer=_start,
            initargs=(self._theirs,),
            env=_NO_PROGRESS_BARS,
        )

    def kill(self) -> None:
        self.pool.shutdown(kill_workers=True)


class Workers(Executor):
    """Runs calls in up to ``count`` processes, in the caller's folder, environment and import path.

    A call whose process dies raises ``BrokenExecutor``, and no other is lost. Shutting down stops
    the calls that are still running. Idle processes are taken from ``spare`` and left there, for
    a few seconds; without it, all are new and none is left.
    """

    def __init__(self, count: int, spare: list[Process] | None = None) -> None:
        self._idle, self._keep = [] if spare is None else spare, spare is not None
        self._busy: dict[Future[Any], Process] = {}
        self._waiters, self._lock, self._open = ThreadPoolExecutor(count), threading.Lock(), True
        self._context = Path.cwd(), os.environ | _NO_PROGRESS_BARS, list(sys.path)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return self._waiters.submit(self._wait_for, partial(fn, *args, **kwargs))

    def shutdown(self, *_: Any, **__: Any) -> None:
        with self._lock:
            busy, self._busy, self._open = self._busy, {}, False
        try:
            self._waiters.shutdown(wait=False, cancel_futures=True)
            for process in busy.values():
                process.lifeline.send_bytes(b"stop")
            wait(busy, GRACE_SECONDS)
        finally:
            for process in [*busy.values(), *(() if self._keep else self._idle)]:
                process.kill()

    def _wait_for(self, call: Callable[[], T]) -> T:
        # Unpickled only once the worker has our import path.
        pickled = cloudpickle.dumps(call)
        with self._lock:
            if not self._open:
                raise CancelledError
            try:
                process = self._idle.pop()
            except IndexError:
                process = Process()
            future = process.pool.submit(_run, pickled, *self._context)
            self._busy[future] = process
        died = isinstance(future.exception(), BrokenExecutor)
        with self._lock:
            if self._busy.pop(future, None) and not died:
                self._idle.append(process)
        result, notices = future.result()
        with self._lock:
            for notice in notices:
                tell(notice)
        return result


def _start(lifeline: Connection) -> None:
    # Ctrl-C is for the parent to act on, and standard output is for its result.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    leave_notices_to_parent()
    collect_seldom()
    threading.Thread(target=_follow_parent, args=(lifeline,), daemon=True).start()


def _follow_parent(lifeline: Connection) -> None:
    """The system closes the pipe when the parent ends, however it ends."""
    with suppress(EOFError):
        while lifeline.recv_bytes():
            _thread.interrupt_main(signal.SIGTERM)
    # At once: the folder is no longer locked, and another command may be writing to it.
    os._exit(1)


def _run(
    call: bytes, folder: Path, environment: dict[str, str], import_path: list[str]
) -> tuple[Any, list[str]]:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:] = import_path
    # Between calls there is nothing to tidy, and an exception would reach the pool's own code.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return pickle.loads(call)(), take_notices()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
