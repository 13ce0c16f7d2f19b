#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Jobs that a launcher starts, and jobs with no fabric file."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import ktap
from lookups import LOOKUP, checked_sums, random_bags, random_table, write_inputs
from programs import lab_command

NOTICE = "unaccelerated"
# Each script runs on every host. There $HOST is its number, and "$@" is the lookup.
PROLOGUE = """set -e; HOST=$RANK FABRIC=$XGATHER_FABRIC
unset RANK WORLD_SIZE XGATHER_FABRIC XGATHER_JOB
export MASTER_ADDR=10.0.0.1
# start N RANK... starts some ranks of a job of N.
start() { size=$1; shift; for rank; do RANK=$rank WORLD_SIZE=$size "${lookup[@]}" & done; }
finish() { for pid in $(jobs -p); do wait $pid; done; }
lookup=("$@")
# Makes the ranks that start next take their names from the file hosts$HOST.
own_names() {
    lookup=(unshare -m sh -c 'mount --bind $0 /etc/hosts && exec "$@"' hosts$HOST "${lookup[@]}")
}
ipv6() {
    echo 0 | tee /proc/sys/net/ipv6/conf/{eth0,lo}/disable_ipv6 >/dev/null
    ip address add fd00::$((HOST + 1))/64 dev eth0 nodad
}
"""


def launch(hosts, script, *lab):
    write_inputs(random_table(500, 70), random_bags(3000, 500))
    command = lab_command(hosts, [*lab, "--report", "report.json"],
                          ["bash", "-c", PROLOGUE + script, "bash", *LOOKUP, "--json"])
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=90,
                          stdin=subprocess.DEVNULL, check=False)


def succeeds(hosts, ranks, script, *lab, notices=1):
    """Return the lab's report."""
    result = launch(hosts, script, *lab)
    assert result.returncode == 0 and result.stderr.count(NOTICE) == notices, result
    assert f'"ranks":{ranks},' in result.stdout.replace(" ", ""), result
    checked_sums()
    return json.loads(Path("report.json").read_text())


def fails(hosts, script, cause, count=1):
    result = launch(hosts, "export XGATHER_TIMEOUT=1\n" + script, "--switch", "bridge")
    assert result.returncode and result.stderr.count(cause) == count, result
    assert result.stderr.count("xgather lookup:") == count, result
    assert NOTICE not in result.stderr and not os.path.exists("sums.npy"), result


def torchrun(ranks_a_host):
    return (f"torchrun --nnodes 2 --nproc_per_node {ranks_a_host} --node_rank $HOST --no_python "
            '--master_addr 10.0.0.1 --monitor_interval 0.1 --redirects 2 --tee 2 "$@"')


def test_torchrun_with_two_ranks_on_each_host():
    succeeds(2, 4, torchrun(2))


def test_torchrun_with_a_fabric_file():
    report = succeeds(2, 2, "XGATHER_FABRIC=$FABRIC " + torchrun(1), notices=0)
    assert report["cache_hits"], report


def test_mpirun_across_hosts():
    assert not succeeds(3, 3, '"$@"', "--mpi")["cache_hits"]
    assert succeeds(3, 3, 'XGATHER_FABRIC=$FABRIC "$@"', "--mpi", notices=0)["cache_hits"]


def test_mpirun_on_one_host_needs_no_setting():
    succeeds(1, 3, "unset MASTER_ADDR; mpirun --allow-run-as-root --oversubscribe -np 3 "
             '-x SLURM_PROCID=0 -x SLURM_NTASKS=9 "$@"')


def test_slurm_tasks_and_batch_scripts():
    task = 'SLURM_PROCID=$HOST SLURM_NTASKS=3 "$@"'
    succeeds(3, 3, task)
    succeeds(3, 3, "SLURM_JOB_ID=7 SLURM_STEP_ID=0 " + task)
    for shell in "", "SLURM_STEP_ID=4294967290":
        result = launch(1, f"SLURM_JOB_ID=7 {shell} {task}")
        assert not result.returncode and "start the program with srun" in result.stderr, result
        assert json.loads(result.stdout)["ranks"] == 1, result


def test_the_size_of_a_slurm_step_is_its_own():
    step = ("SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_PROCID=$HOST SLURM_STEP_NUM_TASKS=2 "
            "SLURM_STEP_NUM_NODES=2")
    for others in ("SLURM_NTASKS=1", "SLURM_NTASKS=8", "SLURM_STEP_ID=",
                   "PMI_RANK=$HOST PMI_SIZE=2 PMI_JOBID=7.1",
                   "PMIX_RANK=$HOST PMIX_NAMESPACE=slurm.pmix.7.1", "PALS_RANKID=$HOST"):
        succeeds(2, 2, f'{step} {others} "$@"', "--switch", "bridge")


