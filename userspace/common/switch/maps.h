/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Elements of the BPF maps whose keys are 32-bit numbers. These return a negative errno. */
#ifndef XG_SWITCH_MAPS_H
#define XG_SWITCH_MAPS_H

#include <bpf/libbpf.h>
#include <stdint.h>

int map_lookup(const struct bpf_map *map, uint32_t key, void *value);
int map_update(const struct bpf_map *map, uint32_t key, const void *value);

/* All elements of an array with BPF_F_MMAPABLE, read without a system call each; or NULL. */
const void *map_view(const struct bpf_map *map);
void map_unview(const struct bpf_map *map, const void *view);

/* For a per-CPU map whose values are made of 64-bit counters. */
int sum_over_cpus(const struct bpf_map *map, uint32_t key, void *sums);

/* Zeroes a mappable array. Returns 0 or a negative errno. */
int map_zero(const struct bpf_map *map);

#endif
