// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tables.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

const char *const table_map_names[MAP_COUNT] = {
	[MAP_MEMBERS] = "members",
	[MAP_REQUESTERS] = "requesters",
	[MAP_ENTRIES] = "entries",
	[MAP_PAGES] = "pages",
	[MAP_SETS] = "sets",
	[MAP_SKETCHES] = "sketches",
	[MAP_LINES] = "lines",
	[MAP_COUNTERS] = "counters",
	[MAP_PORT_COUNTERS] = "port_counters",
};

static const enum table table_of[MAP_COUNT] = {
	[MAP_MEMBERS... MAP_PAGES] = TABLE_SUMS,
	[MAP_SETS... MAP_LINES] = TABLE_CACHE,
	[MAP_COUNTERS] = TABLE_COUNTERS,
	[MAP_PORT_COUNTERS] = TABLE_PORT_COUNTERS,
};

static struct bpf_map *map_of(const struct xdp_switch *sw, enum table_map map)
{
	return bpf_object__find_map_by_name(sw->bpf->obj, table_map_names[map]);
}

static void digest(uint64_t *state, uint64_t number)
{
	*state = xg_mix(*state + number + 1);
}

static void digest_text(uint64_t *state, const char *text)
{
	do
		digest(state, *text);
	while (*text++);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void digest_type(uint64_t *state, const struct btf *btf, uint32_t id)
{
	const struct btf_type *type = id ? btf__type_by_id(btf, btf__resolve_type(btf, id)) : NULL;

	if (!type)
		return;
	digest(state, btf__resolve_size(btf, id));
	if (btf_is_array(type))
		digest_type(state, btf, btf_array(type)->type);
	for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;

		digest_text(state, btf__name_by_offset(btf, member->name_off));
		digest(state, member->offset);
		digest_type(state, btf, member->type);
	}
}

static void describe_layout(const struct xdp_switch *sw, uint64_t *layout)
{
	for (int map = 0; map < MAP_COUNT; map++) {
		digest(&layout[table_of[map]], XG_TABLES_VERSION);
		digest_type(&layout[table_of[map]], bpf_object__btf(sw->bpf->obj),
			    bpf_map__btf_value_type_id(map_of(sw, map)));
	}
#define COUNTER_WORD(id, name, help) #name " "
	digest_text(&layout[TABLE_COUNTERS], XG_COUNTERS(COUNTER_WORD));
}

static void describe_sums(const struct xdp_switch *sw, int job, uint64_t *allocation)
{
	digest(allocation, sw->fabric->jobs[job].key);
	digest(allocation, sw->jobs[job].channels);
	digest(allocation, sw->bpf->rodata->body_limit);
	for (uint32_t rank = 0; rank < sw->jobs[job].rank_count; rank++) {
		const struct xg_member *member = &sw->members[sw->jobs[job].first_member + rank];

		digest_text(allocation, sw->fabric->hosts[sw->fabric->jobs[job].hosts[rank]].name);
		digest(allocation, member->slot_count);
		digest(allocation, member->page_count);
		digest(allocation, member->local);
		if (member->back_port != XG_NO_PORT)
			digest_text(allocation, sw->config->ports[member->back_port].interface);
	}
}

static void describe_job(const struct xdp_switch *sw, int job, struct manifest *manifest)
{
	const struct xg_job_config *config = &sw->jobs[job];
	const char *name = sw->fabric->jobs[job].name;

	memcpy(manifest->job_names[job], name, FABRIC_NAME_SIZE);
	manifest->caches[job].first_set = config->first_set;
	manifest->caches[job].set_count = config->set_count;
	digest_text(&manifest->allocation[TABLE_COUNTERS], name);
	digest(&manifest->allocation[TABLE_COUNTERS], job);
	digest_text(&manifest->allocation[TABLE_CACHE], name);
	digest(&manifest->allocation[TABLE_CACHE], config->set_count);
	digest(&manifest->allocation[TABLE_CACHE], config->ways);
	describe_sums(sw, job, &manifest->allocation[TABLE_SUMS]);
}

void tables_of(const struct xdp_switch *sw, struct tables *tables)
{
	struct manifest *manifest = &tables->manifest;

	*manifest = (struct manifest){};
	describe_layout(sw, manifest->layout);
	for (int job = 0; job < sw->fabric->job_count; job++)
		if (sw->jobs[job].rank_count)
			describe_job(sw, job, manifest);
	for (int port = 0; port < sw->config->port_count; port++) {
		memcpy(manifest->port_names[port], sw->config->ports[port].interface, IF_NAMESIZE);
		digest_text(&manifest->allocation[TABLE_PORT_COUNTERS], manifest->port_names[port]);
	}
	for (int map = 0; map < MAP_COUNT; map++)
		tables->maps[map] = bpf_map__fd(map_of(sw, map));
}

enum compatibility {
	INCOMPATIBLE,
	COPYABLE,
	IDENTICAL,
};