def test_mpich():
    succeeds(1, 3, 'unset MASTER_ADDR; SLURM_PROCID=0 SLURM_NTASKS=1 mpiexec.hydra -n 3 "$@"')
    # Its jobs have no names, yet two on one host must not meet each other.
    succeeds(1, 2, """
        unset MASTER_ADDR
        mpiexec.hydra -n 2 sh -c 'sleep 0.$((3 * PMI_RANK)); exec "$@"' sh "${@/#sums/other}" &
        mpiexec.hydra -n 2 "$@"; finish""", notices=2)
    result = launch(1, 'mpiexec.hydra -pmi-port -n 2 "$@"')
    assert result.returncode and "WORLD_SIZE must be set" in result.stderr, result


def test_the_variables_of_other_launchers():
    for rank, size in [("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE"),
                       ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"), ("PALS_RANKID", "WORLD_SIZE"),
                       ("ALPS_APP_PE", "WORLD_SIZE"), ("PMIX_RANK", "WORLD_SIZE")]:
        succeeds(2, 2, f'{rank}=$HOST {size}=2 "$@"', "--switch", "bridge")
        fails(1, f'{rank}=0 "$@"', f"{rank} is 0, so WORLD_SIZE must be set")
    succeeds(1, 1, 'PMIX_RANK=0 OMPI_MCA_ess=singleton "$@"', notices=0)


def test_many_ranks_on_a_hostile_network():
    faults = ["--loss", 0.05, "--duplicate", 0.05, "--reorder", 0.05, "--corrupt", 0.02]
    succeeds(3, 27, "start 27 $(seq $HOST 3 26); finish", *faults)


def test_ipv6():
    succeeds(2, 4, """
        ipv6
        MASTER_ADDR=[fd00::1] start 4 $HOST $((HOST + 2)); finish""")


def test_a_name_that_is_loopback_on_its_own_host():
    Path("hosts0").write_text("127.0.1.1 first\n")
    Path("hosts1").write_text("10.0.0.1 first\n")
    succeeds(2, 4, """
        own_names
        sleep 0.$((HOST * 3))
        MASTER_ADDR=first start 4 $HOST $((HOST + 2)); finish""")


def test_wildcard_and_loopback_addresses():
    for address in "0.0.0.0", "::", "::ffff:127.0.0.1":
        succeeds(1, 2, f"MASTER_ADDR={address} start 2 0 1; finish", "--switch", "bridge")
    for first, second in ("localhost", "10.0.0.1"), ("0.0.0.0", "10.0.0.1"), ("::1", "fd00::1"):
        succeeds(2, 4, f"""
            ipv6; addresses=({first} {second})
            MASTER_ADDR=${{addresses[HOST]}} start 4 $HOST $((HOST + 2)); finish""")
    fails(2, 'test $HOST = 0 || MASTER_ADDR=localhost RANK=1 WORLD_SIZE=2 "$@"', "loopback address")


def test_a_name_of_which_only_some_addresses_work():
    """One is nobody's, one has no route, and one is rank 0's but out of rank 2's reach."""
    for host in range(3):
        Path(f"hosts{host}").write_text("".join(
            f"{address} first\n" for address in ["10.0.0.77", "9.0.0.1", "9.9.0.1", "fd00::1"]))
    succeeds(3, 3, """
        ipv6; own_names
        test $HOST = 2 || ip address add 9.9.0.$((HOST + 1))/24 dev eth0
        sleep 0.$((HOST / 2 * 3))
        MASTER_ADDR=first start 3 $HOST; finish""", "--switch", "bridge")


def test_a_name_that_is_published_or_corrected_late():
    Path("hosts0").write_text("")
    Path("hosts1").write_text("10.0.0.77 first\n")
    succeeds(2, 2, """
        own_names; MASTER_ADDR=first start 2 $HOST
        sleep 0.5; echo 10.0.0.1 first >hosts$HOST; finish""")


def test_a_late_rank_is_reported_and_joins():
    started = time.monotonic()
    result = launch(3, """
        until test $HOST != 2 || test "$(cat errors? | grep -c waited)" = 2; do sleep 0.2; done
        RANK=$HOST WORLD_SIZE=3 "$@" 2>errors$HOST""")
    assert not result.returncode and time.monotonic() - started > 30, result
    checked_sums()
    for rank in 0, 1:
        errors = Path(f"errors{rank}").read_text()
        assert errors.count(f"rank {rank} has waited 30 s in xg_join() for rank 2") == 1, errors


def test_the_wait_outranks_the_time_out():
    succeeds(2, 2, "sleep $((HOST * 3)); XGATHER_TIMEOUT=2 XGATHER_WAIT=60 start 2 $HOST; finish")
    fails(1, "XGATHER_WAIT=0.2 start 12 0; finish",
          "ranks 1, 2, 3, 4, 5, 6, 7, 8 and 3 more did not join within 0.2 s")


