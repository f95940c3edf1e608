"""A real Slurm cluster of three nodes on this machine, for scripts/try_slurm.py.

It must run in network, mount and process namespaces of its own. The only network is then loopback,
the machine's Slurm and munge files are hidden and untouched, and every daemon ends with the trial.
"""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

NODES = ("node1", "node2", "node3")
_CONFIGURATION = """\
ClusterName=trial
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SlurmdTimeout=40
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
AuthInfo=cred_expire=20
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
NodeName=node[1-3] Port=[17001-17003] CPUs=1 RealMemory=128000 State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 MaxTime=INFINITE State=UP
"""
APART = ["--pid", "--fork", "--mount-proc", "--kill-child"]
"""With these options, everything that `unshare` starts dies when it does."""


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.5)


class Cluster:
    """Each node runs one job at a time, as a node with one GPU would."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._nodes = folder, dict[str, subprocess.Popen[bytes]]()
        host = socket.gethostname().partition(".")[0]
        run("ip", "link", "set", "lo", "up")
        run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # Slurm needs a second address.
        (folder / "hosts").write_text(f"127.0.0.1 localhost {host} {' '.join(NODES)}\n")
        run("mount", "--bind", folder / "hosts", "/etc/hosts")
        for private in ("/etc/slurm", "/run/munge"):  # Snakemake's jobs look only in these places.
            Path(private).mkdir(exist_ok=True)
            run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", private)
        Path("/etc/slurm/slurm.conf").write_text(_CONFIGURATION.format(host=host, folder=folder))
        (folder / "state").mkdir()
        (key := folder / "munge.key").write_bytes(os.urandom(1024))
        key.chmod(0o400)
        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "log", "pid", "seed"))
        run("munged", "--force", *files)
        self._daemon("slurmctld", ["slurmctld", "-D"])
        self.start_nodes()

    def _daemon(self, name: str, command: list[str]) -> subprocess.Popen[bytes]:
        with (self._folder / f"{name}.log").open("a") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)

    def start_nodes(self) -> None:
        """Start the nodes that are not running, and wait until all three are idle."""
        for node in (node for node in NODES if node not in self._nodes):
            (self._folder / "spool" / node).mkdir(parents=True, exist_ok=True)
            boot = f"hostname {node}; slurmd -D -b -N {node}; exit"
            self._nodes[node] = self._daemon(node, ["unshare", "--uts", *APART, "sh", "-c", boot])

        def all_idle() -> bool:
            for node in (node for node in NODES if self._nodes[node].poll() is not None):
                sys.exit(f"{node} did not start:\n" + (self._folder / f"{node}.log").read_text())
            command = ["sinfo", "--noheader", "--Node", "--partition=main", "--format=%t"]
            return subprocess.run(command, capture_output=True).stdout.split() == [b"idle"] * 3

        wait_for(all_idle, "three idle nodes")

    def lose(self, node: str) -> None:
        """Kill every process of a node at once, as a power cut would. Slurm is not told."""
        self._nodes.pop(node).kill()
