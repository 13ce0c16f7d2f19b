// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cache_model.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

struct model_set {
	struct xg_set set;
	struct xg_sketch sketch;
};

struct cache_model {
	uint32_t set_count;
	uint32_t ways;
	struct model_set sets[];
};

struct cache_model *cache_model_new(uint32_t lines)
{
	uint32_t ways = MIN(lines, XG_CACHE_WAYS), sets = lines / ways;
	struct cache_model *cache = calloc(1, sizeof(*cache) + sets * sizeof(*cache->sets));

	if (cache) {
		cache->set_count = sets;
		cache->ways = ways;
	}
	return cache;
}

static struct model_set *set_of(struct cache_model *cache, uint32_t address)
{
	return &cache->sets[xg_set_number(address, cache->set_count)];
}

/* Any key will do, so long as no row has the proof of an empty way. */
static uint64_t proof_of(uint32_t address)
{
	return xg_row_proof(1, address);
}

unsigned int cache_model_read(struct cache_model *cache, uint32_t address)
{
	struct model_set *place = set_of(cache, address);
	uint64_t way = xg_find_way(&place->set, address, proof_of(address));

	if (way == XG_CACHE_WAYS)
		return xg_count_miss(&place->sketch, proof_of(address));
	xg_credit_hit(&place->set, cache->ways, &place->set.ways[way]);
	return 0;
}

bool cache_model_offer(struct cache_model *cache, uint32_t address, unsigned int misses)
{
	struct xg_way newcomer = { .proof = proof_of(address),
				   .row = address,
				   .state = XG_LINE_VALID };

	assert(cache->ways);
	return xg_admit_row(&set_of(cache, address)->set, cache->ways, newcomer, (int)misses) !=
	       XG_REFUSED;
}