def test_a_rank_notices_that_rank_0_has_died():
    fails(2, """
        export XGATHER_WAIT=60 RANK=$HOST WORLD_SIZE=3
        test $HOST = 0 || exec "$@"
        timeout --foreground 2 "$@" || true""", "rank 0 (10.0.0.1) has been silent for 1 s")


def test_a_rank_of_another_wire_version_is_refused():
    Path("old.py").write_text("""
import socket, struct
def mix(x):
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        x = (x ^ x >> shift) * factor % 2 ** 64
    return x
job = mix(mix(mix(1) + 1) + 1)
question = struct.pack("<4sBBHHHHHQQ480x", b"xgrv", 1, 0, 1, 2, 0, 1280, 0, job, 5)
with socket.socket(type=socket.SOCK_DGRAM) as asker:
    asker.settimeout(0.05)
    for _ in range(400):
        asker.sendto(question, ("10.0.0.1", 1234))
        try:
            answer = asker.recv(512)
            break
        except TimeoutError:
            pass
assert answer[4:6] == bytes([1, 5]) and b"speaks wire version 1" in answer
open("told", "w")
""")
    fails(2, f"""
        test $HOST = 0 || exec {sys.executable} old.py
        XGATHER_WAIT=30 MASTER_PORT=1234 start 2 0; finish""",
          "rank 1 (10.0.0.2) speaks wire version 1, but rank 0 speaks")
    assert Path("told").exists()


def test_it_listens_only_on_the_master_address():
    succeeds(1, 2, """
        MASTER_PORT=1234 start 2 0
        until ss -Hlntu >sockets && test -s sockets; do sleep 0.01; done
        MASTER_PORT=1234 start 2 1; finish""")
    assert Path("sockets").read_text().split()[::4] == ["udp", "10.0.0.1:1234"]


def test_small_mtus_on_the_path_and_at_a_host():
    start = "start 3 $HOST; finish"
    succeeds(3, 3, '"$1" lab exec s0 ip link set p$HOST mtu 1280\n' + start, "--switch", "bridge",
             "--offload", "off")
    succeeds(3, 3, "test $HOST != 2 || ip link set eth0 mtu 700\n" + start, "--switch", "bridge",
             "--offload", "off")


def test_it_avoids_the_ports_of_switches():
    report = succeeds(3, 3, """
        echo 4780 4860 >/proc/sys/net/ipv4/ip_local_port_range
        MASTER_PORT=4792 start 3 $HOST; finish""")
    assert not any(count for name, count in report["switch_total"].items() if "drop" in name)


def test_two_jobs_on_the_same_hosts():
    succeeds(2, 2, """
        XGATHER_JOB=a start 2 $HOST
        lookup=("${lookup[@]/sums.npy/other.npy}")
        XGATHER_JOB=b start 2 $HOST; finish""", notices=2)
    os.rename("other.npy", "sums.npy")
    checked_sums()


def test_a_rank_of_another_job_is_turned_away():
    succeeds(2, 2, """
        export MASTER_PORT=1234
        test $HOST = 0 || XGATHER_JOB=other RANK=1 WORLD_SIZE=2 "$@" 2>refusal || true
        start 2 $HOST; finish""")
    assert "another job" in Path("refusal").read_text()


def test_the_missing_rank_is_named():
    fails(3, "start 4 $((HOST * 3 / 2)); finish", "rank 2 did not join within 1 s")
    fails(2, "start 3 $((HOST + 1)); finish", "rank 0 (10.0.0.1, UDP port", 2)


def test_ranks_that_contradict_each_other():
    fails(2, "start $((HOST + 2)) $HOST; finish", "has 3 ranks for rank 1, but 2 for rank 0")
    fails(3, "start 3 $((HOST > 0)); finish", "two processes are rank 1")


def test_bad_settings():
    for settings, cause in [
        ("MASTER_ADDR=", "needs rank 0's host in MASTER_ADDR"),
        ("MASTER_ADDR=10.0.0.9", "MASTER_ADDR must be rank 0's host"),
        ("MASTER_ADDR=a..b", 'cannot find the address of "a..b"'),
        ("MASTER_ADDR=first:29500", "not a host's name or address"),
        ("RANK=1 MASTER_ADDR=9.0.0.1", "cannot reach 9.0.0.1"),
        ("WORLD_SIZE=", "RANK is 0, so WORLD_SIZE must be set"),
        ("XGATHER_WAIT=soon", 'XGATHER_WAIT is "soon"'),
        ("MASTER_PORT=65536", "MASTER_PORT must be from 1 to 65535"),
        ("RANK=2", "WORLD_SIZE is 2, so RANK must be set, from 0 to 1"),
        ("RANK=x", 'RANK is "x"'),
        ("WORLD_SIZE=1025", "from 1 to 1024"),
    ]:
        fails(1, f'RANK=0 WORLD_SIZE=2 {settings} "$@"', cause)


ktap.run_tests(globals())
