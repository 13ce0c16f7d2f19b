// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "window.h"

#define FEWEST_ROWS 5 /* a frame of full vectors */

/* Less loss than this is taken for a noisy link, which sending less wouldn't mend. */
#define CONGESTED_LOSS 0.1
#define PIECES_FOR_A_FULL_SAMPLE 64.0

void window_init(struct window *window, uint32_t rows, uint32_t most_rows)
{
	*window = (struct window){ .rows = rows, .most_rows = most_rows };
}

/* A slot is lost with any one of its pieces. This undoes that, exactly at both extremes. */
static double piece_loss(const struct burst_outcome *outcome)
{
	double lost = (double)outcome->slots_lost / outcome->slots;
	double pieces_per_slot = (double)outcome->pieces / outcome->slots;

	return lost / (pieces_per_slot * (1 - lost) + lost);
}

void window_update(struct window *window, const struct burst_outcome *outcome, uint64_t now)
{
	double weight = fmin(outcome->pieces / PIECES_FOR_A_FULL_SAMPLE, 1) / 2;
	double loss = piece_loss(outcome);
	bool was_limit = outcome->rows_in_flight >= window->rows / 2;

	window->loss += weight * (loss - window->loss);
	if (outcome->sent_at < window->cut_at)
		return;
	if (window->loss > CONGESTED_LOSS && loss > CONGESTED_LOSS) {
		window->rows = fmin(window->rows, outcome->rows_in_flight) * fmax(1 - loss, 0.25);
		window->cut_at = now;
	} else if (was_limit && !window->cut_at) {
		window->rows += outcome->rows;
	} else if (was_limit) {
		/* Each round trip, an eighth more and one row. */
		window->rows += outcome->rows / 8.0 + outcome->rows / window->rows;
	}
	window->rows = fmin(fmax(window->rows, FEWEST_ROWS), window->most_rows);
}
