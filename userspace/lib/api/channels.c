// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Once a job has formed on its first channel, the ranks agree on how many more to open. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/cores.h"
#include "job.h"
#include "lib/control/rendezvous.h"

#define CORES_OF_A_CHANNEL 2 /* the rest are the application's */
#define MOST_DEFAULT_CHANNELS 4

struct opening {
	struct xg_job *job;
	const struct placement *placement;
	int count;
	int fds[XG_MAX_CHANNELS];
	uint16_t (*ports)[XG_MAX_CHANNELS]; /* by rank */
};

/* What a rank tells the others about itself. */
struct wish {
	uint32_t cores_name;
	uint16_t cores;
	uint16_t channels; /* 0 leaves them to its cores */
};

/* Each rank has zeros in the others' places. */
static void merge_places(void *into, const void *other, size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(uint16_t); i++)
		((uint16_t *)into)[i] |= ((const uint16_t *)other)[i];
}

static int bind_sockets(struct opening *opening)
{
	const struct job_config *config = &opening->job->config;

	opening->ports = calloc(config->size, sizeof(*opening->ports));
	if (!opening->ports)
		return error_no_memory();
	for (int channel = 1; config->size > 1 && channel < opening->count; channel++) {
		union endpoint own = config->addresses[config->rank];

		endpoint_set_port(
			&own, opening->placement->fixed_ports ? endpoint_port(&own) + channel : 0);
		opening->fds[channel] = opening->placement->fixed_ports
						? endpoint_bind(&own, config->rank)
						: rendezvous_bind(&own, config->rank);
		if (opening->fds[channel] < 0)
			return opening->fds[channel];
		opening->ports[config->rank][channel] = endpoint_port(&own);
	}
	return 0;
}

static int start_channel(struct opening *opening, int channel)
{
	struct xg_job *job = opening->job;
	union endpoint *addresses = calloc(job->config.size, sizeof(*addresses));
	struct transport *transport;
	int fd = opening->fds[channel];

	if (!addresses)
		return error_no_memory();
	job->addresses[channel] = addresses;
	for (int rank = 0; fd >= 0 && rank < job->config.size; rank++) {
		addresses[rank] = job->config.addresses[rank];
		endpoint_set_port(&addresses[rank], opening->ports[rank][channel]);
	}
	opening->fds[channel] = -1;
	return transport_open(fd, addresses, opening->placement->may_fragment, &transport)
		       ?: crew_add(&job->crew, &job->config, transport);
}

/* The other ranks count on every channel, so a failure ends the job. */
static int start_channels(struct opening *opening)
{
	struct driver *first = opening->job->crew.drivers;
	struct call call;
	int err = call_begin(&call, opening->job, NULL);

	driver_lock(first);
	opening->job->config.channels = opening->count;
	for (int channel = 1; channel < opening->count && !err; channel++)
		err = start_channel(opening, channel);
	if (err) {
		channel_fail(&first->worker->channel, err, "%s", xg_error());
		call_failure(&call);
	}
	driver_unlock(first);
	return call_end(&call, err);
}

static int open_channels(struct opening *opening)
{
	struct xg_job *job = opening->job;
	int err = bind_sockets(opening);
	struct operation *op =
		err ? agreement_new(NULL, err, xg_error())
		    : combination_new(opening->ports, job->config.size * sizeof(*opening->ports),
				      merge_places);

	return job_run(job, "xg_join()", op) ?: err ?: start_channels(opening);
}

/* Ranks that may run on the same cores divide them. */
static double own_cores(const struct wish *wishes, int size, int rank)
{
	int sharers = 0;

	for (int other = 0; other < size; other++)
		sharers += wishes[other].cores_name == wishes[rank].cores_name;
	return (double)wishes[rank].cores / sharers;
}

/* The rank with the fewest cores sets the pace. */
static int agree_on_count(struct opening *opening)
{
	struct job_config *config = &opening->job->config;
	struct wish wishes[XG_MAX_RANKS] = {}, *own = &wishes[config->rank];
	int err;

	own->cores = cores_allowed(&own->cores_name);
	own->channels = opening->placement->channels;
	err = job_run(opening->job, "xg_join()",
		      combination_new(wishes, config->size * sizeof(*wishes), merge_places));
	driver_lock(opening->job->crew.drivers);
	opening->count = opening->placement->most_channels;
	config->cores = INFINITY;
	for (int rank = 0; rank < config->size && !err; rank++) {
		double cores = own_cores(wishes, config->size, rank);
		uint64_t usual =
			clamp((uint64_t)cores / CORES_OF_A_CHANNEL, 1, MOST_DEFAULT_CHANNELS);

		config->cores = fmin(config->cores, cores);
		opening->count = (int)min(opening->count, wishes[rank].channels ?: usual);
	}
	driver_unlock(opening->job->crew.drivers);
	return err;
}

int job_open_channels(struct xg_job *job, const struct placement *placement)
{
	struct opening opening = { .job = job, .placement = placement };
	int err = agree_on_count(&opening);

	if (err || opening.count == 1)
		return err;
	memset(opening.fds, -1, sizeof(opening.fds));
	err = open_channels(&opening);
	for (int channel = 0; channel < XG_MAX_CHANNELS; channel++)
		if (opening.fds[channel] >= 0)
			close(opening.fds[channel]);
	free(opening.ports);
	return err;
}
