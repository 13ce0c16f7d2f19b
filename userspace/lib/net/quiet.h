/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* When to probe peers that have gone quiet. The wait doubles with each probe that brings nothing.
 */
#ifndef XG_QUIET_H
#define XG_QUIET_H

#include "engine.h"

#define CALM_QUIET_TIME (8 * MS)
#define WARY_QUIET_TIME (300 * US)
#define LONGEST_QUIET_TIME (100 * MS)

struct quiet {
	uint64_t since;
	uint32_t probes; /* since anything was heard */
};

static inline void quiet_heard(struct quiet *quiet, const struct engine *engine)
{
	*quiet = (struct quiet){ .since = engine->now };
}

static inline void quiet_probed(struct quiet *quiet, const struct engine *engine)
{
	quiet->since = engine->now;
	quiet->probes++;
}

/* `usual` is the longest silence that is no sign of loss. */
static inline uint64_t quiet_probe_time(const struct quiet *quiet, const struct engine *engine,
					uint64_t usual)
{
	uint64_t wait = later(is_wary(engine) ? WARY_QUIET_TIME : CALM_QUIET_TIME, usual);

	return quiet->since + earlier(wait << earlier(quiet->probes, 16), LONGEST_QUIET_TIME);
}

#endif
