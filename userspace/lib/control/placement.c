// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Works out which rank of which job this process is. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/fabric/fabric.h"
#include "common/hash.h"
#include "rendezvous.h"

#define DEFAULT_TIMEOUT (10 * SECOND)
#define DEFAULT_WAIT_LIMIT (3600 * SECOND)
#define LONGEST_TIMEOUT_SECONDS 86400
#define LONGEST_WAIT_SECONDS (49 * 86400) /* about what wait_ms can hold */

/* Sets *duration to the option, or else the variable, or else 0. */
static int read_duration(uint32_t option_ms, const char *variable, int longest_seconds,
			 uint64_t *duration)
{
	const char *text = option_ms ? NULL : setting(NULL, variable);
	double given;
	char *end;

	*duration = option_ms * MS;
	if (!text)
		return 0;
	given = strtod(text, &end);
	if (*end || !(given > 0 && given <= longest_seconds))
		return error_set(-EINVAL, "%s is \"%s\", not a number of seconds up to %d",
				 variable, text, longest_seconds);
	*duration = max((uint64_t)(given * SECOND), 1);
	return 0;
}

static int read_deadlines(const struct xg_job_opts *opts, struct job_config *config)
{
	uint64_t timeout, wait;

	if (read_duration(opts->timeout_ms, "XGATHER_TIMEOUT", LONGEST_TIMEOUT_SECONDS, &timeout) ||
	    read_duration(opts->wait_ms, "XGATHER_WAIT", LONGEST_WAIT_SECONDS, &wait))
		return -EINVAL;
	config->timeout = timeout ?: DEFAULT_TIMEOUT;
	config->wait_limit = wait ?: DEFAULT_WAIT_LIMIT;
	config->join_limit = wait ?: timeout ?: DEFAULT_WAIT_LIMIT;
	return 0;
}

static int read_host_cache(const struct xg_job_opts *opts, struct job_config *config)
{
	int megabytes = -1;

	if (!opts->host_cache_bytes && read_count("XGATHER_HOST_CACHE", &megabytes))
		return -EINVAL;
	config->host_cache_bytes = opts->host_cache_bytes
					   ? min(*opts->host_cache_bytes, EVEN_SHARE - 1)
				   : megabytes < 0 ? EVEN_SHARE
						   : (uint64_t)megabytes << 20;
	return 0;
}

static int read_channels(const struct xg_job_opts *opts, struct placement *placement)
{
	placement->channels = (int)min(opts->channels, INT32_MAX);
	if (!opts->channels && read_count("XGATHER_CHANNELS", &placement->channels))
		return -EINVAL;
	if (placement->channels > XG_MAX_CHANNELS)
		return error_set(-EINVAL, "a rank may have %d channels, not %d", XG_MAX_CHANNELS,
				 placement->channels);
	return 0;
}

static void find_neighbours(struct job_config *config)
{
	for (int rank = 0; rank < config->size; rank++)
		if (rank == config->rank ||
		    endpoint_same_host(&config->addresses[rank], &config->addresses[config->rank]))
			rank_set_add(&config->same_host, rank);
}

static int take_rank(struct placement *placement, const struct launch *launch, int size)
{
	placement->addresses = calloc(size, sizeof(*placement->addresses));
	if (!placement->addresses)
		return error_set(-ENOMEM, "out of memory");
	placement->config.addresses = placement->addresses;
	placement->config.rank = launch->rank;
	placement->config.size = size;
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
	endpoint_set_port(&endpoint, fabric_rank_port(fabric, job, rank, 0));
	return endpoint;
}

static uint64_t digest_of(const union endpoint *addresses, int count)
{
	uint64_t digest = count;

	for (int rank = 0; rank < count; rank++)
		digest = hash_text(digest + endpoint_port(&addresses[rank]),
				   endpoint_address(&addresses[rank]).text);
	return digest;
}

/* The slowest switch that does any work sets the pace. */
static struct fabric_facts facts_of(const struct fabric *fabric)
{
	struct fabric_facts facts = { .rate = fabric->rate };

	for (int i = 0; i < fabric->switch_count; i++) {
		const struct fabric_switch *sw = &fabric->switches[i];

		if (sw->mode < FABRIC_MODE_FORWARD)
			facts.switch_cores = min(facts.switch_cores ?: UINT32_MAX, sw->cores);
		if (sw->mode < FABRIC_MODE_REDUCE)
			facts.switch_lines = max(facts.switch_lines, sw->cache_lines);
	}
	return facts;
}

/*
 * An elastic launcher numbers the hosts in whatever order they arrive. So if the launcher's rank is
 * another host's, this process takes one of its own host's.
 */
