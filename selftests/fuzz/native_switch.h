/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The switch's BPF source compiled for this machine, so that a fuzzer can see its coverage. */
#ifndef XG_NATIVE_SWITCH_H
#define XG_NATIVE_SWITCH_H

#include <stddef.h>
#include <stdint.h>

#define NATIVE_TYPED_MAPS(X)                                                                      \
	X(workspace), X(bounces), X(discards), X(heats), X(counters), X(port_counters), X(ports), \
		X(jobs), X(members), X(sets), X(sketches), X(lines), X(entries), X(requesters)
#define NATIVE_MAPS(X) NATIVE_TYPED_MAPS(X), X(pages), X(fanouts)

#define NATIVE_MAP_ID(name) MAP_##name
enum native_map {
	NATIVE_MAPS(NATIVE_MAP_ID),
	MAP_COUNT
};

/* The caller supplies this. A value of fanouts holds its own key. */
void *native_lookup(enum native_map map, uint32_t key);

struct native_run {
	uint8_t *data;
	uint32_t bytes;
	uint32_t capacity;
	uint32_t ifindex;
	/* After a redirect. */
	uint32_t port;
	uint32_t copies;
};

size_t native_value_bytes(enum native_map map);

/* The switch is built for the largest MTU. */
void native_use_udp_port(uint16_t port);
void native_reset(void);

/* These return the XDP verdict. */
int native_ingress(struct native_run *run);
int native_egress(struct native_run *run);

#endif
