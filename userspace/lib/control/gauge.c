// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <string.h>

#include "gauge.h"

#define GAUGE_FRAMES 8

void gauge_send(struct gauge *gauge, struct channel *channel)
{
	const struct job_config *config = channel->config;
	/* The rank before this one was welcomed first, so it knows the nonce already. */
	int neighbour = (config->rank + config->size - 1) % config->size;

	if (gauge->sent || !channel->nonce || config->size == 1)
		return;
	gauge->sent = true;
	for (int i = 0; i < GAUGE_FRAMES; i++) {
		struct outgoing *frame = frame_begin(channel, XG_OP_GAUGE, neighbour);

		memset(frame->body, 0, channel->body_limit);
		frame_send(channel, frame, channel->body_limit, 1);
	}
}

void gauge_receive(struct gauge *gauge, struct channel *channel)
{
	if (gauge->arrived == GAUGE_FRAMES)
		return;
	/* Frames that waited for this rank to run seem to have taken no time. */
	if (!gauge->arrived++)
		gauge->first_at = channel->now;
	else
		channel->path.frame_time =
			max((channel->now - gauge->first_at) / (gauge->arrived - 1),
			    nominal_frame_time(channel->config));
}
