// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "common/error.h"
#include "common/hash.h"
#include "launcher.h"
#include "xg_wire.h"

/* Slurm numbers its batch, extern and interactive steps from here up. */
#define FIRST_SPECIAL_STEP 0xfffffff0

/* The names of the variables that a launcher sets. */
struct launcher {
	const char *rank;
	const char *sizes[2]; /* the first that is set counts, and WORLD_SIZE if neither is */
	const char *local_rank;
	const char *local_size;
	const char *host_count; /* read only if local_size isn't set */
	const char *ids[2];
	const char *socket;   /* a descriptor that leads to the launcher's process on this host */
	bool (*counts)(void); /* for a launcher whose variables are also set at other times */
};

const char *setting(const char *option, const char *variable)
{
	const char *value = option ?: variable ? getenv(variable) : NULL;

	return value && *value ? value : NULL;
}

int read_count(const char *variable, int *value)
{
	const char *text = setting(NULL, variable);
	char *end;
	long number;

	if (!text)
		return 0;
	number = strtol(text, &end, 10);
	if (*end || number < 0 || number > INT32_MAX)
		return error_set(-EINVAL, "%s is \"%s\", not a whole number", variable, text);
	*value = (int)number;
	return 0;
}

static bool starts_with(const char *variable, const char *prefix)
{
	return !strncmp(getenv(variable) ?: "", prefix, strlen(prefix));
}

/* srun sets PMIx's variables beside its own, and so does MPI_Init() in a process that is alone. */
static bool is_pmix_task(void)
{
	return !starts_with("PMIX_NAMESPACE", "slurm.") &&
	       !starts_with("OMPI_MCA_ess", "singleton");
}

/* A batch script or an salloc shell has srun's variables too, but it is only one process. */
static bool is_slurm_task(void)
{
	const char *step = setting(NULL, "SLURM_STEP_ID") ?: setting(NULL, "SLURM_STEPID");

	if (step)
		return strtoul(step, NULL, 10) < FIRST_SPECIAL_STEP;
	return setting(NULL, "SLURM_STEP_NUM_TASKS") || !starts_with("SLURM_PROCID", "0") ||
	       !setting(NULL, "SLURM_JOB_ID");
}

/* Launchers nest, and the inner one counts: srun may start mpirun, and either may start torchrun.
 */
static const struct launcher launchers[] = {
	/* torchrun, or variables set by hand */
	{ .rank = "RANK",
	  .local_rank = "LOCAL_RANK",
	  .local_size = "LOCAL_WORLD_SIZE",
	  .ids = { "TORCHELASTIC_RUN_ID" } },
	/* Open MPI */
	{ .rank = "OMPI_COMM_WORLD_RANK",
	  .sizes = { "OMPI_COMM_WORLD_SIZE" },
	  .local_rank = "OMPI_COMM_WORLD_LOCAL_RANK",
	  .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
	  .ids = { "PMIX_NAMESPACE" } },
	/* MVAPICH's mpirun_rsh */
	{ .rank = "MV2_COMM_WORLD_RANK",
	  .sizes = { "MV2_COMM_WORLD_SIZE" },
	  .local_rank = "MV2_COMM_WORLD_LOCAL_RANK",
	  .local_size = "MV2_COMM_WORLD_LOCAL_SIZE",
	  .ids = { "MPIRUN_ID" } },
	/* Flux */
	{ .rank = "FLUX_TASK_RANK",
	  .sizes = { "FLUX_JOB_SIZE" },
	  .local_rank = "FLUX_TASK_LOCAL_ID",
	  .host_count = "FLUX_JOB_NNODES",
	  .ids = { "FLUX_JOB_ID" } },
	/* Hydra, which is the mpiexec of MPICH, Intel MPI and MVAPICH; and srun --mpi=pmi2 */
	{ .rank = "PMI_RANK",
	  .sizes = { "PMI_SIZE" },
	  .local_rank = "MPI_LOCALRANKID",
	  .local_size = "MPI_LOCALNRANKS",
	  .host_count = "SLURM_STEP_NUM_NODES",
	  .ids = { "PMI_JOBID" },
	  .socket = "PMI_FD" },
	/* Hydra with -pmi-port */
	{ .rank = "PMI_ID",
	  .sizes = { "PMI_SIZE" },
	  .local_rank = "MPI_LOCALRANKID",
	  .local_size = "MPI_LOCALNRANKS" },
	/* Cray's PALS and ALPS */
	{ .rank = "PALS_RANKID",
	  .sizes = { "PMI_SIZE", "SLURM_STEP_NUM_TASKS" },
	  .local_rank = "PALS_LOCAL_RANKID",
	  .local_size = "PALS_LOCAL_SIZE",
	  .ids = { "PALS_APID" } },
	{ .rank = "ALPS_APP_PE", .sizes = { "PMI_SIZE" }, .ids = { "ALPS_APP_ID" } },
	/* Any other that speaks PMIx */
	{ .rank = "PMIX_RANK", .ids = { "PMIX_NAMESPACE" }, .counts = is_pmix_task },
	/* srun. SLURM_NTASKS may be the size of the whole allocation. */
	{ .rank = "SLURM_PROCID",
	  .sizes = { "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS" },
	  .local_rank = "SLURM_LOCALID",
	  .host_count = "SLURM_STEP_NUM_NODES",
	  .ids = { "SLURM_JOB_ID", "SLURM_STEP_ID" },
	  .counts = is_slurm_task },
};

