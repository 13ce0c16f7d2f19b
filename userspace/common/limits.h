/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sizes and limits that the library and the tools must agree on. */
#ifndef XG_LIMITS_H
#define XG_LIMITS_H

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

/* What a host asks of the kernel for its socket, in bytes. */
#define RECEIVE_BUFFER (4 << 20)

/* Data up to this size travels with the meeting of a collective call, which saves round trips. */
#define MOST_MEETING_BYTES 1024

/* How much longer an IPv6 header is than an IPv4 header. */
#define IPV6_EXTRA_BYTES (sizeof(struct ip6_hdr) - sizeof(struct iphdr))

/* A row travels in segments of up to this many columns. */
#define SEGMENT_COLUMNS 64

static inline uint32_t row_segments(uint64_t dim)
{
	return howmany(dim, SEGMENT_COLUMNS);
}

/* On such a link, a frame takes much longer than the CPU spends on it. 0 is an unknown rate. */
static inline bool is_slow_link(uint64_t bits_a_second)
{
	return bits_a_second && bits_a_second < 1000000000;
}

/* A request names a segment by a 32-bit number. */
static inline uint64_t max_table_rows(uint64_t dim)
{
	return (UINT64_C(1) << 32) / row_segments(dim);
}

#endif
