// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "maps.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

int map_lookup(const struct bpf_map *map, uint32_t key, void *value)
{
	return bpf_map_lookup_elem(bpf_map__fd(map), &key, value);
}

int map_update(const struct bpf_map *map, uint32_t key, const void *value)
{
	return bpf_map_update_elem(bpf_map__fd(map), &key, value, BPF_ANY);
}

static size_t map_bytes(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

const void *map_view(const struct bpf_map *map)
{
	void *view = mmap(NULL, map_bytes(map), PROT_READ, MAP_SHARED, bpf_map__fd(map), 0);

	return view == MAP_FAILED ? NULL : view;
}

void map_unview(const struct bpf_map *map, const void *view)
{
	munmap((void *)view, map_bytes(map));
}

int map_zero(const struct bpf_map *map)
{
	void *view =
		mmap(NULL, map_bytes(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (view == MAP_FAILED)
		return -errno;
	memset(view, 0, map_bytes(map));
	map_unview(map, view);
	return 0;
}

int sum_over_cpus(const struct bpf_map *map, uint32_t key, void *sums)
{
	size_t count = bpf_map__value_size(map) / sizeof(uint64_t);
	int cpus = libbpf_num_possible_cpus(), err;
	uint64_t *per_cpu = cpus > 0 ? calloc(cpus, count * sizeof(*per_cpu)) : NULL;

	memset(sums, 0, count * sizeof(*per_cpu));
	if (!per_cpu)
		return -ENOMEM;
	err = map_lookup(map, key, per_cpu);
	for (size_t i = 0; i < cpus * count; i++)
		((uint64_t *)sums)[i % count] += per_cpu[i];
	free(per_cpu);
	return err;
}
