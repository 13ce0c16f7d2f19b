/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A cache with the switch's policy. It stores no cells, and its fills take no time. */
#ifndef XG_CACHE_MODEL_H
#define XG_CACHE_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#include "xg_cache_policy.h"

struct cache_model;

/* Released with free(). lines is at least 1. */
struct cache_model *cache_model_new(uint32_t lines);

/* Returns 0 for a hit, or else how often the row has missed lately. */
unsigned int cache_model_read(struct cache_model *cache, uint32_t address);

/* Returns whether the row got a line. */
bool cache_model_offer(struct cache_model *cache, uint32_t address, unsigned int misses);

#endif
