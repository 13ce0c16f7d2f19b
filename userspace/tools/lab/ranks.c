// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Runs the command on every host, and watches over it. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lab.h"
#include "namespaces.h"
#include "process.h"

#define NEVER UINT64_MAX
#define NS_A_MS 1000000ULL
#define TERM_TO_KILL_MS 3000

struct rank {
	pid_t pid;
	uint64_t deadline_ms; /* for the signal below */
	int signal;
};

struct watch {
	struct lab *lab;
	struct rank ranks[XG_MAX_RANKS]; /* host by host; under MPI the first is mpirun */
	int count;
	int running;
	int interrupt;
};

static uint64_t now_ms(void)
{
	return lab_now_ns() / NS_A_MS;
}

static int ranks_per_host(const struct fabric *fabric)
{
	return fabric->jobs->local_ranks[fabric->jobs->rank_count - 1] + 1;
}

int rank_processes(const struct fabric *fabric)
{
	return fabric->host_count * ranks_per_host(fabric);
}

/* Hosts are dealt out to the jobs in turn. */
static const struct fabric_job *job_of(const struct fabric *fabric, int process)
{
	return &fabric->jobs[process / ranks_per_host(fabric) % fabric->job_count];
}

static int rank_of(const struct fabric *fabric, int process)
{
	int local = ranks_per_host(fabric);

	return process / local / fabric->job_count * local + process % local;
}

void rank_become(const struct fabric *fabric, int process, char **command)
{
	const struct fabric_job *job = job_of(fabric, process);
	int rank = rank_of(fabric, process);

	namespace_enter(fabric->hosts[job->hosts[rank]].name);
	lab_setenv("RANK", "%d", rank);
	lab_setenv("LOCAL_RANK", "%d", job->local_ranks[rank]);
	lab_setenv("LOCAL_WORLD_SIZE", "%d", ranks_per_host(fabric));
	lab_setenv("WORLD_SIZE", "%d", job->rank_count);
	lab_setenv("XGATHER_FABRIC", LAB_FABRIC_FILE);
	lab_setenv("XGATHER_JOB", "%s", job->name);
	lab_setenv("XGATHER_RUN_DIR", LAB_RUN_DIR);
	lab_setenv("XGATHER_STATS_FILE", LAB_STATS_FORMAT, job->name);
	process_exec(command);
}

static void launch(struct watch *watch)
{
	const struct lab *lab = watch->lab;

	watch->running = watch->count = lab->options.mpi ? 1 : rank_processes(lab->fabric);
	for (int process = 0; process < watch->count; process++) {
		pid_t pid = lab->options.mpi ? mpi_launch(lab) : process_fork();

		if (!pid)
			rank_become(lab->fabric, process, lab->options.command);
		watch->ranks[process] = (struct rank){ pid, NEVER, SIGTERM };
	}
}

/* Those of one job, or of all if it is NULL. */
static void end_ranks(struct watch *watch, const struct fabric_job *job, uint64_t deadline_ms)
{
	for (int process = 0; process < watch->count; process++) {
		struct rank *rank = &watch->ranks[process];

		if (rank->signal == SIGTERM && (!job || job == job_of(watch->lab->fabric, process)))
			rank->deadline_ms = MIN(rank->deadline_ms, deadline_ms);
	}
}

static void note_failure(struct watch *watch, int process, int status)
{
	const struct lab *lab = watch->lab;
	const struct fabric_job *job = job_of(lab->fabric, process);
	bool several = lab->fabric->job_count > 1;
	char name[2 * FABRIC_NAME_SIZE];

	snprintf(name, sizeof(name), "%d%s%s", rank_of(lab->fabric, process), several ? " of " : "",
		 several ? job->name : "");
	if (lab->options.mpi)
		lab_complain_of_exit("Open MPI's", "mpirun", status);
	else
		lab_complain_of_exit("rank", name, status);
	end_ranks(watch, job, now_ms() + lab->options.grace * 1000);
}

static void note_exit(struct watch *watch, pid_t pid, int status)
{
	for (int process = 0; process < watch->count; process++) {
		if (watch->ranks[process].pid != pid)
			continue;
		watch->ranks[process].pid = 0;
		watch->running--;
		if (status)
			note_failure(watch, process, status);
	}
	if (!watch->interrupt)
		daemons_note_exit(watch->lab, pid, status);
}

static void take_signals(struct watch *watch, int fd)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	while (read(fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo != SIGCHLD) {
			watch->interrupt = info.ssi_signo;
			end_ranks(watch, NULL, 0);
		} else if (waitpid(info.ssi_pid, &status, WNOHANG) > 0) {
			/* The signal names the first to end, which is the one to blame. */
			note_exit(watch, info.ssi_pid, status);
		}
	}
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		note_exit(watch, pid, status);
}

/* Returns the milliseconds until the next deadline, or -1. */
static int enforce_deadlines(struct watch *watch)
{
	uint64_t now = now_ms(), next = NEVER;

	for (struct rank *rank = watch->ranks; rank < watch->ranks + watch->count; rank++) {
		if (!rank->pid)
			continue;
		if (rank->deadline_ms <= now) {
			kill(rank->pid, rank->signal);
			*rank = (struct rank){ rank->pid, now + TERM_TO_KILL_MS, SIGKILL };
		}
		next = MIN(next, rank->deadline_ms);
	}
	return next == NEVER ? -1 : (int)(next - now);
}

static int open_signals(void)
{
	sigset_t signals;
	int fd;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
	if (fd < 0)
		lab_die("cannot watch for signals: %m");
	return fd;
}

int ranks_run(struct lab *lab)
{
	enum {
		SIGNALS,
		REQUESTS,
		CPU_TIME,
		WAITS
	};
	struct pollfd waits[WAITS] = {
		[SIGNALS] = { open_signals(), POLLIN, 0 },
		[REQUESTS] = { lab_listen(LAB_REQUEST_SOCKET, SOCK_SEQPACKET), POLLIN, 0 },
		[CPU_TIME] = { lab->cpu_time ? lab_listen(LAB_CPU_SOCKET, SOCK_STREAM) : -1, POLLIN,
			       0 },
	};
	struct watch watch = { .lab = lab };

	launch(&watch);
	while (watch.running) {
		int ready = poll(waits, WAITS, enforce_deadlines(&watch));

		if (ready > 0 && waits[REQUESTS].revents)
			disturb_serve(lab, waits[REQUESTS].fd);
		if (ready > 0 && waits[CPU_TIME].revents)
			cpu_time_serve(lab, waits[CPU_TIME].fd);
		take_signals(&watch, waits[SIGNALS].fd);
	}
	for (int i = 0; i < WAITS; i++)
		if (waits[i].fd >= 0)
			close(waits[i].fd);
	return watch.interrupt;
}
