// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The switch's source compiled for user space, with the kernel module's adders: a bound on what the
 * module gains, for machines that can't load it. It lacks the JIT's slower code, the kernel's
 * guarded returns and the claim on the FPU, so a real switch is slower. It plays the frames of
 * "xgather bench switch --frame-bytes 3400".
 */
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#include "fuzz/native_switch.h"
#include "native_adders.h"
#include "tools/bench/bench.h"
#include "xg_kfunc.h"

#define LAPS 25

static const struct native_adder *adder;
static struct xdp_switch sw;
static size_t value_bytes[MAP_COUNT];
static void *maps[MAP_COUNT];

struct xg_fpu_section *xg_section_begin(void)
{
	static struct xg_fpu_section section;

	return &section;
}

int xg_section_end(struct xg_fpu_section *section)
{
	return 0;
}

int xg_section_add(struct xg_vector *sum, const struct xg_vector *a, const struct xg_vector *b,
		   const struct xg_vector *c, const struct xg_vector *d)
{
	const struct xg_vector *terms[XG_TERMS_AT_ONCE] = { a, b, c, d };

	adder->add(sum, terms, xg_count_terms(sum, terms));
	return 1;
}

void *native_lookup(enum native_map map, uint32_t key)
{
	return map == MAP_jobs ? sw.jobs : maps[map] + key * value_bytes[map];
}

/* Pages that are never touched cost nothing, so every map has room for the most values of any. */
static void make_maps(void)
{
	for (int map = 0; map < MAP_COUNT; map++) {
		value_bytes[map] = native_value_bytes(map);
		maps[map] = mmap(NULL, value_bytes[map] * FABRIC_SMALL_CACHE_LINES,
				 PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (maps[map] == MAP_FAILED)
			err(EXIT_FAILURE, "cannot make the maps");
	}
	memcpy(maps[MAP_members], sw.members, sw.member_count * sizeof(*sw.members));
	for (uint32_t i = 0; i < XG_MAX_PORTS; i++)
		((struct xg_port_config *)maps[MAP_ports])[i] =
			(struct xg_port_config){ i, { 0xff } };
	for (uint32_t i = 0; i < XG_MAX_PORTS * XG_FANOUTS; i++)
		((uint32_t *)maps[MAP_fanouts])[i] = i;
}

static void play(const struct packet *frame)
{
	static uint8_t data[PACKET_CAPACITY], copy[PACKET_CAPACITY];
	struct native_run run = { memcpy(data, frame->data, frame->bytes), frame->bytes,
				  PACKET_CAPACITY, frame->port };

	if (native_ingress(&run) != XDP_REDIRECT)
		return;
	for (uint32_t i = 0; i < run.copies; i++)
		native_egress(&(struct native_run){ memcpy(copy, data, run.bytes), run.bytes,
						    PACKET_CAPACITY });
}

static double lap_ns(const struct tape *tape)
{
	struct timespec start, end;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	for (uint32_t i = 0; i < tape->count; i++)
		play(&tape->frames[i]);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
}

static double ns_per_row(const struct tape *tape)
{
	__u64 *merged = &((struct xg_counters *)maps[MAP_counters])->value[XG_COUNT_VECTORS_MERGED];
	double total = 0;

	lap_ns(tape);
	*merged = 0;
	for (int lap = 0; lap < LAPS; lap++)
		total += lap_ns(tape);
	if (*merged != LAPS * tape->expected.value[XG_COUNT_VECTORS_MERGED])
		errx(EXIT_FAILURE, "the switch did not merge what it was sent");
	return total / LAPS / tape->rows;
}

int main(void)
{
	struct bench bench = {
		.options = { .rows = 8192, .dim = 64, .bag = 16, .frame_bytes = XG_MAX_PACKET },
		.fabric = fabric_or_exit(
			"[fabric]\nmtu = 3400\n[switch s]\ncache_lines = 65536\n"
			"port = p0 a\nport = p1 b\n[host a]\naddress = 10.0.0.1\n"
			"[host b]\naddress = 10.0.0.2\n[job j]\nkey = 1\nhosts = a b\n"),
		.nonce = 1,
	};
	struct tape fills = tape_make(&bench, SCENARIO_FILL, 0),
		    hits = tape_make(&bench, SCENARIO_HIT, 0), sums;

	bench.nonce++;
	sums = tape_make(&bench, SCENARIO_REDUCE, 0);
	sw = (struct xdp_switch){ bench.fabric, bench.fabric->switches,
				  routes_compute(bench.fabric) };
	if (!sw.routes || switch_plan(&sw))
		errx(EXIT_FAILURE, "out of memory");
	native_use_udp_port(XG_DEFAULT_UDP_PORT);
	native_reset();
	puts("Whole switch in user space, ns a row\thit\treduce");
	for (adder = native_adders(); adder->name; adder++) {
		make_maps();
		lap_ns(&fills);
		printf("%s\t%.1f", adder->name, ns_per_row(&hits));
		sw.jobs->set_count = 0; /* the same rows come in each lap, and must keep missing */
		printf("\t%.1f\n", ns_per_row(&sums));
		sw.jobs->set_count = sw.set_count;
	}
	return 0;
}
