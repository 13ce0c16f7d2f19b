// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "window.h"

#define FRAME_ROWS 5.0 /* full vectors; a smaller window is kept by pausing between frames */
#define FEWEST_ROWS 1.0

/* Less loss than this is taken for a noisy link, which sending less wouldn't mend. */
#define CONGESTED_LOSS 0.1
/* One burst that is wholly lost isn't enough, since it may have been a single frame. */
#define SAMPLE_WEIGHT (1.0 / 16)
#define DEEPEST_CUT 0.25
#define FUTILE_CUTS 6 /* of the smallest window, after which the loss is taken for noise too */
#define NOISE_MARGIN 1.5

void window_init(struct window *window, uint32_t rows, uint32_t most_rows)
{
	*window = (struct window){ .rows = rows, .first_rows = rows, .most_rows = most_rows };
}

uint32_t window_limit(const struct window *window)
{
	return (uint32_t)fmax(window->rows, FRAME_ROWS);
}

uint64_t window_pause(const struct window *window, uint64_t round_trip)
{
	return (uint64_t)((double)round_trip * fmax(FRAME_ROWS / window->rows - 1, 0));
}

/* A slot is lost with any one of its pieces. This undoes that, exactly at both extremes. */
static double piece_loss(const struct burst_outcome *outcome)
{
	double lost = (double)outcome->slots_lost / outcome->slots;
	double pieces_per_slot = (double)outcome->pieces / outcome->slots;

	return lost / (pieces_per_slot * (1 - lost) + lost);
}

static void cut(struct window *window, double loss, uint64_t now)
{
	if (window->rows <= FEWEST_ROWS && ++window->futile_cuts >= FUTILE_CUTS)
		window->noise = window->loss;
	window->rows *= fmax(1 - loss, window->rows > FRAME_ROWS ? DEEPEST_CUT : 0.5);
	window->cut_at = now;
}

void window_update(struct window *window, const struct burst_outcome *outcome, uint64_t now)
{
	bool was_limit = outcome->rows_in_flight >= window->rows / 2;
	double loss = piece_loss(outcome);

	window->loss += SAMPLE_WEIGHT * (loss - window->loss);
	if (window->loss < window->noise)
		window->noise += SAMPLE_WEIGHT / 4 * (window->loss - window->noise);
	if (outcome->sent_at < window->cut_at)
		return;
	if (fmin(window->loss, loss) > CONGESTED_LOSS + NOISE_MARGIN * window->noise) {
		cut(window, loss, now);
	} else if (was_limit && !window->cut_at) {
		window->rows += outcome->rows;
	} else if (window->rows < FRAME_ROWS) {
		window->rows *= 1.25;
	} else if (was_limit || window->rows < window->first_rows) {
		window->rows += fmin(outcome->rows, window->rows) / 8;
	}
	if (window->rows > 4 * FRAME_ROWS)
		window->futile_cuts = 0;
	window->rows = fmin(fmax(window->rows, FEWEST_ROWS), window->most_rows);
}
