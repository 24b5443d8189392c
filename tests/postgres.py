"""A real PostgreSQL server in a temporary folder, listening only on a socket there."""

import contextlib
import glob
import os
import resource
import shutil
import subprocess
import tempfile

import psutil


def program(name):
    debian = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))
    return debian[-1] if debian else shutil.which(name)


class Server:
    def __init__(self, *settings):
        self.folder, self.settings = tempfile.mkdtemp(prefix="pg-"), settings
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--username=tester", "--auth=trust", "--no-sync", "--wal-segsize=1")
        self.url = self.url_of("tester")
        self.start()

    def url_of(self, user):
        return f"postgresql://{user}@/postgres?host={self.folder}"

    def _run(self, name, *arguments, **options):
        command = [program(name), "-D", f"{self.folder}/data", *arguments]
        subprocess.run(
            command,
            user=self.user,
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **options,
        )

    def start(self, largest_file=None):
        """The server takes a limit on the size of its files for a full disk."""
        settings = ["listen_addresses=''", f"unix_socket_directories={self.folder}", *self.settings]
        options = " ".join(f"-c {setting}" for setting in settings)
        limit = largest_file and (
            lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file,) * 2)
        )
        self._run(
            "pg_ctl", "start", "-w", "-l", f"{self.folder}/log", "-o", options, preexec_fn=limit
        )

    def signal(self, number):
        """Send a signal to all its processes, such as SIGSTOP to freeze it."""
        with open(f"{self.folder}/data/postmaster.pid") as file:
            main = psutil.Process(int(file.readline()))
        for process in (main, *main.children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self.folder)
