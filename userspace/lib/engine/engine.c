// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hands frames and time to the parts of a rank. */
#include <stdlib.h>

#include "engine.h"
#include "lib/lookup/owner.h"
#include "lib/lookup/requester.h"

struct engine *engine_new(const struct job_config *config, struct wire *wire, uint64_t now)
{
	struct engine *engine = calloc(1, sizeof(*engine));
	struct channel *channel;

	if (!engine || channel_init(&engine->channel, config, wire, now)) {
		free(engine);
		return NULL;
	}
	channel = &engine->channel;
	engine->catalog.config = config;
	TAILQ_INIT(&engine->deferred);
	engine->membership = membership_new(channel);
	engine->mailbox = mailbox_new(channel);
	engine->tree = tree_new(channel, engine->mailbox);
	engine->tracer = tracer_new(channel);
	engine->requester = requester_new(channel);
	if (!engine->membership || !engine->mailbox || !engine->tree || !engine->tracer ||
	    !engine->requester) {
		engine_free(engine);
		return NULL;
	}
	return engine;
}

void engine_free(struct engine *engine)
{
	if (!engine)
		return;
	catalog_clear(&engine->catalog);
	free(engine->requester);
	free(engine->tracer);
	free(engine->tree);
	mailbox_free(engine->mailbox);
	free(engine->membership);
	channel_destroy(&engine->channel);
	free(engine);
}

/* A verdict counts at once, so that an abort that follows it in the same batch doesn't undo it. */
static bool take_message(struct engine *engine, const struct incoming *frame)
{
	bool valid = mailbox_receive(engine->mailbox, frame);

	tree_advance(engine->tree);
	return valid;
}

static bool dispatch(struct engine *engine, const struct incoming *frame)
{
	switch (frame->header->bth.opcode) {
	case XG_OP_GET_REDUCE:
		return owner_serve(&engine->channel, &engine->catalog, frame);
	case XG_OP_RESPONSE:
		return requester_receive(engine->requester, frame);
	case XG_OP_FETCH:
	case XG_OP_CHUNK:
	case XG_OP_PING:
	case XG_OP_PONG:
		return take_message(engine, frame);
	case XG_OP_ARRIVE:
	case XG_OP_BYE:
		return tree_receive(engine->tree, frame);
	case XG_OP_TRACE:
	case XG_OP_TRACED:
		return tracer_receive(engine->tracer, frame);
	case XG_OP_GAUGE:
		gauge_receive(&engine->gauge, &engine->channel);
		return true;
	default:
		return false;
	}
}

static bool take_frame(struct engine *engine, const struct incoming *frame)
{
	const struct xg_header *header = frame->header;
	struct channel *channel = &engine->channel;

	/* Frames of the join get in with another version or key, so that a refusal can say why. */
	if (header->bth.opcode >= XG_OP_JOIN && header->bth.opcode <= XG_OP_ABORT)
		return membership_receive(engine->membership, frame);
	if (!channel->nonce || header->nonce != channel->nonce ||
	    header->version != XG_WIRE_VERSION || ntohs(header->bth.pkey) != channel->config->pkey)
		return false;
	if (channel->failure)
		return true;
	/* A switch may answer in an owner's name, so a response is no sign of life. */
	if (header->bth.opcode != XG_OP_RESPONSE) {
		channel->peers[header->source].joined = true;
		channel_heard(channel, header->source);
	}
	return dispatch(engine, frame);
}

void engine_receive(struct engine *engine, const void *payload, size_t bytes, bool marked)
{
	struct xg_stats *stats = &engine->channel.stats;
	struct incoming frame = { .marked = marked };

	stats->frames_in++;
	stats->bytes_in += bytes;
	if (!frame_accept(&engine->channel, payload, bytes, &frame) || !take_frame(engine, &frame))
		stats->frames_rejected++;
}

uint64_t engine_tick(struct engine *engine)
{
	struct channel *channel = &engine->channel;
	uint64_t next = NEVER;

	if (!channel->failure) {
		gauge_send(&engine->gauge, channel);
		next = min(requester_tick(engine->requester), tracer_tick(engine->tracer));
	}
	/* A meeting may start to wait for a message, so the mailbox comes after it. */
	if (!channel->failure)
		next = min(next, tree_tick(engine->tree));
	if (!channel->failure)
		next = min(next, mailbox_tick(engine->mailbox));
	return min(channel->failure ? NEVER : next, membership_tick(engine->membership));
}

static bool must_wait(const struct engine *engine, const struct xg_request *request)
{
	return engine->operation && request_uses(request, engine->operation->closed_table);
}

void engine_submit(struct engine *engine, struct xg_request *request)
{
	if (engine->channel.failure)
		return;
	if (must_wait(engine, request))
		TAILQ_INSERT_TAIL(&engine->deferred, request, link);
	else
		requester_submit(engine->requester, request);
}

void engine_list_awaited(const struct engine *engine, const struct xg_request *request,
			 struct rank_set *ranks)
{
	membership_list_absent(engine->membership, ranks);
	if ((!request || must_wait(engine, request)) && !tree_list_late(engine->tree, ranks))
		mailbox_list_awaited(engine->mailbox, ranks);
	if (rank_set_next(ranks, 0) >= 0)
		return;
	requester_list_awaited(engine->requester, ranks);
	tracer_list_awaited(engine->tracer, ranks);
}
