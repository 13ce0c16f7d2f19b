// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A channel's life, and the deadlines of its peers. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "channel.h"

/* Fewer losses in a row than this may be bad luck, however long they took. */
#define LOSSES_OF_A_STALL 12

int channel_init(struct channel *channel, const struct job_config *config, struct wire *wire,
		 int number, uint64_t now)
{
	*channel = (struct channel){
		.config = config,
		.wire = wire,
		.now = now,
		.number = number,
		.body_limit = xg_forwarded_body_limit(config->mtu),
		.switched_body_limit = xg_body_limit(config->mtu),
		.path = { .frame_time = nominal_frame_time(config) },
		.peers = calloc(config->size, sizeof(*channel->peers)),
	};
	return channel->peers ? 0 : -ENOMEM;
}

void channel_destroy(struct channel *channel)
{
	free(channel->peers);
}

void channel_fail(struct channel *channel, int code, const char *format, ...)
{
	va_list args;

	if (channel->failure)
		return;
	channel->failure = code;
	channel->failed_rank = channel->config->rank;
	va_start(args, format);
	vsnprintf(channel->cause, sizeof(channel->cause), format, args);
	va_end(args);
}

void channel_time_out(struct channel *channel, int rank, const char *what, uint64_t limit)
{
	channel_fail(channel, -ETIMEDOUT, "rank %d (%s) %s %g s", rank,
		     endpoint_address(&channel->config->addresses[rank]).text, what,
		     seconds(limit));
}

void channel_heard(struct channel *channel, int rank)
{
	stopwatch_stop(&channel->peers[rank].silence);
}

void channel_answered(struct channel *channel, int rank)
{
	channel_heard(channel, rank);
	stopwatch_stop(&channel->peers[rank].unanswered);
}

void channel_probing(struct channel *channel, int rank)
{
	uint64_t timeout = channel->config->timeout;
	uint64_t patience = path_patience(&channel->path, timeout);
	struct peer *peer = &channel->peers[rank];

	if (stopwatch_advance(&peer->silence, &channel->path, channel->now) >= patience)
		channel_time_out(channel, rank, "has been silent for", timeout);
	/* A peer's own requests may show it to be alive while nothing of ours reaches it. */
	if (stopwatch_advance(&peer->unanswered, &channel->path, channel->now) >= 2 * patience)
		channel_time_out(channel, rank, "has not answered for", 2 * timeout);
}

void channel_ping(struct channel *channel, int rank, uint32_t round, uint8_t step)
{
	struct xg_ping ping = { .sent_at = channel->now, .round = round, .step = step };

	channel_probing(channel, rank);
	frame_send_body(channel, XG_OP_PING, rank, &ping, sizeof(ping));
}

void channel_stalled(struct channel *channel, struct stall *stall, int rank)
{
	const struct job_config *config = channel->config;

	stall->losses += stall->losses < LOSSES_OF_A_STALL;
	if (stopwatch_advance(&stall->watch, &channel->path, channel->now) <
		    path_patience(&channel->path, config->timeout) ||
	    stall->losses < LOSSES_OF_A_STALL)
		return;
	channel_fail(
		channel, -ETIMEDOUT,
		"small frames get through to rank %d (%s) and back, but large ones have not for %g s: check that every link on the way has an MTU of at least %u",
		rank, endpoint_address(&config->addresses[rank]).text, seconds(config->timeout),
		config->mtu);
}
