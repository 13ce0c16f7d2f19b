// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "native_switch.h"

#include <assert.h>
#include <errno.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "xg_maps.h"

/* In place of libbpf's bpf_helpers.h. */
#define __BPF_HELPERS__
#define SEC(name)
#define __uint(name, value) int(*name)[value]
#define __type(name, type) typeof(type) *name
#define __array(name, type) typeof(type) *name
#define __noinline __attribute__((noinline))
#define barrier_var(variable) ((void)0)
#define bpf_loop(count, step, context, flags) \
	for (__u32 i_ = 0; i_ < (count) && !step(i_, context); i_++)

/* struct xdp_md has only 32 bits for a pointer. The offset aligns the IP header. */
#define FRAME_PAGE ((__u8 *)0x10000000)
#define FRAME (FRAME_PAGE + 2)
#define FRAME_PAGE_BYTES 16384

static struct native_run *running;
static __u64 random_state;

XG_INLINE void *bpf_map_lookup_elem(const void *map, const __u32 *key);

static __u64 bpf_xdp_get_buff_len(const struct xdp_md *ctx)
{
	return ctx->data_end - ctx->data;
}

static long bpf_xdp_load_bytes(const struct xdp_md *ctx, __u32 offset, void *to, __u32 bytes)
{
	if ((__u64)offset + bytes > bpf_xdp_get_buff_len(ctx))
		return -EINVAL;
	memcpy(to, FRAME + offset, bytes);
	return 0;
}

static long bpf_xdp_store_bytes(const struct xdp_md *ctx, __u32 offset, const void *from,
				__u32 bytes)
{
	if ((__u64)offset + bytes > bpf_xdp_get_buff_len(ctx))
		return -EINVAL;
	memcpy(FRAME + offset, from, bytes);
	return 0;
}

static long bpf_xdp_adjust_tail(struct xdp_md *ctx, int change)
{
	if (bpf_xdp_get_buff_len(ctx) + change > running->capacity)
		return -EINVAL;
	ctx->data_end += change;
	return 0;
}

/* The fuzzer's ports have no tags. */
static long bpf_xdp_adjust_head(struct xdp_md *ctx, int change)
{
	__builtin_trap();
}

static long bpf_redirect_map(const void *map, __u32 key, __u64 flags)
{
	const __u32 *fanout = map;

	running->port = flags & BPF_F_BROADCAST ? *fanout / XG_FANOUTS : key;
	running->copies = flags & BPF_F_BROADCAST ? 1U << *fanout % XG_FANOUTS : 1;
	return XDP_REDIRECT;
}

static long bpf_fib_lookup(void *ctx, struct bpf_fib_lookup *route, int bytes, __u32 flags)
{
	return BPF_FIB_LKUP_RET_NO_NEIGH;
}

static __u32 bpf_get_smp_processor_id(void)
{
	return 0;
}

/* No time passes, so the switch is never busy. */
static __u64 bpf_ktime_get_ns(void)
{
	return 1;
}

static __u32 bpf_get_prandom_u32(void)
{
	return xg_mix(++random_state);
}

/* These are called only with NATIVE_WITH_MODULE, and the program then supplies them. */
#define XG_KFUNC __attribute__((weak))

#include "../../bpf/switch.bpf.c" // NOLINT(bugprone-suspicious-include)

#ifdef NATIVE_WITH_MODULE
const volatile bool use_module = true;
#endif

size_t native_value_bytes(enum native_map map)
{
#define VALUE_BYTES(name) [MAP_##name] = sizeof(*(name).value)
	const size_t bytes[MAP_COUNT] = {
		NATIVE_TYPED_MAPS(VALUE_BYTES),
		[MAP_pages] = xg_page_size(XG_MAX_BODY),
		[MAP_fanouts] = sizeof(uint32_t),
	};

	return bytes[map];
}

XG_INLINE void *bpf_map_lookup_elem(const void *map, const __u32 *key)
{
#define ADDRESS(name) &(name)
	static const void *const addresses[] = { NATIVE_MAPS(ADDRESS) };

	/* Unrolled, this costs nothing when the map is known. */
#pragma GCC unroll 16
	for (int id = 0; id < MAP_COUNT; id++)
		if (addresses[id] == map)
			return native_lookup(id, *key);
	__builtin_trap();
}

void native_use_udp_port(uint16_t port)
{
	udp_ports[port / 8] |= 1 << port % 8;
}

void native_reset(void)
{
	static void *page;

	if (!page)
		page = mmap(FRAME_PAGE, FRAME_PAGE_BYTES, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	assert(page == FRAME_PAGE);
	random_state = 0;
}

static int run_program(int (*program)(struct xdp_md *ctx), struct native_run *run)
{
	struct xdp_md ctx = { .data = (uintptr_t)FRAME,
			      .data_end = (uintptr_t)FRAME + run->bytes,
			      .ingress_ifindex = run->ifindex };
	int verdict;

	running = run;
	memcpy(FRAME, run->data, run->bytes);
	verdict = program(&ctx);
	run->bytes = bpf_xdp_get_buff_len(&ctx);
	memcpy(run->data, FRAME, run->bytes);
	return verdict;
}

int native_ingress(struct native_run *run)
{
	return run_program(xg_ingress, run);
}

int native_egress(struct native_run *run)
{
	return run_program(xg_egress, run);
}
