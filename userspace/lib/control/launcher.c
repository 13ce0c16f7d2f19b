// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "launcher.h"
#include "xg_wire.h"

/* Slurm numbers its batch, extern and interactive steps from here up. */
#define FIRST_SPECIAL_STEP 0xfffffff0

/* Names of variables. */
struct launcher {
	const char *rank;
	const char *size;
	const char *local_size;
	const char *host_count;
	const char *ids[2];
};

static const struct launcher torchrun = {
	.rank = "RANK",
	.size = "WORLD_SIZE",
	.local_size = "LOCAL_WORLD_SIZE",
	.ids = { "TORCHELASTIC_RUN_ID" },
};
static const struct launcher mpirun = {
	.rank = "OMPI_COMM_WORLD_RANK",
	.size = "OMPI_COMM_WORLD_SIZE",
	.local_size = "OMPI_COMM_WORLD_LOCAL_SIZE",
	.ids = { "PMIX_NAMESPACE" },
};
static const struct launcher srun = {
	.rank = "SLURM_PROCID",
	.size = "SLURM_NTASKS",
	.host_count = "SLURM_STEP_NUM_NODES",
	.ids = { "SLURM_JOB_ID", "SLURM_STEP_ID" },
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

/* A batch script or an salloc shell has srun's variables too, but it is only one process. */
static bool is_slurm_task(void)
{
	const char *step = setting(NULL, "SLURM_STEP_ID") ?: setting(NULL, "SLURM_STEPID");

	if (!setting(NULL, srun.rank))
		return false;
	return step ? strtoul(step, NULL, 10) < FIRST_SPECIAL_STEP : !setting(NULL, "SLURM_JOB_ID");
}

/*
 * Launchers nest, and the inner one counts: srun may start mpirun, and either may start torchrun.
 */
static const struct launcher *find_launcher(void)
{
	if (setting(NULL, torchrun.rank))
		return &torchrun;
	if (setting(NULL, mpirun.rank))
		return &mpirun;
	return is_slurm_task() ? &srun : &torchrun;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	for (; text && *text; text++)
		hash = xg_mix(hash + (unsigned char)*text);
	return xg_mix(hash + 1);
}

int launch_read(struct launch *launch, const char *job_name)
{
	const struct launcher *launcher = find_launcher();
	int local_size = 0, host_count = 0;

	*launch = (struct launch){ .rank = -1,
				   .size = -1,
				   .rank_variable = launcher->rank,
				   .size_variable = launcher->size,
				   .id = hash_text(0, job_name) };
	if (read_count(launcher->rank, &launch->rank) ||
	    read_count(launcher->size, &launch->size) ||
	    read_count(launcher->local_size, &local_size) ||
	    read_count(launcher->host_count, &host_count))
		return -EINVAL;
	launch->one_host = local_size == launch->size || host_count == 1;
	for (size_t i = 0; i < sizeof(launcher->ids) / sizeof(*launcher->ids); i++)
		launch->id = hash_text(launch->id, setting(NULL, launcher->ids[i]));
	return 0;
}
