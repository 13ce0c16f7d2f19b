// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "timers.h"

#define FIRST_PROBE (8 * MS)
#define FIRST_LOSSY_PROBE (300 * US)
#define LONGEST_PROBE_INTERVAL (100 * MS)
#define LOSSY_TIME SECOND

/* Frames that leave a switch on different CPUs, or enter a NIC on different queues, swap places. */
#define REORDER_TIME (5 * MS)
#define LEAST_REORDER_TIME (300 * US) /* above a NIC's interrupt delay */
#define REORDER_FRAMES 4

#define MOST_DOUBLINGS 16

const struct path unmeasured_path;

/* The least time in which a probe's answer can be expected. It may queue behind a few frames. */
static uint64_t usual_answer_time(const struct path *path)
{
	return max(path->round_trip, REORDER_FRAMES * path->frame_time);
}

static uint64_t longest_probe_interval(const struct path *path)
{
	return max(LONGEST_PROBE_INTERVAL, 2 * usual_answer_time(path));
}

void path_delivered(struct path *path, uint64_t asked_at, uint64_t now)
{
	path->answered_at = now;
	path->asked_at = asked_at;
}

void path_answered(struct path *path, uint64_t asked_at, uint64_t now)
{
	/* A pause of either rank says nothing about the path, so one sample has a bounded effect.
	 */
	uint64_t sample = min(now - asked_at, longest_probe_interval(path));

	path->round_trip = path->round_trip ? (7 * path->round_trip + sample) / 8 : sample;
	path_delivered(path, asked_at, now);
}

void path_lost(struct path *path, uint64_t now)
{
	path->lossy_until = now + LOSSY_TIME;
}

void path_misjudged(struct path *path)
{
	path->misjudged_losses += path->misjudged_losses < MOST_DOUBLINGS;
}

uint64_t path_reorder_time(const struct path *path, uint64_t now)
{
	uint64_t allowed = REORDER_TIME;

	if (path_is_lossy(path, now))
		allowed = min(LEAST_REORDER_TIME << path->misjudged_losses, allowed);
	return max(allowed, REORDER_FRAMES * path->frame_time);
}

uint64_t path_patience(const struct path *path, uint64_t timeout)
{
	return timeout + 4 * usual_answer_time(path);
}

uint64_t probe_timer_deadline(const struct probe_timer *timer, const struct path *path,
			      uint64_t now)
{
	uint64_t wait = path_is_lossy(path, now)
				? max(FIRST_LOSSY_PROBE, usual_answer_time(path) / 2)
				: max(FIRST_PROBE, 2 * usual_answer_time(path));

	return timer->started +
	       min(wait << min(timer->expiries, MOST_DOUBLINGS), longest_probe_interval(path));
}

bool probe_timer_expire(struct probe_timer *timer, const struct path *path, uint64_t now)
{
	if (now < probe_timer_deadline(timer, path, now))
		return false;
	timer->started = now;
	timer->expiries += timer->expiries < MOST_DOUBLINGS;
	return true;
}

uint64_t stopwatch_advance(struct stopwatch *watch, const struct path *path, uint64_t now)
{
	/* While answers to older questions still arrive, this one may be queued behind them. */
	bool queued = path->answered_at > watch->read_at && path->asked_at < watch->started;

	if (!watch->started)
		*watch = (struct stopwatch){ .started = now };
	else if (!queued)
		watch->elapsed += min(now - watch->read_at, 2 * longest_probe_interval(path));
	watch->read_at = now;
	return watch->elapsed;
}
