// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Rank 0's side of the life cycle: it waits for every rank, combines their data, and releases them.
 */
#include <errno.h>

#include "life_state.h"

#define LINGER SECOND /* for ranks that have missed the release of their last call */

static const char *const call_names[CALL_COUNT] = {
	[CALL_AGREE] = "a barrier",
	[CALL_SHAPE] = "xg_table_create()",
	[CALL_MEET] = "a collective on data",
	[CALL_LEAVE] = "xg_leave()",
};

static void send_release(struct life *life, int rank)
{
	life_send(life, rank, XG_OP_RELEASE, life->round - 1, &life->result);
}

static int first_absent(const struct life *life)
{
	for (int rank = 1; rank < life->engine->config.size; rank++)
		if (!life->followers[rank].present)
			return rank;
	return 0;
}

static void combine(struct life_data *into, const struct life_data *other, enum life_call call)
{
	if (call == CALL_AGREE && !into->bytes)
		*into = *other;
	if (call != CALL_MEET)
		return;
	into->meeting.sum += other->meeting.sum;
	into->meeting.largest = later(into->meeting.largest, other->meeting.largest);
	for (int at = 0;
	     into->meeting.precision == PRECISION_WORDS && at < into->bytes - MEETING_HEAD; at++)
		into->meeting.bytes[at] += other->meeting.bytes[at];
	for (int j = 0;
	     into->meeting.precision == XG_PRECISION_FIXED && j < (into->bytes - MEETING_HEAD) / 2;
	     j++)
		into->meeting.exponents[j] =
			later(into->meeting.exponents[j], other->meeting.exponents[j]);
}

static bool combine_all(struct life *life)
{
	life->result = life->own.data;
	for (int rank = 1; rank < life->engine->config.size; rank++) {
		const struct follower *follower = &life->followers[rank];

		if (follower->call != life->own.call) {
			engine_fail(life->engine, -EPROTO, "rank %d is in %s while rank 0 is in %s",
				    rank, call_names[follower->call], call_names[life->own.call]);
			return false;
		}
		combine(&life->result, &follower->data, follower->call);
	}
	return true;
}

/* Rank 0 ends each phase once every rank is present. */
void lead_advance(struct life *life)
{
	struct engine *engine = life->engine;
	enum phase ended = life->phase;

	if (!leads(life) || ended == IDLE || ended == ABORTING || first_absent(life))
		return;
	if (ended == CALLING && !combine_all(life))
		return;
	if (ended == JOINING)
		engine->nonce = xg_mix(engine->config.seed) ?: 1;
	life->round += ended == CALLING;
	succeed(life);
	for (int rank = 1; rank < engine->config.size; rank++) {
		life->followers[rank].present = false;
		if (ended == JOINING)
			life_send(life, rank, XG_OP_WELCOME, 0, NULL);
		else if (ended == CALLING)
			send_release(life, rank);
	}
	if (ended == CALLING && life->own.call == CALL_LEAVE && engine->config.size > 1)
		enter(life, LINGERING, FIRST_REPEAT);
}

static void take_join(struct life *life, int rank, const struct xg_control *control)
{
	struct engine *engine = life->engine;

	/* Once a rank has made a call, a JOIN in its name is from its next run. */
	if (life->phase != JOINING && (life->round || life->followers[rank].present))
		return;
	life->followers[rank].token = control->token;
	if (control->round != (uint32_t)engine->config.size) {
		engine_fail(engine, -EPROTO, "the job has %u ranks for rank %d, but %d for rank 0",
			    control->round, rank, engine->config.size);
	} else if (life->phase != JOINING) {
		life_send(life, rank, XG_OP_WELCOME, 0, NULL);
	} else {
		life->followers[rank].present = true;
		life_send(life, rank, XG_OP_PONG, 0, NULL);
	}
}

static void take_contribution(struct life *life, int rank, const struct xg_control *control,
			      const struct life_data *data)
{
	struct follower *follower = &life->followers[rank];

	if (life->round && control->round == life->round - 1) {
		send_release(life, rank);
	} else if (control->round == life->round) {
		if (follower->present)
			life_send(life, rank, XG_OP_PONG, 0, NULL);
		follower->present = true;
		follower->call = control->call;
		follower->data = *data;
	}
}

void lead_receive(struct life *life, int rank, uint8_t opcode, const struct xg_control *control,
		  const struct life_data *data)
{
	if (opcode == XG_OP_JOIN)
		take_join(life, rank, control);
	else if (opcode == XG_OP_CONTRIBUTE)
		take_contribution(life, rank, control, data);
	else if (opcode == XG_OP_BYE && life->phase == LINGERING)
		life->followers[rank].present = true;
	lead_advance(life);
}

bool life_take_arrival(struct life *life, const struct incoming *frame)
{
	const struct xg_arrival *arrival = (const struct xg_arrival *)frame->body;
	uint32_t size = life->engine->config.size;
	uint64_t proof = 0;

	if (!leads(life) || frame->bytes != sizeof(*arrival))
		return false;
	if (arrival->round != life->round)
		return true;
	if (life->arrived.round != life->round)
		life->arrived = (struct xg_arrival){ .round = life->round };
	life->arrived.proof += arrival->proof;
	life->arrived.count += arrival->count;
	if (life->arrived.count != size - 1)
		return true;
	for (uint32_t rank = 1; rank < size; rank++)
		proof += xg_arrival_proof(life->engine->nonce, life->round, rank);
	for (uint32_t rank = 1; proof == life->arrived.proof && rank < size; rank++) {
		life->followers[rank].present = true;
		life->followers[rank].call = CALL_AGREE;
		life->followers[rank].data.bytes = 0;
	}
	lead_advance(life);
	return true;
}

void lead_repeat(struct life *life)
{
	struct engine *engine = life->engine;

	if (life->phase == LINGERING && engine->now - life->started >= LINGER)
		life->phase = IDLE;
	for (int rank = 1; rank < engine->config.size && life_busy(life) && !engine->failure;
	     rank++) {
		if (life->followers[rank].present)
			continue;
		if (life->phase == LINGERING) {
			send_release(life, rank);
			life->repeat_interval = FIRST_REPEAT;
			continue;
		}
		if (life->phase == CALLING) {
			life_send(life, rank, XG_OP_PING, 0, NULL);
			life->repeat_interval = SLOWEST_REPEAT;
		}
		life_check_deadlines(life, rank);
	}
}
