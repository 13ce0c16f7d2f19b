// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Works out which rank of which job this process is. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "common/fabric/fabric.h"
#include "rendezvous.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define DEFAULT_WAIT_LIMIT (3600 * SECOND)
#define LONGEST_TIMEOUT_SECONDS 86400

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

static int take_rank(struct placement *placement, const struct launch *launch, int size)
{
	placement->addresses = calloc(size, sizeof(*placement->addresses));
	if (!placement->addresses)
		return error_set(-ENOMEM, "out of memory");
	placement->engine.addresses = placement->addresses;
	placement->engine.rank = launch->rank;
	placement->engine.size = size;
	return 0;
}

static union endpoint endpoint_of(const struct fabric *fabric, const struct fabric_job *job,
				  int rank)
{
	const struct fabric_host *host = &fabric->hosts[job->hosts[rank]];
	union endpoint endpoint = { .v6.sin6_family = fabric->ipv6 ? AF_INET6 : AF_INET };

	if (fabric->ipv6)
		endpoint.v6.sin6_addr = host->address6;
	else
		endpoint.v4.sin_addr = host->address;
	endpoint_set_port(&endpoint, job->udp_port);
	return endpoint;
}

static int place_in_job(const struct fabric *fabric, const char *path, const char *name,
			const struct launch *launch, struct placement *placement)
{
	int index = name ? fabric_find_job(fabric, name) : 0;
	const struct fabric_job *job;

	if (index < 0)
		return error_set(-EINVAL, "%s has no job named \"%s\"", path, name);
	if (!name && fabric->job_count != 1)
		return error_set(-EINVAL, "%s has %d jobs: name one in XGATHER_JOB", path,
				 fabric->job_count);
	job = &fabric->jobs[index];
	if (launch->size >= 0 && launch->size != job->rank_count)
		return error_set(-EINVAL, "%s is %d, but job %s of %s has %d ranks",
				 launch->size_variable, launch->size, job->name, path,
				 job->rank_count);
	if (launch->rank < 0 || launch->rank >= job->rank_count)
		return error_set(-EINVAL, "%s must be from 0 to %d for job %s of %s",
				 launch->rank_variable, job->rank_count - 1, job->name, path);
	if (take_rank(placement, launch, job->rank_count))
		return -ENOMEM;
	for (int rank = 0; rank < job->rank_count; rank++)
		placement->addresses[rank] = endpoint_of(fabric, job, rank);
	placement->engine.pkey = job->key;
	placement->engine.mtu = fabric_ipv4_mtu(fabric);
	if (job->rank_count == 1)
		return 0;
	placement->fd = endpoint_bind(&placement->addresses[launch->rank], launch->rank);
	return MIN(placement->fd, 0);
}

static int place_without_fabric(const struct launch *launch, struct placement *placement)
{
	if (launch->rank <= 0 && launch->size <= 1) {
		placement->engine.size = 1;
		placement->engine.mtu = XG_MAX_PACKET;
		return 0;
	}
	if (launch->size < 1 || launch->size > XG_MAX_RANKS)
		return error_set(-EINVAL, "%s must be set, from 1 to %d", launch->size_variable,
				 XG_MAX_RANKS);
	if (launch->rank < 0 || launch->rank >= launch->size)
		return error_set(-EINVAL, "%s is %d, so %s must be set, from 0 to %d",
				 launch->size_variable, launch->size, launch->rank_variable,
				 launch->size - 1);
	placement->may_fragment = true;
	return take_rank(placement, launch, launch->size) ?: rendezvous_run(placement, launch);
}

int placement_find(const struct xg_job_opts *opts, struct placement *placement)
{
	const char *path = setting(opts->fabric, "XGATHER_FABRIC");
	const char *name = setting(opts->name, "XGATHER_JOB");
	struct engine_config *config = &placement->engine;
	struct fabric *fabric;
	struct launch launch;
	int err;

	*placement = (struct placement){ .engine.per_row = opts->per_row, .fd = -1 };
	if (launch_read(&launch, name) || read_deadlines(opts, config))
		return -EINVAL;
	if (opts->rank) {
		launch.rank = *opts->rank;
		launch.rank_variable = "the rank";
		/* The fabric's job need not be the one that the launcher started. */
		launch.size = path ? -1 : launch.size;
	}
	if (getrandom(&config->seed, sizeof(config->seed), 0) != sizeof(config->seed))
		return error_set(-EIO, "cannot get random numbers: %m");
	if (!path)
		return place_without_fabric(&launch, placement);
	fabric = fabric_load(path);
	if (!fabric)
		return errno == ENOMEM ? -ENOMEM : -EINVAL;
	err = place_in_job(fabric, path, name, &launch, placement);
	fabric_free(fabric);
	return err;
}
