// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "membership.h"

#define ABORT_COPIES 8 /* since nobody answers one */

struct membership {
	struct channel *channel;
	struct probe_timer timer;
	struct stopwatch waited;
	bool started;
	/* Rank 0 knows these itself, and tells the others when they repeat their JOIN. */
	struct rank_set present;
	int absent_count;
	int aborts_sent;
	char origin_cause[ERROR_SIZE]; /* as the rank that ended the job put it, if not this one */
	uint64_t tokens[];	       /* at rank 0: each rank's, once it has been heard */
};

static bool leads(const struct membership *membership)
{
	return !membership->channel->config->rank;
}

static void send_control(struct membership *membership, enum xg_opcode opcode, int rank,
			 const void *data, size_t bytes)
{
	struct channel *channel = membership->channel;
	struct outgoing *frame = frame_begin(channel, opcode, rank);
	struct xg_control control = {
		.token = leads(membership) ? membership->tokens[rank] : channel->config->seed,
		.rank = channel->failed_rank,
		/* An abort must get through also when the MTU is what went wrong. */
		.bytes = min(bytes, xg_body_limit(XG_MIN_MTU) - sizeof(control)),
	};

	memset(frame->body, 0, sizeof(control) + xg_padded(control.bytes));
	memcpy(frame->body, &control, sizeof(control));
	if (bytes)
		memcpy(frame->body + sizeof(control), data, control.bytes);
	frame_send(channel, frame, sizeof(control) + xg_padded(control.bytes), 1);
}

static void send_abort(struct membership *membership, int rank)
{
	const char *cause =
		*membership->origin_cause ? membership->origin_cause : membership->channel->cause;

	send_control(membership, XG_OP_ABORT, rank, cause, strlen(cause));
}

static void form_if_all_present(struct membership *membership)
{
	struct channel *channel = membership->channel;

	if (!leads(membership) || membership->absent_count || channel->failure)
		return;
	channel->nonce = xg_mix(channel->config->seed) ?: 1;
	for (int rank = 1; rank < channel->config->size; rank++)
		send_control(membership, XG_OP_WELCOME, rank, NULL, 0);
}

struct membership *membership_new(struct channel *channel)
{
	const struct job_config *config = channel->config;
	struct membership *membership = calloc(
		1, sizeof(*membership) + (config->rank ? 0 : config->size * sizeof(uint64_t)));

	if (!membership)
		return NULL;
	membership->channel = channel;
	membership->absent_count = config->size - 1;
	rank_set_add(&membership->present, config->rank);
	form_if_all_present(membership);
	return membership;
}

static struct xg_settings settings_of(const struct job_config *config)
{
	return (struct xg_settings){ config->fabric_digest, config->size, config->mtu };
}

static void refuse(struct channel *channel, int rank, const char *setting, uint32_t theirs,
		   uint32_t own)
{
	if (theirs != own)
		channel_fail(channel, -EPROTO, "%s is %u for rank %d, but %u for rank 0", setting,
			     theirs, rank, own);
}

static void compare_settings(struct channel *channel, const struct xg_header *header,
			     const void *data, size_t bytes)
{
	struct xg_settings own = settings_of(channel->config), theirs = {};
	int rank = header->source;

	memcpy(&theirs, data, min(bytes, sizeof(theirs)));
	refuse(channel, rank, "the wire version", header->version, XG_WIRE_VERSION);
	refuse(channel, rank, "the job's key", ntohs(header->bth.pkey), channel->config->pkey);
	refuse(channel, rank, "the number of ranks", theirs.size, own.size);
	refuse(channel, rank, "the fabric's mtu", theirs.mtu, own.mtu);
	if (theirs.fabric_digest != own.fabric_digest)
		channel_fail(
			channel, -EPROTO,
			"the fabric files of ranks 0 and %d give the job different hosts or addresses, channels, rates or cores",
			rank);
}

static bool take_join(struct membership *membership, const struct xg_header *header,
		      const struct xg_control *control, const void *data)
{
	struct channel *channel = membership->channel;
	int rank = header->source;

	/* Once a rank has spoken in this run, a JOIN in its name is from its next one. */
	if (!leads(membership) || channel->peers[rank].joined)
		return false;
	membership->tokens[rank] = control->token;
	channel_answered(channel, rank);
	compare_settings(channel, header, data, control->bytes);
	if (!rank_set_has(&membership->present, rank)) {
		rank_set_add(&membership->present, rank);
		membership->absent_count--;
	}
	if (channel->failure)
		send_abort(membership, rank);
	else if (channel->nonce)
		send_control(membership, XG_OP_WELCOME, rank, NULL, 0);
	else if (membership->absent_count)
		send_control(membership, XG_OP_WAIT, rank, &membership->present,
			     sizeof(membership->present));
	else
		form_if_all_present(membership);
	return true;
}

static void take_abort(struct membership *membership, const struct xg_control *control,
		       const char *text)
{
	struct channel *channel = membership->channel;

	if (channel->failure)
		return;
	snprintf(membership->origin_cause, sizeof(membership->origin_cause), "%.*s", control->bytes,
		 text);
	channel_fail(channel, -ECONNABORTED, "rank %u ended the job: %s", control->rank,
		     membership->origin_cause);
	channel->failed_rank = control->rank;
	/* Rank 0 relays it, which spares every rank telling every other. */
	if (!leads(membership))
		membership->aborts_sent = ABORT_COPIES;
}

