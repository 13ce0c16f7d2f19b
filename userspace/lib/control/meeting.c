// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

/* After the last meeting, a parent stays this long for children that have missed its verdict. */
#define LINGER_TIME SECOND
#define BYE_COPIES 3	      /* since the child doesn't stay to repeat it */
#define ROLL_CALL_TIME SECOND /* before the wait limit, so that the error can name a late rank */

enum phase {
	IDLE,
	AWAITING_CHILDREN,
	AWAITING_PARENT,
	LINGERING,
};

struct tree {
	struct channel *channel;
	struct mailbox *mailbox;
	int parent; /* -1 at rank 0 */
	int first_child;
	int child_count;

	enum phase phase;
	struct tally tally;
	_Atomic uint32_t pending; /* receives */
	struct receive from_children[MEETING_CHILDREN];
	struct receive from_parent;
	struct xg_arrival arrived; /* the sum of the children's */
	uint32_t byes;		   /* a bit for each child */

	struct probe_timer timer;
	struct stopwatch waited;
	bool calling_roll;
};

static int children_of(int rank, int size)
{
	return (int)min(size - min(size, (uint64_t)rank * MEETING_CHILDREN + 1), MEETING_CHILDREN);
}

/* Children on their parent's own host send it nothing through a switch. */
static int children_behind_switches(const struct job_config *config, int parent)
{
	const union endpoint *home = &config->addresses[parent];
	int count = 0;

	for (int child = 0; child < children_of(parent, config->size); child++)
		count += !endpoint_same_host(
			&config->addresses[parent * MEETING_CHILDREN + 1 + child], home);
	return count;
}

struct tree *tree_new(struct channel *channel, struct mailbox *mailbox)
{
	struct tree *tree = malloc(sizeof(*tree));
	int rank = channel->config->rank;

	if (tree)
		*tree = (struct tree){ .channel = channel,
				       .mailbox = mailbox,
				       .parent = rank ? (rank - 1) / MEETING_CHILDREN : -1,
				       .first_child = rank * MEETING_CHILDREN + 1,
				       .child_count = children_of(rank, channel->config->size) };
	return tree;
}

static void expect(struct tree *tree, struct receive *receive, int peer, enum message_step step)
{
	*receive = (struct receive){
		.peer = peer, .step = step, .bytes = ANY_LENGTH, .pending = &tree->pending
	};
	mailbox_expect(tree->mailbox, receive);
}

static void discard(struct tree *tree, struct receive *receive)
{
	mailbox_cancel(tree->mailbox, receive);
	free(receive->data);
	receive->data = NULL;
}

static void restart_timers(struct tree *tree)
{
	probe_timer_restart(&tree->timer, tree->channel->now);
	stopwatch_stop(&tree->waited);
	tree->calling_roll = false;
}

static uint64_t arrival_proof(const struct tree *tree, int rank)
{
	return xg_arrival_proof(tree->channel->nonce + agenda_hash(tree->tally.meeting->agenda),
				mailbox_round(tree->mailbox), rank);
}

/* Whether the children's arrivals add up to reports that agree with this rank and hold nothing. */
static bool all_have_arrived(const struct tree *tree)
{
	uint64_t proof = 0;

	if (tree->arrived.round != (uint32_t)mailbox_round(tree->mailbox) ||
	    tree->arrived.count != tree->child_count || tree->tally.meeting->bytes)
		return false;
	for (int child = 0; child < tree->child_count; child++)
		proof += arrival_proof(tree, tree->first_child + child);
	return proof == tree->arrived.proof;
}

static void offer_report(struct tree *tree, int first_peer, int peers, enum message_step step,
			 uint32_t opening)
{
	size_t bytes;
	void *report = tally_write(&tree->tally, step == STEP_TO_PARENT, &bytes);

	if (!report)
		channel_fail(tree->channel, -ENOMEM, "out of memory");
	for (int peer = first_peer; report && peer < first_peer + peers; peer++)
		mailbox_offer(tree->mailbox, peer,
			      (struct letter){ step, 0, report, bytes, OFFER_COPY }, opening);
	free(report);
}

/*
 * A report with nothing to say travels as an arrival, which the parent's switch adds to those of
 * the other children. If the sum goes wrong, the parent fetches the reports themselves.
 */
static void report_to_parent(struct tree *tree)
{
	struct channel *channel = tree->channel;
	bool empty = !tree->tally.finding && !tree->tally.meeting->bytes;
	struct xg_arrival arrival = { .round = mailbox_round(tree->mailbox),
				      .count = 1,
				      .total = children_behind_switches(channel->config,
									tree->parent) };

	if (empty) {
		arrival.proof = arrival_proof(tree, channel->config->rank);
		frame_send_body(channel, XG_OP_ARRIVE, tree->parent, &arrival, sizeof(arrival));
	}
	offer_report(tree, tree->parent, 1, STEP_TO_PARENT,
		     empty && !path_is_lossy(&channel->path, channel->now)
			     ? 0
			     : mailbox_opening(tree->mailbox,
					       children_of(tree->parent, channel->config->size)));
	tree->phase = AWAITING_PARENT;
	expect(tree, &tree->from_parent, tree->parent, STEP_TO_CHILD);
}

static void finish(struct tree *tree)
{
	tree->phase = IDLE;
	tree->tally.meeting->over = true;
}