static const struct launcher *find_launcher(void)
{
	for (size_t i = 0; i < sizeof(launchers) / sizeof(*launchers); i++)
		if (setting(NULL, launchers[i].rank) &&
		    (!launchers[i].counts || launchers[i].counts()))
			return &launchers[i];
	return &launchers[0];
}

static const char *size_variable(const struct launcher *launcher)
{
	for (size_t i = 0; i < sizeof(launcher->sizes) / sizeof(*launcher->sizes); i++)
		if (setting(NULL, launcher->sizes[i]))
			return launcher->sizes[i];
	return "WORLD_SIZE";
}

/* Hydra gives a job no name. On one host, the process id of its proxy serves as one. */
static uint64_t launcher_pid(const struct launcher *launcher)
{
	struct ucred peer = {};
	socklen_t size = sizeof(peer);
	int fd = -1;

	if (!setting(NULL, launcher->ids[0]) && !read_count(launcher->socket, &fd) && fd >= 0)
		getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	return peer.pid;
}

static int read_launcher(struct launch *launch, const struct launcher *launcher)
{
	int local_size = -1, host_count = 0;

	*launch = (struct launch){ .rank = -1,
				   .size = -1,
				   .local_rank = -1,
				   .rank_source = launcher->rank,
				   .size_source = size_variable(launcher) };
	if (read_count(launch->rank_source, &launch->rank) ||
	    read_count(launch->size_source, &launch->size) ||
	    read_count(launcher->local_rank, &launch->local_rank) ||
	    read_count(launcher->local_size, &local_size) ||
	    read_count(launcher->host_count, &host_count))
		return -EINVAL;
	launch->one_host = local_size < 0 ? host_count == 1 : local_size == launch->size;
	return 0;
}

int launch_read(struct launch *launch, const struct xg_job_opts *opts)
{
	const struct launcher *launcher = find_launcher();
	bool same_job = true;

	if (read_launcher(launch, launcher))
		return -EINVAL;
	if (opts->rank) {
		launch->rank = *opts->rank;
		launch->chosen = true;
		launch->rank_source = "the rank";
	}
	if (opts->world_size) {
		if (*opts->world_size < 1)
			return error_set(-EINVAL, "the world size is %d", *opts->world_size);
		/* Otherwise the launcher started other processes, such as these ranks' parents. */
		same_job = launch->size == *opts->world_size;
		launch->size = *opts->world_size;
		launch->size_source = "the world size";
	}
	launch->one_host &= same_job;
	launch->id = hash_text(0, setting(opts->name, "XGATHER_JOB"));
	for (size_t i = 0; i < sizeof(launcher->ids) / sizeof(*launcher->ids); i++)
		launch->id = hash_text(launch->id, same_job ? setting(NULL, launcher->ids[i]) : "");
	if (launch->one_host)
		launch->id += launcher_pid(launcher);
	return 0;
}

void launch_report_unused_tasks(void)
{
	int tasks = 0;

	if (!read_count("SLURM_NTASKS", &tasks) && tasks > 1)
		fprintf(stderr,
			"xgather: running one rank; to use the Slurm job's %d tasks, start the program with srun\n",
			tasks);
}