static enum compatibility compare(const struct xdp_switch *sw, const struct tables *old,
				  const struct tables *new, enum table table)
{
	bool same_size = true;

	if (old->manifest.layout[table] != new->manifest.layout[table])
		return INCOMPATIBLE;
	for (int map = 0; map < MAP_COUNT; map++) {
		struct bpf_map_info info = {};
		uint32_t size = sizeof(info);

		if (table_of[map] != table)
			continue;
		if (bpf_obj_get_info_by_fd(old->maps[map], &info, &size) ||
		    info.type != bpf_map__type(map_of(sw, map)) ||
		    info.value_size != bpf_map__value_size(map_of(sw, map)))
			return INCOMPATIBLE;
		same_size &= info.max_entries == bpf_map__max_entries(map_of(sw, map));
	}
	return same_size && old->manifest.allocation[table] == new->manifest.allocation[table]
		       ? IDENTICAL
		       : COPYABLE;
}

int tables_share(struct xdp_switch *sw, const struct tables *old)
{
	struct tables new;
	int err = 0;

	tables_of(sw, &new);
	/*
	 * The members map is never shared: it holds port numbers, which must not change under the
	 * old program.
	 */
	for (int map = MAP_MEMBERS + 1; map < MAP_COUNT && !err; map++)
		if (compare(sw, old, &new, table_of[map]) == IDENTICAL)
			err = bpf_map__reuse_fd(map_of(sw, map), old->maps[map]);
	return err;
}

/*
 * Keeps the MAC addresses that the old program learnt. Without them, responses in flight through a
 * router would miss the open sums.
 */
static int copy_return_macs(const struct xdp_switch *sw, const struct tables *old,
			    const struct tables *new)
{
	int err = 0;

	for (uint32_t i = 0; i < sw->member_count && !err; i++) {
		struct xg_member learnt, member = sw->members[i];

		err = bpf_map_lookup_elem(old->maps[MAP_MEMBERS], &i, &learnt);
		member.back_known = learnt.back_known;
		memcpy(member.back_macs, learnt.back_macs, sizeof(member.back_macs));
		err = err ?: bpf_map_update_elem(new->maps[MAP_MEMBERS], &i, &member, BPF_ANY);
	}
	return err;
}

static int copy_counters(const struct tables *old, uint32_t from, const struct tables *new,
			 uint32_t to, enum table_map map)
{
	int cpus = libbpf_num_possible_cpus(), err;
	union {
		struct xg_counters job;
		struct xg_port_counters port;
	} *per_cpu = cpus > 0 ? calloc(cpus, sizeof(*per_cpu)) : NULL;

	if (!per_cpu)
		return -ENOMEM;
	err = bpf_map_lookup_elem(old->maps[map], &from, per_cpu)
		      ?: bpf_map_update_elem(new->maps[map], &to, per_cpu, BPF_ANY);
	free(per_cpu);
	return err;
}

/* The names are an array of count, each of size bytes. Returns an index, or -1. */
static int find_name(const void *names, int count, size_t size, const char *name)
{
	for (int i = 0; *name && i < count; i++)
		if (!strncmp((const char *)names + i * size, name, size))
			return i;
	return -1;
}

static int copy_jobs(const struct xdp_switch *sw, const struct tables *old,
		     const struct tables *new, enum table table)
{
	int err = 0;

	for (int job = 0; job < XG_MAX_JOBS && !err; job++) {
		int was = find_name(old->manifest.job_names, XG_MAX_JOBS, FABRIC_NAME_SIZE,
				    new->manifest.job_names[job]);

		if (was >= 0)
			err = table == TABLE_CACHE
				      ? rehash_rows(old, was, new, &sw->jobs[job])
				      : copy_counters(old, was, new, job, MAP_COUNTERS);
	}
	return err;
}

static int copy_ports(const struct tables *old, const struct tables *new)
{
	int err = 0;

	for (int port = 0; port < XG_MAX_PORTS && !err; port++) {
		int was = find_name(old->manifest.port_names, XG_MAX_PORTS, IF_NAMESIZE,
				    new->manifest.port_names[port]);

		if (was >= 0)
			err = copy_counters(old, was, new, port, MAP_PORT_COUNTERS);
	}
	return err;
}

/* Counters are copied last, because what the old program counts after the copy is lost. */
int tables_copy(const struct xdp_switch *sw, const struct tables *old)
{
	struct tables new;
	int err = 0;

	tables_of(sw, &new);
	if (compare(sw, old, &new, TABLE_CACHE) == COPYABLE)
		err = copy_jobs(sw, old, &new, TABLE_CACHE);
	if (!err && compare(sw, old, &new, TABLE_SUMS) == IDENTICAL)
		err = copy_return_macs(sw, old, &new);
	if (!err && compare(sw, old, &new, TABLE_COUNTERS) == COPYABLE)
		err = copy_jobs(sw, old, &new, TABLE_COUNTERS)
			      ?: copy_counters(old, XG_MAX_JOBS, &new, XG_MAX_JOBS, MAP_COUNTERS);
	if (!err && compare(sw, old, &new, TABLE_PORT_COUNTERS) == COPYABLE)
		err = copy_ports(old, &new);
	return err;
}
