"""Runs workloads side by side, each on the simulator for its processor."""

import gc
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from itertools import count

from pgo_tool.config.simulation import WorkloadTable
from pgo_tool.isa import CPUS
from pgo_tool.model import Run
from pgo_tool.simulate.board import Board
from pgo_tool.simulate.cpus import PROCESSORS
from pgo_tool.simulate.engine.ends import stop
from pgo_tool.simulate.folder import Folder
from pgo_tool.simulate.gnu import GnuSession
from pgo_tool.simulate.host.console import WorkloadError
from pgo_tool.simulate.session import MovedCodeError, Session
from pgo_tool.simulate.time_spent import Functions
from pgo_tool.support import status
from pgo_tool.support.errors import UsageError

UNICORN_FAMILIES = frozenset(PROCESSORS)
SCHEDULER_VARIABLE = "PGO_LAYOUT_SCHEDULER"
_MOST_SENT = 512
_KEPT_WINDOWS = 32  # Of all workloads together: some 50 million instructions.
_FEWEST_WINDOWS = 2
_SESSIONS_BETWEEN_COLLECTIONS = 8
_sessions = count(1)
_SECONDS_PER_STATUS = 0.5


def run_workloads(
    board: Board,
    workloads: Sequence[WorkloadTable],
    keep_trace: bool = True,
    through: Callable[[WorkloadTable, int, Callable[[], Run]], Run] = lambda _, __, run: run(),
    echo: Callable[[bytes], None] | None = None,
) -> tuple[Run, ...]:
    """Runs the workloads in parallel, and raises for the first one, in order, that fails.

    `through` wraps each run, for example in a cache. It gets the workload, how many windows of its
    trace are kept, and a function that runs it. `echo` gets the console's output as it comes, so
    with it the runs are local.
    """
    trained = sum(not workload.held_out for workload in workloads)
    windows = max(_KEPT_WINDOWS // max(trained, 1), _FEWEST_WINDOWS) if keep_trace else 0
    cancelled = threading.Event()
    running: dict[str, Session] = {}
    family = CPUS[board.machine.cpu]
    if workloads and family not in (*UNICORN_FAMILIES, "blackfin"):
        raise UsageError(
            f"workload '{workloads[0].name}': no simulator runs {board.machine.cpu} code. "
            "Give the workload a profile, as docs/profiles.md shows."
        )

    address = os.environ.get(SCHEDULER_VARIABLE, board.simulator.scheduler)
    with ExitStack() as stack:
        cluster = None
        if address and not echo and workloads and family in UNICORN_FAMILIES:
            from pgo_tool.simulate.cluster import connected

            cluster = stack.enter_context(connected(address, board, _run_one))

        def run(workload: WorkloadTable) -> Run:
            kept = 0 if workload.held_out else windows
            if cluster:
                return through(workload, kept, partial(cluster.run, workload, kept, cancelled))
            here = partial(
                _run_one, board, workload, kept, cancelled, Folder(workload), running, echo
            )
            return through(workload, kept, here)

        pool = stack.enter_context(ThreadPoolExecutor(_MOST_SENT if cluster else os.cpu_count()))
        futures = [pool.submit(run, workload) for workload in workloads]
        try:
            return tuple(_awaited(future, board, running) for future in futures)
        except BaseException as error:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            if isinstance(error, KeyboardInterrupt):
                ends = (future.exception() for future in futures if not future.cancelled())
                error.args = tuple(str(end) for end in ends if isinstance(end, WorkloadError))
            raise


def _awaited(future: Future[Run], board: Board, running: dict[str, Session]) -> Run:
    """Waits for a run, and meanwhile shows where the first of those that are running is."""
    functions = None
    while not wait([future], _SECONDS_PER_STATUS).done:
        functions = functions or Functions(board.elf)
        for name, session in list(running.items())[:1]:
            time, address = session.whereabouts()
            status.show(f"'{name}' at {time:.3f} s, in {functions.name_at(address)}")
    status.show("")
    return future.result()


def _run_one(
    board: Board,
    workload: WorkloadTable,
    windows: int,
    cancelled: threading.Event,
    folder: Folder,
    running: dict[str, Session] | None = None,
    echo: Callable[[bytes], None] | None = None,
) -> Run:
    if CPUS[board.machine.cpu] == "blackfin":
        run = GnuSession(board, workload, windows, cancelled).run()
        if echo:
            echo(run.output)
        return run
    if next(_sessions) % _SESSIONS_BETWEEN_COLLECTIONS == 0:
        gc.collect()  # A session holds much memory in few objects, which refer to one another.
    running = {} if running is None else running
    running[workload.name] = session = Session(board, workload, windows, cancelled, folder)
    session.console.on_output += [echo] if echo else []
    try:
        return session.run()
    finally:
        del running[workload.name]


def run_boot_copy(board: Board, until: int) -> None:
    """Runs from reset to the address `until`, and checks what was copied by then."""
    workload = WorkloadTable("boot", instruction_limit=1 << 26)
    session = Session(board, workload, 0, threading.Event(), Folder(workload))
    session.cpu.engine.watches[until].append(stop)
    session.run()
    for span in board.filled:
        linked = board.elf.read(span.start, span.size).ljust(span.size, b"\0")
        if session.cpu.engine.memory.read(span.start, span.size) != linked:
            raise MovedCodeError(f"the boot copy does not set the data at 0x{span.start:08x}")