static int find_own_rank(const struct fabric *fabric, const struct fabric_job *job,
			 const struct launch *launch)
{
	union endpoint endpoint;
	int found = -1, count = 0;

	if (launch->rank >= 0) {
		endpoint = endpoint_of(fabric, job, launch->rank);
		if (job->rank_count == 1 || endpoint_is_local(&endpoint))
			return launch->rank;
	}
	for (int rank = 0; rank < job->rank_count; rank++) {
		endpoint = endpoint_of(fabric, job, rank);
		if (endpoint_is_local(&endpoint) &&
		    count++ == (launch->local_rank < 0 ? 0 : launch->local_rank))
			found = rank;
	}
	return found < 0 || (launch->local_rank < 0 && count > 1) ? launch->rank : found;
}

static int place_in_job(const struct fabric *fabric, const char *path, const char *name,
			struct launch *launch, struct placement *placement)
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
				 launch->size_source, launch->size, job->name, path,
				 job->rank_count);
	if (!launch->chosen && launch->rank < job->rank_count)
		launch->rank = find_own_rank(fabric, job, launch);
	if (launch->rank < 0 || launch->rank >= job->rank_count)
		return error_set(-EINVAL, "%s must be from 0 to %d for job %s of %s",
				 launch->rank_source, job->rank_count - 1, job->name, path);
	if (take_rank(placement, launch, job->rank_count))
		return -ENOMEM;
	for (int rank = 0; rank < job->rank_count; rank++) {
		placement->addresses[rank] = endpoint_of(fabric, job, rank);
		if (fabric->hosts[job->hosts[rank]].switch_index ==
		    fabric->hosts[job->hosts[launch->rank]].switch_index)
			rank_set_add(&placement->config.same_switch, rank);
	}
	placement->most_channels = (int)job->channels;
	placement->fixed_ports = true;
	placement->config.fabric = facts_of(fabric);
	placement->config.fabric_digest =
		xg_mix(digest_of(placement->addresses, job->rank_count) + job->channels) +
		xg_mix(fabric->rate + placement->config.fabric.switch_cores) +
		placement->config.fabric.switch_lines;
	placement->config.pkey = job->key;
	placement->config.mtu = fabric_ipv4_mtu(fabric);
	if (job->rank_count == 1)
		return 0;
	placement->fd = endpoint_bind(&placement->addresses[launch->rank], launch->rank);
	return min(placement->fd, 0);
}

static int place_without_fabric(const struct launch *launch, const struct xg_job_opts *opts,
				struct placement *placement)
{
	bool no_launcher = launch->rank < 0 && launch->size < 0 && !opts->rank;

	if (no_launcher)
		launch_report_unused_tasks();
	if (no_launcher || (launch->size == 1 && launch->rank <= 0)) {
		placement->config.size = 1;
		placement->config.mtu = XG_MAX_FRAME;
		return 0;
	}
	if (launch->size < 0)
		return error_set(-EINVAL,
				 "%s is %d, so WORLD_SIZE must be set to the number of ranks",
				 launch->rank_source, launch->rank);
	if (launch->size < 1 || launch->size > XG_MAX_RANKS)
		return error_set(-EINVAL, "%s is %d, but it must be from 1 to %d",
				 launch->size_source, launch->size, XG_MAX_RANKS);
	if (launch->rank < 0 || launch->rank >= launch->size)
		return error_set(-EINVAL, "%s is %d, so %s must be set, from 0 to %d",
				 launch->size_source, launch->size, launch->rank_source,
				 launch->size - 1);
	placement->may_fragment = true;
	return take_rank(placement, launch, launch->size)
		       ?: rendezvous_run(placement, launch, opts);
}

static int place(const struct xg_job_opts *opts, struct placement *placement)
{
	const char *path = setting(opts->fabric, "XGATHER_FABRIC");
	const char *name = setting(opts->name, "XGATHER_JOB");
	struct job_config *config = &placement->config;
	struct fabric *fabric;
	struct launch launch;
	int err;

	if (launch_read(&launch, opts) || read_deadlines(opts, config) ||
	    read_host_cache(opts, config) || read_channels(opts, placement))
		return -EINVAL;
	/* The fabric's job need not be the one that the launcher started. */
	if (path && opts->rank && !opts->world_size)
		launch.size = -1;
	if (getrandom(&config->seed, sizeof(config->seed), 0) != sizeof(config->seed))
		return error_set(-EIO, "cannot get random numbers: %m");
	if (!path)
		return place_without_fabric(&launch, opts, placement);
	fabric = fabric_load(path);
	if (!fabric)
		return errno == ENOMEM ? -ENOMEM : -EINVAL;
	err = place_in_job(fabric, path, name, &launch, placement);
	fabric_free(fabric);
	return err;
}

int placement_find(const struct xg_job_opts *opts, struct placement *placement)
{
	int err;

	*placement = (struct placement){ .config = { .per_row = opts->per_row, .channels = 1 },
					 .most_channels = XG_MAX_CHANNELS,
					 .fd = -1 };
	err = place(opts, placement);
	if (!err)
		find_neighbours(&placement->config);
	return err;
}
