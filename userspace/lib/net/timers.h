/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Every timer of the library: those of lookups, messages, traces, the join and the rendezvous.
 *
 * No timer declares a frame lost. A timer only sends a probe, which is a small question that the
 * peer answers in order. A frame is lost when the answer to something that was sent after it has
 * arrived, and it has not. So a slow or paused peer is never asked for the same data twice.
 *
 *   Event                           What follows
 *   ------------------------------  ------------------------------------------------------------
 *   A question is sent, or some     probe_timer_restart(). The first probe is due after two round
 *   answer arrives                  trips, but no sooner than 8 ms, which a busy peer may need.
 *   The probe timer expires         probe_timer_expire(). The owner of the timer probes every peer
 *                                   that it waits for. The wait doubles, up to 100 ms or, on a slow
 *                                   path, two round trips.
 *   An answer arrives               path_answered() updates the round-trip time.
 *   An answer overtakes another     The other one is lost unless it comes within
 *                                   path_reorder_time(), which is 5 ms.
 *   A frame is found to be lost     path_lost(). For a second the path is "lossy": the first probe
 *                                   goes after half a round trip, and less reordering is allowed.
 *   A frame that was taken for      path_misjudged() doubles the reordering that a lossy path
 *   lost arrives                    allows, up to the usual 5 ms.
 *   A probe is sent                 The stopwatches of that peer advance. One that reaches
 *                                   path_patience() ends the job.
 */
#ifndef XG_TIMERS_H
#define XG_TIMERS_H

#include <stdbool.h>

#include "units.h"

/* What a rank has measured of the network between itself and its peers. Zeros are a valid start. */
struct path {
	uint64_t round_trip; /* a running mean */
	uint64_t frame_time; /* that a full frame takes on the slowest link */
	uint64_t lossy_until;
	uint32_t misjudged_losses;
	/* The latest answer: when it arrived, and when its question was sent. */
	uint64_t answered_at;
	uint64_t asked_at;
};

/* For waits that come before any measurement, or that should not follow one. */
extern const struct path unmeasured_path;

void path_answered(struct path *path, uint64_t asked_at, uint64_t now);
/* Like path_answered(), for an answer that is not the first to its question. */
void path_delivered(struct path *path, uint64_t asked_at, uint64_t now);
void path_lost(struct path *path, uint64_t now);
void path_misjudged(struct path *path);

static inline bool path_is_lossy(const struct path *path, uint64_t now)
{
	return now < path->lossy_until;
}

uint64_t path_reorder_time(const struct path *path, uint64_t now);
/* The time-out, lengthened by the time that an answer takes to cross a slow path. */
uint64_t path_patience(const struct path *path, uint64_t timeout);

struct probe_timer {
	uint64_t started;
	uint32_t expiries; /* since it was restarted */
};

static inline void probe_timer_restart(struct probe_timer *timer, uint64_t now)
{
	*timer = (struct probe_timer){ .started = now };
}

uint64_t probe_timer_deadline(const struct probe_timer *timer, const struct path *path,
			      uint64_t now);
/* Returns whether it is time to probe, and if so starts the next wait. */
bool probe_timer_expire(struct probe_timer *timer, const struct path *path, uint64_t now);

/*
 * Measures how long a rank has waited in vain. It advances only when a probe is sent, and by no
 * more than the time between probes, so it stands still while this rank is itself paused.
 */
struct stopwatch {
	uint64_t started; /* 0 while it is stopped */
	uint64_t read_at;
	uint64_t elapsed;
};

static inline void stopwatch_stop(struct stopwatch *watch)
{
	watch->started = 0;
}

/* Starts it if it is stopped, and returns the time so far. */
uint64_t stopwatch_advance(struct stopwatch *watch, const struct path *path, uint64_t now);

#endif
