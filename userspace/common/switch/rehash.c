// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Copies cached rows into a cache of another size, while the old one is still in use. */
#include <bpf/bpf.h>
#include <string.h>

#include "tables.h"
#include "xg_cache_policy.h"

/* A line that a CPU is filling has an odd sequence, or differs between two readings. */
static bool read_line(int lines, uint32_t index, const struct xg_way *way, struct xg_line *line)
{
	struct xg_line again;

	return !bpf_map_lookup_elem(lines, &index, line) &&
	       !bpf_map_lookup_elem(lines, &index, &again) && line->sequence % 2 == 0 &&
	       line->sequence == again.sequence &&
	       !memcmp(&line->vector, &again.vector,
		       offsetof(struct xg_vector, room_for_address)) &&
	       (uint32_t)line->vector.head.proof == (uint32_t)way->proof && line->row == way->row;
}

static int keep_priority(const struct xg_way *way)
{
	return way->state == XG_LINE_VALID ? xg_way_credit(way) : -1;
}

/* In a full set, the rows with the most credit stay. */
static int insert(const struct tables *new, const struct xg_job_config *job,
		  const struct xg_way *way, const struct xg_line *line)
{
	uint32_t index = job->first_set + xg_set_number(way->row, job->set_count);
	uint32_t victim = 0, place;
	struct xg_set set;
	int err = bpf_map_lookup_elem(new->maps[MAP_SETS], &index, &set);

	if (err)
		return err;
	for (uint32_t i = 1; i < job->ways; i++)
		if (keep_priority(&set.ways[i]) < keep_priority(&set.ways[victim]))
			victim = i;
	if (keep_priority(&set.ways[victim]) >= keep_priority(way))
		return 0;
	set.ways[victim] = *way;
	place = xg_line_index(job->first_set, job->set_count, index, victim);
	return bpf_map_update_elem(new->maps[MAP_LINES], &place, line, BPF_ANY)
		       ?: bpf_map_update_elem(new->maps[MAP_SETS], &index, &set, BPF_ANY);
}

int rehash_rows(const struct tables *old, int old_job, const struct tables *new,
		const struct xg_job_config *job)
{
	uint32_t first = old->manifest.caches[old_job].first_set;
	uint32_t count = old->manifest.caches[old_job].set_count;
	int err = 0;

	for (uint32_t index = first; job->set_count && index < first + count && !err; index++) {
		struct xg_line line;
		struct xg_set set;

		err = bpf_map_lookup_elem(old->maps[MAP_SETS], &index, &set);
		for (int i = 0; i < XG_CACHE_WAYS && !err; i++)
			if (set.ways[i].state == XG_LINE_VALID &&
			    read_line(old->maps[MAP_LINES], xg_line_index(first, count, index, i),
				      &set.ways[i], &line))
				err = insert(new, job, &set.ways[i], &line);
	}
	return err;
}
