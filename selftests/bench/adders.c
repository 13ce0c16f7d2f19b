// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Times the kernel module's adders in user space, and prints a Markdown table. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "native_adders.h"
#include "seeded.h"
#include "xg_maps.h"

#define MAX_ROWS 8192
#define BAG 16
#define BAGS 4096
#define RUNS 9
#define MAX_ADDERS 3

static struct xg_vector rows[MAX_ROWS];
static struct xg_entry entry __attribute__((aligned(64))); /* laid out as in a switch */
static uint16_t ids[BAGS][BAG];

static void make_rows(uint32_t count)
{
	uint64_t state = 1;

	for (struct xg_vector *row = rows; row < rows + count; row++) {
		row->head = (struct xg_record){ .count = 1,
						.words = XG_VECTOR_WORDS,
						.flags = XG_RECORD_FLOATS };
		for (int lane = 0; lane < 2 * XG_VECTOR_WORDS; lane++) {
			float cell = 2 * seeded_fraction(&state) - 1;

			memcpy(&row->lanes[lane], &cell, sizeof(cell));
		}
	}
	for (int i = 0; i < BAGS * BAG; i++)
		ids[i / BAG][i % BAG] = seeded_below(&state, count);
}

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

static double ns_per_add(const struct native_adder *adder, uint64_t *digest)
{
	double start = now_ns();

	*digest = 0;
	for (int bag = 0; bag < BAGS; bag++) {
		entry.sum.vector = rows[ids[bag][0]];
		for (int i = 1; i < BAG; i++)
			adder->add(&entry.sum.vector,
				   &(const struct xg_vector *){ &rows[ids[bag][i]] }, 1);
		*digest += entry.sum.vector.lanes[bag % (2 * XG_VECTOR_WORDS)];
	}
	return (now_ns() - start) / (BAGS * (BAG - 1));
}

static int compare_times(const void *a, const void *b)
{
	double difference = *(const double *)a - *(const double *)b;

	return (difference > 0) - (difference < 0);
}

static void print_row(uint32_t count)
{
	const struct native_adder *adders = native_adders();
	double times[MAX_ADDERS][RUNS];
	uint64_t digests[MAX_ADDERS];

	make_rows(count);
	for (int run = 0; run < RUNS; run++) {
		for (int i = 0; adders[i].name; i++) {
			times[i][run] = ns_per_add(&adders[i], &digests[i]);
			if (digests[i] != digests[0])
				errx(EXIT_FAILURE, "the %s adder's sums differ", adders[i].name);
		}
	}
	printf("%u rows", count);
	for (int i = 0; adders[i].name; i++) {
		qsort(times[i], RUNS, sizeof(**times), compare_times);
		printf("\t%.1f (%.1fx)", times[i][RUNS / 2],
		       times[0][RUNS / 2] / times[i][RUNS / 2]);
	}
	putchar('\n');
}

int main(void)
{
	printf("ns to add a row");
	for (const struct native_adder *adder = native_adders(); adder->name; adder++)
		printf("\t%s", adder->name);
	putchar('\n');
	print_row(64);
	print_row(MAX_ROWS);
	return 0;
}
