// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "window.h"
#include "xg_wire.h"

/* The queue that a rank aims for. A longer one starves BBR, which keeps few frames in flight. */
#define QUEUE_TIME (2 * MS)
/* The longest queue that fuller frames are worth, on a slow link. */
#define LONGEST_QUEUE_TIME (250 * MS)
/* A queue of more frames than this overflows a NIC's default receive ring, of 256. */
#define QUEUE_FRAMES 192
#define GSO_TIME MS /* as TCP sizes its own */

/* Lighter loss than this may be a noisy link's, so it never takes the window far below efficient.
 */
#define HEAVY_LOSS 0.1
#define LIGHT_CUT 0.7
#define DEEPEST_CUT 0.25
#define LEAST_FRAMES 0.2 /* a window of under one frame is kept by pausing */
/* One flight that is wholly lost proves little, since it may have been a single frame. */
#define SAMPLE_WEIGHT (1.0 / 16)
#define FUTILE_CUTS 6 /* of the smallest window, after which the loss is taken for noise */
#define NOISE_MARGIN 1.5

void window_init(struct window *window, struct path *path, double frame, double efficient,
		 double most)
{
	*window = (struct window){ .path = path,
				   .frame = frame,
				   .efficient = efficient * frame,
				   .most = most * frame,
				   .congestion = most * frame };
}

static double rate_of(const struct window *window)
{
	return window->rate > 0 ? window->rate
				: window->frame / (double)max(window->path->frame_time, US);
}

static double light_loss_floor(const struct window *window)
{
	return LIGHT_CUT * window->efficient;
}

static double rate_limit(const struct window *window)
{
	double rate = rate_of(window);
	double queue = fmax(fmin(rate * QUEUE_TIME, QUEUE_FRAMES * window->frame),
			    fmin(rate * LONGEST_QUEUE_TIME, window->efficient));

	return rate * (double)window->base_round_trip + queue;
}

uint32_t window_limit(const struct window *window)
{
	return (uint32_t)fmax(fmin(window->congestion, rate_limit(window)), window->frame);
}

uint64_t window_pause(const struct window *window)
{
	return (uint64_t)((double)window->path->round_trip *
			  fmax(window->frame / window->congestion - 1, 0));
}

/* A queue drops a piece that doesn't fit as a whole, so pieces shrink with the window. */
uint8_t window_gso_frames(const struct window *window)
{
	double units = fmin(rate_of(window) * GSO_TIME, window->congestion / 4);

	return (uint8_t)fmin(fmax(units / window->frame, 1), XG_MAX_GSO_FRAMES);
}

void window_launch(const struct window *window, struct flight *flight, uint64_t now)
{
	flight->sent_at = now;
	flight->delivered_before = window->delivered;
	flight->alone = window->in_flight <= flight->units;
	flight->limited = window->in_flight >= window_limit(window) / 2;
}

void window_answered(struct window *window, struct flight *flight, uint64_t now)
{
	uint64_t sample = min(now - flight->sent_at, LONGEST_QUEUE_TIME);

	path_delivered(window->path, flight->sent_at, now);
	if (flight->timed)
		return;
	flight->timed = true;
	path_answered(window->path, flight->sent_at, now);
	/* The base rises only by flights that met no queue of this rank's own making. */
	if (!window->base_round_trip || sample < window->base_round_trip)
		window->base_round_trip = sample;
	else if (flight->alone)
		window->base_round_trip += (sample - window->base_round_trip) / 16;
}

static void measure_rate(struct window *window, const struct flight *flight, uint64_t now)
{
	double sample = (double)(window->delivered - flight->delivered_before) /
			(double)max(now - flight->sent_at, 1);

	/* A small flight shows only that the path is at least this fast. */
	window->rate = fmax(sample, (flight->limited ? 0.75 : 1) * rate_of(window));
	window->path->frame_time =
		min(window->path->frame_time, (uint64_t)(window->frame / window->rate));
}

/* The share of parts that were lost, from that of wholes. It is exact at both extremes. */
static double part_loss(const struct flight *flight)
{
	double lost = (double)flight->wholes_lost / flight->wholes;
	double parts_of_a_whole = (double)flight->parts / flight->wholes;

	return lost / (parts_of_a_whole * (1 - lost) + lost);
}

static void cut(struct window *window, double factor, double least, uint64_t now)
{
	least = fmin(least, window->congestion);
	window->congestion = fmax(fmin(window->congestion, rate_limit(window)) * factor, least);
	window->cut_at = now;
}

static void cut_for_heavy_loss(struct window *window, double loss, uint64_t now)
{
	if (window->congestion <= LEAST_FRAMES * window->frame &&
	    ++window->futile_cuts >= FUTILE_CUTS)
		window->noise = window->loss;
	cut(window, fmax(1 - loss, window->congestion > window->frame ? DEEPEST_CUT : 0.5),
	    LEAST_FRAMES * window->frame, now);
}

/* It regains a small window quickly, and beyond that adds about a frame in each round trip. */
static void grow(struct window *window, const struct flight *flight)
{
	double share = fmin(flight->units / window->congestion, 1);

	if (window->congestion < window->frame)
		window->congestion *= 1.25;
	else if (window->congestion < light_loss_floor(window))
		window->congestion += share * window->congestion / 8;
	else if (flight->limited)
		window->congestion += share * fmax(window->frame, window->congestion / 64);
	if (window->congestion > 4 * window->frame)
		window->futile_cuts = 0;
	window->congestion = fmin(window->congestion, window->most);
}

void window_took_unasked(struct window *window, uint32_t units)
{
	grow(window, &(struct flight){ .units = units, .limited = true });
}

void window_land(struct window *window, const struct flight *flight, uint64_t now)
{
	double loss = part_loss(flight);

	window->delivered += flight->units;
	if (flight->units && !flight->wholes_lost)
		measure_rate(window, flight, now);
	window->loss += SAMPLE_WEIGHT * (loss - window->loss);
	if (window->loss < window->noise)
		window->noise += SAMPLE_WEIGHT / 4 * (window->loss - window->noise);
	/* The last cut has answered whatever this flight met. */
	if (flight->sent_at < window->cut_at)
		return;
	if (fmin(window->loss, loss) > HEAVY_LOSS + NOISE_MARGIN * window->noise)
		cut_for_heavy_loss(window, loss, now);
	else if (flight->marked)
		cut(window, LIGHT_CUT, window->frame, now);
	else if (loss > 0 && window->congestion > light_loss_floor(window))
		cut(window, LIGHT_CUT, light_loss_floor(window), now);
	else
		grow(window, flight);
}
