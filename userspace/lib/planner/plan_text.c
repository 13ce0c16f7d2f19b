// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A plan in words. */
#include <inttypes.h>

#include "common/error.h"
#include "planner.h"

struct size_text size_text(double bytes)
{
	static const char *const units[] = { "bytes", "kB", "MB", "GB", "TB", "PB" };
	struct size_text result;
	size_t unit = 0;

	for (; bytes >= 999.5 && unit + 1 < sizeof(units) / sizeof(*units); unit++)
		bytes /= 1000;
	snprintf(result.text, sizeof(result.text), "%.3g %s", bytes, units[unit]);
	return result;
}

static void print_owners(FILE *file, const int *owners, uint32_t count)
{
	fputs(count > 1 ? " on ranks " : " on rank ", file);
	for (uint32_t first = 0, last = 0; first < count; first = ++last) {
		while (last + 1 < count && owners[last + 1] == owners[last] + 1)
			last++;
		fprintf(file, "%s%d", first ? "," : "", owners[first]);
		if (last > first)
			fprintf(file, "-%d", owners[last]);
	}
}

static void print_layout(FILE *file, const struct planned_table *table)
{
	struct shape shape = table->shape;

	if (shape.copied) {
		fputs("copied to every rank", file);
		return;
	}
	if (shape_shards(shape) == 1)
		fputs("whole", file);
	else if (shape.column_groups == 1)
		fputs("split by rows", file);
	else if (shape.row_groups == 1)
		fputs("split by columns", file);
	else
		fprintf(file, "in %u row groups x %u column groups", shape.row_groups,
			shape.column_groups);
	if (shape.replicas > 1)
		fprintf(file, ", in %u replicas", shape.replicas);
	print_owners(file, table->layout.owners, shape_owners(shape));
	fputs(shape.switched ? ", through the switch" : ", direct", file);
}

int plan_describe(struct xg_plan *plan, const struct table_model *tables)
{
	size_t length;
	FILE *file = open_memstream(&plan->text, &length);

	if (!file)
		return error_no_memory();
	for (uint32_t i = 0; i < plan->table_count; i++) {
		fprintf(file, "Table %u (%" PRIu64 " x %u, bags of %.3g): ", i, tables[i].rows,
			tables[i].dim, plan->tables[i].bag_length);
		print_layout(file, &plan->tables[i]);
		fputc('\n', file);
	}
	fprintf(file, "The fullest rank holds %s", size_text((double)plan->most_bytes).text);
	if (plan->copied_bytes)
		fprintf(file, ", of which %s is copies",
			size_text((double)plan->copied_bytes).text);
	fputs(".\n", file);
	return fclose(file) ? error_no_memory() : 0;
}