static void pass_verdict_on(struct tree *tree)
{
	bool leaving = tree->tally.meeting->agenda->leaving;

	mailbox_forget_earlier_rounds(tree->mailbox);
	if (tree->child_count)
		offer_report(tree, tree->first_child, tree->child_count, STEP_TO_CHILD,
			     mailbox_opening(tree->mailbox, tree->child_count));
	for (int copy = 0; leaving && tree->parent >= 0 && copy < BYE_COPIES; copy++)
		frame_send_body(tree->channel, XG_OP_BYE, tree->parent, NULL, 0);
	if (!leaving || !tree->child_count) {
		finish(tree);
		return;
	}
	tree->phase = LINGERING;
	restart_timers(tree);
}

static void take_children(struct tree *tree)
{
	bool arrived = tree->pending;

	for (int child = 0; child < tree->child_count; child++) {
		if (!arrived)
			tally_add_child(&tree->tally, tree->channel, &tree->from_children[child]);
		discard(tree, &tree->from_children[child]);
	}
	if (tree->channel->failure)
		return;
	if (tree->parent < 0)
		pass_verdict_on(tree);
	else
		report_to_parent(tree);
}

void tree_advance(struct tree *tree)
{
	if (tree->phase == AWAITING_CHILDREN && (!tree->pending || all_have_arrived(tree)))
		take_children(tree);
	if (tree->phase == AWAITING_PARENT && !tree->pending && !tree->channel->failure) {
		tally_take_verdict(&tree->tally, tree->channel, &tree->from_parent);
		discard(tree, &tree->from_parent);
		if (!tree->channel->failure)
			pass_verdict_on(tree);
	}
	if (tree->phase == LINGERING && __builtin_popcount(tree->byes) == tree->child_count)
		finish(tree);
}

void tree_enter(struct tree *tree, struct meeting *meeting)
{
	assert(tree->phase == IDLE);
	mailbox_enter_round(tree->mailbox);
	meeting->over = false;
	tally_start(&tree->tally, meeting, tree->channel->config->rank);
	tree->phase = AWAITING_CHILDREN;
	restart_timers(tree);
	for (int child = 0; child < tree->child_count; child++)
		expect(tree, &tree->from_children[child], tree->first_child + child,
		       STEP_TO_PARENT);
	tree_advance(tree);
}

void tree_abandon(struct tree *tree)
{
	for (int child = 0; child < tree->child_count; child++)
		discard(tree, &tree->from_children[child]);
	discard(tree, &tree->from_parent);
	/* The verdict stands, whatever has happened to the job since. */
	if (tree->phase == LINGERING)
		finish(tree);
	tree->phase = IDLE;
}

static void take_arrival(struct tree *tree, const struct xg_arrival *arrival)
{
	uint32_t round = mailbox_round(tree->mailbox) + (tree->phase != AWAITING_CHILDREN);

	if (arrival->round != round)
		return;
	if (tree->arrived.round != round)
		tree->arrived = (struct xg_arrival){ .round = round };
	tree->arrived.proof += arrival->proof;
	tree->arrived.count += arrival->count;
}

bool tree_receive(struct tree *tree, const struct incoming *frame)
{
	int child = frame->header->source - tree->first_child;

	if (child < 0 || child >= tree->child_count)
		return false;
	if (frame->header->bth.opcode == XG_OP_BYE)
		tree->byes |= 1U << child;
	else if (frame->bytes == sizeof(struct xg_arrival))
		take_arrival(tree, (const struct xg_arrival *)frame->body);
	else
		return false;
	return true;
}

void tree_call_roll(struct tree *tree)
{
	tree->calling_roll = true;
}

bool tree_list_late(const struct tree *tree, struct rank_set *ranks)
{
	const struct job_config *config = tree->channel->config;
	bool any = false;

	for (int rank = 0; tree->phase != IDLE && tree->calling_roll && rank < config->size;
	     rank++) {
		if (rank == config->rank || mailbox_has_entered(tree->mailbox, rank))
			continue;
		rank_set_add(ranks, rank);
		any = true;
	}
	return any;
}

static void watch_late_ranks(struct tree *tree, uint64_t waited)
{
	const struct job_config *config = tree->channel->config;
	/* Rank 0 gets the first word, so that all ranks report the same cause. */
	uint64_t limit = config->wait_limit + (config->rank ? config->timeout : 0);
	struct rank_set late = {};

	if (waited + min(ROLL_CALL_TIME, limit / 2) >= limit)
		tree_call_roll(tree);
	tree_list_late(tree, &late);
	for (int rank = rank_set_next(&late, 0); rank >= 0; rank = rank_set_next(&late, rank + 1)) {
		if (waited >= limit)
			channel_time_out(tree->channel, rank,
					 "did not reach a collective call within",
					 config->wait_limit);
		mailbox_ping(tree->mailbox, rank);
	}
}

static void linger(struct tree *tree, uint64_t waited)
{
	if (waited >= LINGER_TIME) {
		finish(tree);
		return;
	}
	for (int child = 0; child < tree->child_count; child++)
		if (!(tree->byes >> child & 1))
			mailbox_remind(tree->mailbox, tree->first_child + child, STEP_TO_CHILD);
	/* There is little time, so the reminders don't slow down. */
	probe_timer_restart(&tree->timer, tree->channel->now);
}

uint64_t tree_tick(struct tree *tree)
{
	const struct channel *channel = tree->channel;

	tree_advance(tree);
	if (tree->phase != IDLE && probe_timer_expire(&tree->timer, &channel->path, channel->now)) {
		uint64_t waited = stopwatch_advance(&tree->waited, &channel->path, channel->now);

		if (tree->phase == LINGERING)
			linger(tree, waited);
		else
			watch_late_ranks(tree, waited);
	}
	return tree->phase == IDLE
		       ? NEVER
		       : probe_timer_deadline(&tree->timer, &channel->path, channel->now);
}
