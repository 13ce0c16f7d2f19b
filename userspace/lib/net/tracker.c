// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <assert.h>

#include "tracker.h"

#define FEWEST_TURN_FRAMES 4 /* since each turn costs a question */

static uint32_t count_of(uint64_t frames)
{
	return __builtin_popcountll(frames);
}

void tracker_init(struct tracker *tracker, struct channel *channel, uint32_t efficient)
{
	*tracker = (struct tracker){ .channel = channel, .next_loss = NEVER };
	window_init(&tracker->window, &channel->path, 1, efficient, channel->config->buffer_frames);
}

void grant_queue_init(struct grant_queue *queue, int peer)
{
	*queue = (struct grant_queue){ .peer = peer };
	TAILQ_INIT(&queue->grants);
}

/* Short turns keep ranks that have drifted onto one sender from slowing each other down. */
uint32_t tracker_turn(const struct tracker *tracker)
{
	uint32_t limit = window_limit(&tracker->window), least = min(FEWEST_TURN_FRAMES, limit);

	return clamp(window_gso_frames(&tracker->window), least,
		     clamp(limit / 4, least, GRANT_FRAMES));
}

bool tracker_has_room(const struct tracker *tracker, uint32_t frames)
{
	const struct window *window = &tracker->window;

	return tracker->channel->now >= tracker->paused_until &&
	       (!window->in_flight || window->in_flight + frames <= window_limit(window));
}

void tracker_add(struct tracker *tracker, struct grant_queue *queue, struct grant *grant,
		 uint32_t frames)
{
	uint64_t now = tracker->channel->now;

	assert(frames && frames <= GRANT_FRAMES);
	*grant = (struct grant){ .missing = (1ULL << frames) - 1,
				 .lost_at = NEVER,
				 .flight = { .sent_at = now, .wholes = frames, .parts = frames } };
	TAILQ_INSERT_TAIL(&queue->grants, grant, link);
	if (!tracker->window.in_flight)
		probe_timer_restart(&tracker->timer, now);
	queue->in_flight += frames;
	tracker->window.in_flight += frames;
}

void tracker_remove(struct tracker *tracker, struct grant_queue *queue, struct grant *grant)
{
	queue->in_flight -= count_of(grant->missing);
	tracker->window.in_flight -= count_of(grant->missing);
	TAILQ_REMOVE(&queue->grants, grant, link);
}

uint8_t tracker_ask(struct tracker *tracker, struct grant_queue *queue, struct grant *grant)
{
	uint32_t frames = count_of(grant->missing);

	TAILQ_REMOVE(&queue->grants, grant, link);
	TAILQ_INSERT_TAIL(&queue->grants, grant, link);
	grant->asked = true;
	grant->lost_at = NEVER;
	grant->flight = (struct flight){ .units = frames, .wholes = frames, .parts = frames };
	window_launch(&tracker->window, &grant->flight, tracker->channel->now);
	/* What has been lost may have been too large for some queue. */
	return grant->repeated ? 1 : window_gso_frames(&tracker->window);
}

static void land(struct tracker *tracker, struct grant *grant)
{
	uint64_t now = tracker->channel->now;

	grant->flight.wholes_lost = count_of(grant->missing);
	if (!grant->asked && !grant->missing && !grant->flight.marked)
		window_took_unasked(&tracker->window, grant->flight.wholes);
	else if (grant->asked || !grant->premature)
		window_land(&tracker->window, &grant->flight, now);
	tracker->paused_until = now + window_pause(&tracker->window);
}

static void suspect(struct tracker *tracker, struct grant *grant)
{
	const struct channel *channel = tracker->channel;

	grant->lost_at =
		min(grant->lost_at, channel->now + path_reorder_time(&channel->path, channel->now));
	tracker->next_loss = min(tracker->next_loss, grant->lost_at);
}

bool tracker_arrive(struct tracker *tracker, struct grant_queue *queue, struct grant *grant,
		    uint32_t frame, bool marked)
{
	struct channel *channel = tracker->channel;

	grant->missing &= ~(1ULL << frame);
	grant->flight.marked |= marked;
	queue->in_flight--;
	tracker->window.in_flight--;
	queue->stall = (struct stall){};
	channel_answered(channel, queue->peer);
	probe_timer_restart(&tracker->timer, channel->now);
	/* Nobody knows when an opening was sent, or which question a repeated frame answers. */
	grant->flight.timed |= !grant->asked || grant->repeated;
	window_answered(&tracker->window, &grant->flight, channel->now);
	/* Whatever the peer should have sent before this frame is late or lost. */
	for (struct grant *older = TAILQ_FIRST(&queue->grants); older != grant;
	     older = TAILQ_NEXT(older, link))
		suspect(tracker, older);
	if (grant->missing) {
		if (grant->missing < 1ULL << frame)
			suspect(tracker, grant);
		return false;
	}
	land(tracker, grant);
	tracker_remove(tracker, queue, grant);
	return true;
}

void tracker_unexpected(struct tracker *tracker)
{
	struct channel *channel = tracker->channel;

	if (path_is_lossy(&channel->path, channel->now))
		path_misjudged(&channel->path);
}

void tracker_pong(struct tracker *tracker, struct grant_queue *queue, uint64_t ping_sent_at)
{
	struct grant *grant;

	TAILQ_FOREACH(grant, &queue->grants, link)
		if (grant->flight.sent_at < ping_sent_at)
			suspect(tracker, grant);
}

bool tracker_losses_due(struct tracker *tracker)
{
	if (tracker->channel->now < tracker->next_loss)
		return false;
	tracker->next_loss = NEVER;
	return true;
}

struct grant *tracker_take_lost(struct tracker *tracker, struct grant_queue *queue)
{
	struct channel *channel = tracker->channel;
	struct grant *grant;

	TAILQ_FOREACH(grant, &queue->grants, link) {
		if (grant->lost_at <= channel->now)
			break;
		tracker->next_loss = min(tracker->next_loss, grant->lost_at);
	}
	if (!grant)
		return NULL;
	channel->stats.retries++;
	path_lost(&channel->path, channel->now);
	channel_stalled(channel, &queue->stall, queue->peer);
	land(tracker, grant);
	grant->repeated = true;
	return grant;
}

bool tracker_probe_due(struct tracker *tracker)
{
	return probe_timer_expire(&tracker->timer, &tracker->channel->path, tracker->channel->now);
}

uint64_t tracker_deadline(const struct tracker *tracker)
{
	const struct channel *channel = tracker->channel;
	uint64_t resume_at = channel->now < tracker->paused_until ? tracker->paused_until : NEVER;

	return min(min(tracker->next_loss, resume_at),
		   probe_timer_deadline(&tracker->timer, &channel->path, channel->now));
}
