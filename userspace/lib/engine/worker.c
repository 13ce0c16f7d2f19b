// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hands a channel's frames and time to the parts of a rank. */
#include "engine.h"
#include "lib/lookup/requester.h"

static bool take_message(struct worker *worker, const struct incoming *frame)
{
	struct engine *engine = worker->engine;
	bool first = !worker->channel.number;

	if (first)
		subscriber_notice(&engine->subscriber, &worker->channel, worker->mailbox,
				  &engine->catalog, frame);
	if (!mailbox_receive(worker->mailbox, frame))
		return false;
	if (frame->header->bth.opcode == XG_OP_PONG)
		direct_take_pong(worker->requester->direct, frame->header->source,
				 (const struct xg_ping *)frame->body);
	/* A verdict counts at once, so that an abort in the same batch of frames doesn't undo it.
	 */
	if (first)
		tree_advance(engine->tree);
	return true;
}

static bool dispatch_to_engine(struct engine *engine, const struct incoming *frame)
{
	switch (frame->header->bth.opcode) {
	case XG_OP_ARRIVE:
	case XG_OP_BYE:
		return tree_receive(engine->tree, frame);
	case XG_OP_TRACE:
	case XG_OP_TRACED:
		return tracer_receive(engine->tracer, frame);
	case XG_OP_GAUGE:
		gauge_receive(&engine->gauge, &engine->workers->channel);
		return true;
	default:
		return false;
	}
}

static bool dispatch(struct worker *worker, const struct incoming *frame)
{
	if (frame->header->bth.opcode != XG_OP_ASK)
		owner_send_held(&worker->channel, &worker->held);
	switch (frame->header->bth.opcode) {
	case XG_OP_GET_REDUCE:
		return owner_serve_items(&worker->channel, &worker->engine->catalog, frame);
	case XG_OP_RESPONSE:
		return switched_receive(worker->requester->switched, frame);
	case XG_OP_ASK:
		return owner_serve_ask(&worker->channel, &worker->engine->catalog, &worker->held,
				       frame);
	case XG_OP_ANSWER:
		return direct_receive(worker->requester->direct, frame);
	case XG_OP_FETCH:
	case XG_OP_CHUNK:
	case XG_OP_PING:
	case XG_OP_PONG:
		return take_message(worker, frame);
	default:
		return !worker->channel.number && dispatch_to_engine(worker->engine, frame);
	}
}

static bool take_frame(struct worker *worker, const struct incoming *frame)
{
	const struct xg_header *header = frame->header;
	struct channel *channel = &worker->channel;

	/* Frames of the join get in with another version or key, so that a refusal can say why. */
	if (header->bth.opcode >= XG_OP_JOIN && header->bth.opcode <= XG_OP_ABORT)
		return !channel->number && membership_receive(worker->engine->membership, frame);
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
	return dispatch(worker, frame);
}

void worker_receive(struct worker *worker, const void *payload, size_t bytes, bool marked)
{
	struct xg_stats *stats = &worker->channel.stats;
	struct incoming frame = { .marked = marked };

	stats->frames_in++;
	stats->bytes_in += bytes;
	if (!frame_accept(&worker->channel, payload, bytes, &frame) || !take_frame(worker, &frame))
		stats->frames_rejected++;
}

static uint64_t tick_engine(struct engine *engine, struct channel *channel)
{
	uint64_t next;

	gauge_send(&engine->gauge, channel);
	next = min(tracer_tick(engine->tracer), tree_tick(engine->tree));
	return engine->subscriber.owes_receipt ? min(next, engine->receipt_at) : next;
}

uint64_t worker_tick(struct worker *worker)
{
	struct channel *channel = &worker->channel;
	uint64_t next;

	owner_send_held(channel, &worker->held);
	next = channel->failure ? NEVER : requester_tick(worker->requester);
	if (!channel->failure && !channel->number)
		next = min(next, tick_engine(worker->engine, channel));
	/* A meeting may start to wait for a message, so the mailbox comes after it. */
	if (!channel->failure)
		next = min(next, mailbox_tick(worker->mailbox));
	return min(channel->failure ? NEVER : next,
		   channel->number ? NEVER : membership_tick(worker->engine->membership));
}

bool worker_admit(struct worker *worker, struct xg_request *request)
{
	request->channel = worker->channel.number;
	if (worker->channel.failure)
		return false;
	if (request_uses_closed_table(request)) {
		TAILQ_INSERT_TAIL(&worker->deferred, request, link);
		return false;
	}
	request_open(request, worker->engine->worker_count);
	return true;
}

void worker_claim(struct worker *worker, struct xg_request *request)
{
	if (!worker->channel.failure)
		requester_claim(worker->requester, request);
}

bool worker_has_claims(const struct worker *worker)
{
	return !TAILQ_EMPTY(&worker->requester->claims);
}

void worker_list_awaited(const struct worker *worker, const struct xg_request *request,
			 struct rank_set *ranks)
{
	const struct engine *engine = worker->engine;

	if (!worker->channel.number) {
		membership_list_absent(engine->membership, ranks);
		if ((!request || !request->sharers) && !tree_list_late(engine->tree, ranks))
			mailbox_list_awaited(worker->mailbox, ranks);
		if (rank_set_next(ranks, 0) >= 0)
			return;
		tracer_list_awaited(engine->tracer, ranks);
	}
	requester_list_awaited(worker->requester, ranks);
}