/* Until a rank has the nonce, a token shows that a frame is of this run. */
static bool is_of_this_run(const struct membership *membership, const struct xg_header *header,
			   const struct xg_control *control)
{
	const struct channel *channel = membership->channel;

	if (channel->nonce && header->nonce)
		return header->nonce == channel->nonce;
	if (leads(membership))
		return control->token && control->token == membership->tokens[header->source];
	return !header->source && control->token == channel->config->seed;
}

bool membership_receive(struct membership *membership, const struct incoming *frame)
{
	const struct xg_control *control = (const struct xg_control *)frame->body;
	const struct xg_header *header = frame->header;
	struct channel *channel = membership->channel;
	const void *data = control + 1;

	if (frame->bytes < sizeof(*control) || control->bytes > frame->bytes - sizeof(*control))
		return false;
	if (header->bth.opcode == XG_OP_JOIN)
		return take_join(membership, header, control, data);
	if (!is_of_this_run(membership, header, control))
		return false;
	if (header->bth.opcode == XG_OP_ABORT) {
		take_abort(membership, control, data);
	} else if (!channel->nonce && !leads(membership)) {
		channel_answered(channel, 0);
		channel->nonce = header->nonce;
		memcpy(&membership->present, data,
		       min(control->bytes, sizeof(membership->present)));
	}
	return true;
}

void membership_list_absent(const struct membership *membership, struct rank_set *ranks)
{
	const struct channel *channel = membership->channel;
	bool knows_others = rank_set_has(&membership->present, 0);

	for (int rank = 0; !channel->nonce && rank < (knows_others ? channel->config->size : 1);
	     rank++)
		if (!rank_set_has(&membership->present, rank))
			rank_set_add(ranks, rank);
}

/* A rank may start late, but one that has started and then goes silent has failed. */
static void repeat_join(struct membership *membership)
{
	struct channel *channel = membership->channel;
	const struct job_config *config = channel->config;
	bool leader_heard = !leads(membership) && rank_set_has(&membership->present, 0);
	struct xg_settings settings = settings_of(config);
	struct rank_set absent = {};

	if (!leads(membership))
		send_control(membership, XG_OP_JOIN, 0, &settings, sizeof(settings));
	for (int rank = 0; rank < (leads(membership) ? config->size : 1); rank++)
		if (rank != config->rank && rank_set_has(&membership->present, rank))
			channel_probing(channel, rank);
	/* Rank 0 gets the first word, so that all ranks report the same cause. */
	if (stopwatch_advance(&membership->waited, &channel->path, channel->now) <
	    config->join_limit + (leader_heard ? config->timeout : 0))
		return;
	membership_list_absent(membership, &absent);
	channel_fail(channel, -ETIMEDOUT, "%s did not join within %g s",
		     rank_set_text(&absent).text, seconds(config->join_limit));
}

/* After a refused JOIN, rank 0 stays for the ranks that are about to start, to tell them why. */
static bool awaits_stragglers(const struct membership *membership)
{
	const struct channel *channel = membership->channel;

	return leads(membership) && channel->failure == -EPROTO && membership->absent_count &&
	       membership->waited.elapsed < channel->config->timeout;
}

void membership_leave(struct membership *membership)
{
	channel_fail(membership->channel, -ECONNABORTED, "this rank has left the job");
	membership->aborts_sent = ABORT_COPIES;
}

bool membership_ended(const struct membership *membership)
{
	const struct channel *channel = membership->channel;

	return channel->failure &&
	       (channel->config->size == 1 ||
		(membership->aborts_sent == ABORT_COPIES && !awaits_stragglers(membership)));
}

static void repeat_abort(struct membership *membership)
{
	struct channel *channel = membership->channel;
	int last = channel->nonce || leads(membership) ? channel->config->size - 1 : 0;

	if (!membership->aborts_sent)
		membership->waited = (struct stopwatch){};
	stopwatch_advance(&membership->waited, &channel->path, channel->now);
	if (membership->aborts_sent == ABORT_COPIES)
		return;
	for (int rank = 0; rank <= last; rank++)
		if (rank != channel->config->rank)
			send_abort(membership, rank);
	membership->aborts_sent++;
	probe_timer_restart(&membership->timer, channel->now);
}

uint64_t membership_tick(struct membership *membership)
{
	const struct channel *channel = membership->channel;

	if (!channel->failure && !channel->nonce &&
	    (probe_timer_expire(&membership->timer, &unmeasured_path, channel->now) ||
	     !membership->started))
		repeat_join(membership);
	membership->started = true;
	if (channel->failure && !membership_ended(membership) &&
	    (!membership->aborts_sent ||
	     probe_timer_expire(&membership->timer, &unmeasured_path, channel->now)))
		repeat_abort(membership);
	if (channel->failure ? membership_ended(membership) : channel->nonce != 0)
		return NEVER;
	return probe_timer_deadline(&membership->timer, &unmeasured_path, channel->now);
}
