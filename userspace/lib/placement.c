// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Works out which rank of which job this process is. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "fabric/fabric.h"
#include "job.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define DEFAULT_WAIT_LIMIT (3600 * SECOND)
#define LONGEST_TIMEOUT_SECONDS 86400

static const char *setting(const char *option, const char *variable)
{
	const char *value = option ?: getenv(variable);

	return value && *value ? value : NULL;
}

/* Leaves *value alone when the variable isn't set. */
static int read_count(const char *variable, int *value)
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

static int read_deadlines(const struct xg_job_opts *opts, struct engine_config *config)
{
	const char *text = setting(NULL, "XGATHER_TIMEOUT");

	config->wait_limit = opts->wait_ms ? opts->wait_ms * MS : DEFAULT_WAIT_LIMIT;
	config->timeout = opts->timeout_ms ? opts->timeout_ms * MS : DEFAULT_TIMEOUT;
	if (text && !opts->timeout_ms) {
		char *end;
		double seconds = strtod(text, &end);

		if (*end || !(seconds > 0 && seconds <= LONGEST_TIMEOUT_SECONDS))
			return error_set(
				-EINVAL,
				"XGATHER_TIMEOUT is \"%s\", not a number of seconds up to %d", text,
				LONGEST_TIMEOUT_SECONDS);
		config->timeout = (uint64_t)(seconds * SECOND);
	}
	return 0;
}

static int place_in_job(const struct fabric *fabric, const char *path, const char *name,
			struct placement *placement)
{
	struct engine_config *config = &placement->engine;
	int index = name ? fabric_find_job(fabric, name) : 0;
	const struct fabric_job *job;

	if (index < 0)
		return error_set(-EINVAL, "%s has no job named \"%s\"", path, name);
	if (!name && fabric->job_count != 1)
		return error_set(-EINVAL, "%s has %d jobs: name one in XGATHER_JOB", path,
				 fabric->job_count);
	job = &fabric->jobs[index];
	if (config->size >= 0 && config->size != job->rank_count)
		return error_set(-EINVAL, "WORLD_SIZE is %d, but job %s of %s has %d ranks",
				 config->size, job->name, path, job->rank_count);
	if (config->rank < 0 || config->rank >= job->rank_count)
		return error_set(-EINVAL, "RANK must be from 0 to %d for job %s of %s",
				 job->rank_count - 1, job->name, path);
	placement->addresses = calloc(job->rank_count, sizeof(*placement->addresses));
	if (!placement->addresses)
		return error_set(-ENOMEM, "out of memory");
	for (int rank = 0; rank < job->rank_count; rank++)
		placement->addresses[rank] = fabric->hosts[job->hosts[rank]].address;
	placement->udp_port = job->udp_port;
	config->addresses = placement->addresses;
	config->size = job->rank_count;
	config->pkey = job->key;
	config->mtu = fabric->mtu;
	return 0;
}

static int place_alone(struct engine_config *config)
{
	if (config->rank > 0 || config->size > 1)
		return error_set(-EINVAL,
				 "a job of several ranks needs a fabric file: set XGATHER_FABRIC");
	config->rank = 0;
	config->size = 1;
	config->mtu = XG_MAX_PACKET;
	return 0;
}

int placement_find(const struct xg_job_opts *opts, struct placement *placement)
{
	const char *path = setting(opts->fabric, "XGATHER_FABRIC");
	struct engine_config *config = &placement->engine;
	char error[FABRIC_ERROR_SIZE];
	struct fabric *fabric;
	int err;

	*placement = (struct placement){
		.engine = { .rank = -1, .size = -1, .per_row = opts->per_row }
	};
	if (opts->rank)
		config->rank = *opts->rank;
	else if (read_count("RANK", &config->rank) || read_count("WORLD_SIZE", &config->size))
		return -EINVAL;
	if (read_deadlines(opts, config))
		return -EINVAL;
	if (getrandom(&config->seed, sizeof(config->seed), 0) != sizeof(config->seed))
		return error_set(-EIO, "cannot get random numbers: %m");
	if (!path)
		return place_alone(config);
	fabric = fabric_load(path, error);
	if (!fabric)
		return error_set(-EINVAL, "%s", error);
	err = place_in_job(fabric, path, setting(opts->name, "XGATHER_JOB"), placement);
	fabric_free(fabric);
	return err;
}
