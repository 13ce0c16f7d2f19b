// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "layout.h"

#include <string.h>

#include "bench/contender.h"

#define LINE_FLOATS 16
#define MOST_FLOATS (1UL << 33) /* in a rank's pieces and copies */

static uint64_t next_number(const char **plan, uint64_t most)
{
	char *end;
	uint64_t number = strtoull(*plan, &end, 10);

	if (end == *plan || number > most)
		errx(EXIT_FAILURE, "the plan lacks a number up to %zu at '%.20s'", most, *plan);
	*plan = end;
	return number;
}

static void read_table(struct layout *layout, const struct inputs *inputs, size_t number,
		       const char **plan)
{
	struct table *table = &layout->tables[number];
	struct scheme scheme;

	scheme.groups = next_number(plan, ranks) ?: 1;
	scheme.alone_from = next_number(plan, UINT8_MAX);
	scheme.cache_lines = next_number(plan, inputs->training ? 0 : UINT32_MAX);
	table->slices = next_number(plan, ranks / scheme.groups);
	table->width = inputs->dim / MAX(table->slices, 1);
	router_create(&table->router, inputs, number, &scheme);
	touch(table->router.lines, scheme.cache_lines * inputs->dim * sizeof(float));
	for (unsigned int piece = 0; piece < scheme.groups * table->slices; piece++) {
		unsigned int owner = table->owners[piece] =
			layout->first_peer + next_number(plan, layout->peers - 1);

		layout->holdings[owner][layout->holding_counts[owner]++] =
			(struct holding){ table, piece };
	}
}

/* Returns the first float after the piece that starts a cache line. */
static float *place_piece(const struct inputs *inputs, struct table *table, size_t number,
			  unsigned int piece, float *cells)
{
	size_t groups = table->router.scheme.groups, slices = MAX(table->slices, 1);
	size_t group = piece / slices, rows = inputs->tables[number].rows;
	struct piece own = { .table = number,
			     .first_row = group,
			     .row_step = groups,
			     .rows = (rows + groups - 1 - group) / groups,
			     .first_column = piece % slices * table->width,
			     .columns = table->width };

	fill_cells(inputs, &own, cells);
	table->cells = cells;
	if (slices == 1) {
		table->router.own_group = group;
		table->router.own_rows = cells;
	}
	return cells + roundup(own.rows * own.columns, LINE_FLOATS);
}

void layout_create(struct layout *layout, const struct inputs *inputs, const char *plan)
{
	/* Later workloads reuse this memory, and are spared its page faults. */
	static float *pieces;
	size_t spare_floats = 0;
	float *next;

	pieces = pieces ?: reserve(MOST_FLOATS, sizeof(float));
	memset(layout->holding_counts, 0, sizeof(layout->holding_counts));
	layout->peers = ranks / (next_number(&plan, ranks) ?: 1);
	layout->first_peer = rank - rank % layout->peers;
	layout->table_count = inputs->table_count;
	layout->tables = reserve(inputs->table_count, sizeof(struct table));
	next = layout->copies = pieces;
	for (size_t number = 0; number < inputs->table_count; number++) {
		struct table *table = &layout->tables[number];

		read_table(layout, inputs, number, &plan);
		spare_floats += table->router.scheme.cache_lines * inputs->dim +
				inputs->tables[number].rows * inputs->dim *
					(ranks / layout->peers - 1) / ranks;
		if (table->slices)
			continue;
		next = place_piece(inputs, table, number, 0, next);
		spare_floats += inputs->tables[number].rows * inputs->dim;
	}
	if (spare_floats * sizeof(float) > inputs->cache_bytes)
		errx(EXIT_FAILURE, "the plan's caches and copies exceed the budget");
	layout->copied_floats = next - layout->copies;
	for (size_t i = 0; i < layout->holding_counts[rank]; i++) {
		struct holding own = layout->holdings[rank][i];

		next = place_piece(inputs, own.table, own.table - layout->tables, own.piece, next);
	}
}

void layout_destroy(struct layout *layout)
{
	for (size_t number = 0; number < layout->table_count; number++)
		router_destroy(&layout->tables[number].router);
	release(layout->tables);
}
