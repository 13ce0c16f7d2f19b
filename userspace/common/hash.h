/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A hash of texts, for comparing them between ranks. docs/protocol.md specifies it. */
#ifndef XG_HASH_H
#define XG_HASH_H

#include <stdint.h>

#include "xg_wire.h"

/* Continues a hash. NULL counts as an empty text. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
	for (; text && *text; text++)
		hash = xg_mix(hash + (unsigned char)*text);
	return xg_mix(hash + 1);
}

#endif
