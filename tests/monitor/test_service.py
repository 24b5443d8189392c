"""A monitor inside a real service: signals, forking servers, poolers and databases that hang."""

import http.client
import math
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import postgres
import psycopg
import pytest

import streamr2 as sr
from streamr2.monitor.store.databases import database

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def run(code, *arguments):
    # The tests fork beside a buffer's thread on purpose, and Python warns of that.
    command = [
        sys.executable,
        "-W",
        "ignore:This process",
        "-c",
        f"if True:\n{code}",
        *map(str, arguments),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def stored(address, count):
    """Label the ids below `count`, and give the sums of those that have a prediction."""
    with sr.Monitor(address) as monitor:
        monitor.label_many(range(count), [0] * count)
        return monitor.timeline().total()


def test_a_flush_from_a_handler_during_a_flush_loses_nothing_and_keeps_the_order(address):
    code = """
    import signal, sys, threading, time, streamr2
    log = streamr2.Buffer(sys.argv[1])
    def keep_logging():
        for i in range(20_000):
            log.predict(i, 7.0)
            log.predict(i, 1.0)  # a correction, which a replay out of order would undo
            time.sleep(0.005 * (i % 200 == 0))
    def handler(*_):
        log.flush()
        signal.setitimer(signal.ITIMER_REAL, 0.003)
    signal.signal(signal.SIGALRM, handler)
    (thread := threading.Thread(target=keep_logging)).start()
    handler()
    while thread.is_alive():
        log.flush()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    log.close()
    """
    run(code, address)
    total = stored(address, 20_000)
    assert (total.n, total.sse) == (20_000, 20_000)


@pytest.mark.parametrize("ending", ["os._exit(0)", "sys.exit()", "pass"])
def test_a_handler_closes_the_monitor_in_the_middle_of_a_transaction(address, ending):
    """The interrupted call holds the write lock, and the buffer's thread is waiting for it."""
    code = f"""
    import os, signal, sys, time, streamr2
    from streamr2.monitor.store.ledger import Ledger
    monitor = streamr2.Monitor(sys.argv[1])
    log, save = monitor.buffered(), Ledger.save
    def interrupted(ledger):
        Ledger.save = save
        log.predict_many(range(1000, 30_000), [1.0] * 29_000)
        time.sleep(0.4)
        open_cursor = hasattr(ledger.transaction, 'connection') and (
            ledger.transaction.connection.execute('select * from kept_rows, settings, events')
        )
        signal.raise_signal(signal.SIGTERM)
        save(ledger)
    def handler(*_):
        start = time.monotonic()
        monitor.close()
        print(time.monotonic() - start, flush=True)
        {ending}
    signal.signal(signal.SIGTERM, handler)
    Ledger.save = interrupted
    monitor.predict_many(range(1000), [1.0] * 1000)
    """
    assert float(run(code, address)) < database.TIMEOUT / 2
    assert stored(address, 30_000).n == 30_000


def test_any_call_from_a_handler_works_or_raises_at_once(address):
    code = """
    import itertools, signal, sys, streamr2
    monitor = streamr2.Monitor(sys.argv[1])
    log, ids, acknowledged = monitor.buffered(), itertools.count(), []
    def predict(recorder):
        recorder.predict(i := next(ids), 1.0)
        acknowledged.append(i)
    calls = itertools.cycle([
        lambda: predict(monitor), lambda: predict(log), log.flush, monitor.timeline, monitor.accept
    ])
    def handler(*_):
        try:
            next(calls)()
        except RuntimeError:
            pass
        signal.setitimer(signal.ITIMER_REAL, 0.004)
    predict(monitor)
    signal.signal(signal.SIGALRM, handler)
    handler()
    for _ in range(800):
        predict(monitor), predict(log)
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    monitor.close()
    print(len(acknowledged), next(ids))
    """
    acknowledged, tried = map(int, run(code, address).split())
    assert stored(address, tried).n == acknowledged > 1600


SERVICE = """
import os, streamr2
monitor = streamr2.Monitor(os.environ["MONITOR"])  # in the master, before it forks
log = monitor.buffered()
log.predict("warm-up", 1.0)
monitor.timeline()

def application(environment, respond):
    number = int(environment["PATH_INFO"][1:])
    (log if number % 2 else monitor).predict(number, 1.0)
    respond("200 OK", [])
    return [b"%d" % os.getpid()]
"""


def connected(path):
    link = socket.socket(socket.AF_UNIX)
    try:
        link.connect(str(path))
    except OSError:
        link.close()
        return None
    return link


@contextmanager
def serving(command, path, stop=signal.SIGTERM, **options):
    """Run a server until the end of the block, which starts once it listens at `path`."""
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
        try:
            while not (link := connected(path)):
                assert server.poll() is None
                time.sleep(0.02)
            link.close()
            yield
        finally:
            server.send_signal(stop)


def test_the_workers_of_uwsgi_each_have_their_own_connections(address, tmp_path):
    uwsgi = shutil.which("uwsgi", path=Path(sys.executable).parent)
    if not uwsgi:
        pytest.skip("uWSGI is not installed for this Python")
    (tmp_path / "service.py").write_text(SERVICE)
    path, fifo = tmp_path / "socket", tmp_path / "fifo"
    command = [uwsgi, "--master", "--processes=4", "--enable-threads", "--need-app"]
    command += [
        f"--http-socket={path}",
        f"--wsgi-file={tmp_path}/service.py",
        f"--master-fifo={fifo}",
    ]
    folders = os.pathsep.join(
        [str(Path(sr.__file__).parents[1]), *(p for p in sys.path if "site-packages" in p)]
    )

    def request(number):
        with closing(http.client.HTTPConnection("localhost")) as client:
            client.sock = connected(path)
            client.request("GET", f"/{number}")
            response = client.getresponse()
            assert response.status == 200
            return response.read()

    environment = os.environ | {"MONITOR": address, "PYTHONPATH": folders}
    with serving(command, path, stop=0, env=environment), ThreadPoolExecutor(8) as pool:
        try:
            workers = set(pool.map(request, range(1200)))
        finally:
            fifo.write_text("q")  # a graceful shutdown
    assert len(workers) > 1
    assert stored(address, 1200).n == 1200


@pytest.fixture
def own_server(server):
    """One that a test may stop or freeze."""
    with postgres.Server("fsync=off") as running:
        yield running


@contextmanager
def pgbouncer(server):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("PgBouncer is not installed")
    folder = Path(server.folder)
    (folder / "users").write_text('"tester" ""\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={folder}\n[pgbouncer]\nunix_socket_dir = {folder}\n"
        f"pool_mode = transaction\ndefault_pool_size = 2\nserver_login_retry = 0\n"
        f"auth_type = trust\nauth_file = {folder}/users\n"
    )
    command = [program, folder / "pgbouncer.ini"]
    with serving(command, folder / ".s.PGSQL.6432", signal.SIGKILL, user=server.user):
        yield f"{server.url}&port=6432"


def test_writers_share_two_connections_through_pgbouncer(own_server):
    def write(first):
        with sr.Monitor(url) as monitor:
            for i in range(first, 1600, 4):
                monitor.predict(i, 1.0)

    with pgbouncer(own_server) as url, ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
        assert stored(url, 1600).sse == 1600


@contextmanager
def hanging(how, server):
    """Give a URL, and two functions that make calls to it hang and then work again."""
    if how == "frozen server":
        yield (
            server.url,
            lambda: server.signal(signal.SIGSTOP),
            lambda: server.signal(signal.SIGCONT),
        )
    elif how == "PgBouncer without its server":
        with pgbouncer(server) as url:
            yield url, server.crash, server.start
    else:
        with psycopg.connect(server.url) as other:
            yield server.url, lambda: other.execute("lock table streamr2.events"), other.rollback


@pytest.mark.parametrize("how", ["table lock", "frozen server", "PgBouncer without its server"])
def test_no_call_outlasts_the_time_limit_and_a_fork_waits_for_none(own_server, how, monkeypatch):
    with hanging(how, own_server) as (url, hang, mend), sr.Monitor(url) as monitor:
        log = monitor.buffered()
        monitor.predict(0, 1.0)
        hang()
        try:
            with monkeypatch.context() as patch, ThreadPoolExecutor(8) as pool:
                patch.setattr(database, "TIMEOUT", 2)
                log.predict(1, 1.0)
                calls = [lambda: monitor.predict(0, 1.0), monitor.report, log.flush] * 2
                start, running = time.monotonic(), list(map(pool.submit, calls))
                time.sleep(0.2)
                if not (child := os.fork()):
                    os._exit(0)
                assert time.monotonic() - start < 1.5
                os.waitpid(child, 0)
                assert {type(call.exception()) for call in running} == {OSError}
                assert time.monotonic() - start < 2 * database.TIMEOUT + 1
        finally:
            mend()
        log.flush()
        assert stored(url, 2).n == 2


def test_a_replica_starts_while_the_server_is_down(own_server):
    own_server.crash()
    with sr.Buffer(own_server.url, "1h", wait="3d") as log:
        log.predict(0, 1.0)
        time.sleep(0.5)
        own_server.start()
        with sr.Monitor(own_server.url, "1h") as monitor:
            monitor.label(0, 3.0)
            deadline = time.monotonic() + 20
            while not monitor.timeline().n and time.monotonic() < deadline:
                time.sleep(0.05)
            assert monitor.timeline().window("2h").sse == 4
            assert monitor._read(lambda ledger: ledger.settings.wait) == 3 * 86_400
    with pytest.raises(ValueError, match="closed"):
        log.predict(1, 1.0)


@pytest.mark.parametrize(
    "arguments",
    [["postgresql://a:b/c@d/e"], ["postgresql://db:port/e"], ["mysql://db"], ["eta.db", "7m"]],
)
def test_a_buffer_refuses_at_once_what_could_never_work(arguments):
    with pytest.raises(ValueError, match=r"malformed|not understood|divide a day"):
        sr.Buffer(*arguments)


def test_a_flush_names_a_database_that_can_never_be_used(path):
    sr.Monitor(path, "1h").close()
    log = sr.Buffer(path, "1m")
    log.predict(0, 1.0)
    with pytest.raises(ValueError, match="has 1h buckets, not 1m"):
        log.flush()
    path.unlink()
    log.close()
    assert stored(path, 1).n == 1


@pytest.mark.parametrize("wild", [math.nan, None, math.inf, -math.inf, 1e200])
def test_a_model_that_diverges_fails_no_request(path, wild):
    with sr.Monitor(path) as monitor, monitor.buffered() as log:
        for first, recorder in ((0, monitor), (3, log)):
            recorder.predict(first, wild)
            recorder.predict_many([first + 1, first + 2], [wild, 1.0])
    total = stored(path, 6)
    assert (total.n, total.n_skipped) == (2, 4)
    with sr.Monitor(path, nan_policy="raise") as strict, pytest.raises(ValueError, match="y_pred"):
        strict.predict(0, wild)


def test_closing_a_monitor_writes_a_buffer_that_nothing_refers_to(address):
    with sr.Monitor(address) as monitor:
        monitor.buffered().predict(0, 1.0)
    assert stored(address, 1).n == 1


def test_an_exit_gives_up_within_the_time_limit(path):
    code = """
    import atexit, logging, sqlite3, sys, time
    atexit.register(lambda: print(time.monotonic() - start))
    import streamr2.monitor.store.databases.database as database, streamr2
    database.TIMEOUT, logging.getLogger("streamr2").disabled = 2, True
    log = streamr2.Monitor(sys.argv[1]).buffered()
    (other := sqlite3.connect(sys.argv[1])).execute("begin immediate")
    log.predict(0, 1.0)
    time.sleep(0.5)
    start = time.monotonic()
    """
    assert float(run(code, path)) < 3


def test_a_signal_in_a_forks_hook_blocks_no_later_call(path):
    code = """
    import os, signal, sys
    os.register_at_fork(after_in_parent=lambda: log.flush())  # as a handler could, before ours
    import streamr2
    log = streamr2.Buffer(sys.argv[1])
    log.predict(0, 1.0)
    os.fork() or os._exit(0)
    os._exit(0)
    """
    run(code, path)
    assert stored(path, 1).n == 1


def test_a_fork_while_other_threads_write_to_a_file(path):
    def write(first):
        for i in range(first, 900, 3):
            monitor.predict(i, 1.0)

    with sr.Monitor(path) as monitor:
        threads = [threading.Thread(target=write, args=(first,)) for first in range(3)]
        for thread in threads:
            thread.start()
        for i in range(900, 920):
            if not (child := os.fork()):
                try:
                    monitor.predict(i, 1.0)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
        for thread in threads:
            thread.join()
    assert stored(path, 920).n == 920
