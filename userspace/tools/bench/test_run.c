// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Plays tapes through BPF_PROG_TEST_RUN. Only the time that the kernel spent in programs counts. */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "bare.skel.h"
#include "bench.h"
#include "stamp.h"

/* A frame that takes a few nanoseconds is repeated in the kernel, or the clock would swamp it. */
#define REPEATED_ROUNDS 9

struct deck {
	const struct bench *bench;
	const struct tape *tape;
	const struct bpf_program *bare;
	pthread_barrier_t *barrier;
	pthread_t thread;
	uint32_t repeat;
	uint32_t rounds;
	uint32_t sent;
	double lap_ns;
	double bare_lap_ns;
};

struct bare_bpf *bare_load(const struct bench *bench)
{
	struct bare_bpf *bare = bare_bpf__open();

	if (!bare)
		err(EXIT_FAILURE, "cannot open the bare programs");
	bare->rodata->row_count = bench->options.rows;
	bare->rodata->row_words = (bench->options.dim + 1) / 2;
	if (bpf_map__set_max_entries(bare->maps.rows, bench->options.rows) ||
	    bare_bpf__load(bare) ||
	    bpf_map_update_elem(bpf_map__fd(bare->maps.exit_port), &(uint32_t){ 0 },
				&bench->sw->ifindex[BENCH_OWNER], BPF_ANY))
		err(EXIT_FAILURE, "cannot load the bare programs");
	return bare;
}

/* Returns the verdict, and adds the time of one repetition to *ns. */
static int run(const struct deck *deck, const struct bpf_program *program, const struct packet *in,
	       struct packet *out, double *ns)
{
	struct xdp_md context = { .data_end = in->bytes,
				  .ingress_ifindex = deck->bench->sw->ifindex[in->port] };
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = in->data, .data_size_in = in->bytes,
		    .data_out = out ? out->data : NULL,
		    .data_size_out = out ? sizeof(out->data) : 0, .ctx_in = &context,
		    .ctx_size_in = sizeof(context), .repeat = deck->repeat);

	if (bpf_prog_test_run_opts(bpf_program__fd(program), &options))
		err(EXIT_FAILURE, "cannot run %s", bpf_program__name(program));
	if (out)
		out->bytes = options.data_size_out;
	/* The kernel rounds a mean down. */
	*ns += options.duration + (deck->repeat > 1 ? 0.5 : 0);
	return options.retval;
}

static void rekey(struct packet *frame, uint32_t number)
{
	struct xg_checksum *checksum = (struct xg_checksum *)(frame->data + frame->bytes) - 1;

	memcpy(frame->data + KEY_OFFSET, &number, sizeof(number));
	*checksum = rekeyed_checksum(*checksum, frame->bytes, number);
}

/* Carriers are filled until one is left empty, as the original frame would be. */
static double switch_lap(struct deck *deck)
{
	const struct switch_bpf *bpf = deck->bench->sw->bpf;
	double ns = 0;

	for (uint32_t i = 0; i < deck->tape->count; i++) {
		struct packet frame;

		memcpy(&frame, &deck->tape->frames[i],
		       offsetof(struct packet, data) + deck->tape->frames[i].bytes);
		if (deck->tape->rekeyed && packet_is_request(&frame))
			rekey(&frame, deck->sent++);
		if (run(deck, bpf->progs.xg_ingress, &frame, &frame, &ns) != XDP_REDIRECT)
			continue;
		while (run(deck, bpf->progs.xg_egress, &frame, NULL, &ns) == XDP_PASS &&
		       packet_header(&frame)->bth.opcode == XG_OP_CARRIER)
			;
	}
	return ns;
}

static double bare_lap(const struct deck *deck)
{
	double ns = 0;

	for (uint32_t i = 0; i < deck->tape->count; i++)
		if (packet_is_request(&deck->tape->frames[i]))
			run(deck, deck->bare, &deck->tape->frames[i], NULL, &ns);
	return ns;
}

static int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double median(double *times, size_t count)
{
	qsort(times, count, sizeof(*times), compare_times);
	return times[count / 2];
}

/* The switch and the bare program take turns, and all threads run the same one at a time. */
static void *play(void *argument)
{
	struct deck *deck = argument;
	double *times = bench_need(calloc(deck->rounds, 2 * sizeof(*times)));

	for (uint32_t round = 0; round < deck->rounds; round++) {
		pthread_barrier_wait(deck->barrier);
		times[round] = switch_lap(deck);
		pthread_barrier_wait(deck->barrier);
		times[deck->rounds + round] = bare_lap(deck);
	}
	deck->lap_ns = median(times, deck->rounds);
	deck->bare_lap_ns = median(times + deck->rounds, deck->rounds);
	free(times);
	return NULL;
}

static void start_pinned(struct deck *deck, int thread)
{
	pthread_attr_t attributes;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(bench_cpu(thread), &cpus);
	pthread_attr_init(&attributes);
	errno = pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus)
			?: pthread_create(&deck->thread, &attributes, play, deck);
	if (errno)
		err(EXIT_FAILURE, "cannot start a thread");
	pthread_attr_destroy(&attributes);
}

struct playback play_test_runs(const struct bench *bench, enum scenario scenario,
			       const struct tape *tapes, int threads, uint64_t frames)
{
	struct deck decks[BENCH_MAX_THREADS];
	pthread_barrier_t barrier;
	struct deck deck = { bench, .barrier = &barrier, .bare = bench->bare->progs.bare_add };
	struct playback playback;

	deck.repeat = tapes->count == 1 ? howmany(frames, REPEATED_ROUNDS) : 1;
	deck.rounds = howmany(frames, (uint64_t)tapes->count * deck.repeat);
	if (scenario == SCENARIO_PASS)
		deck.bare = bench->bare->progs.bare_pass;
	else if (scenario == SCENARIO_FORWARD)
		deck.bare = bench->bare->progs.bare_redirect;
	playback = (struct playback){ .laps = (uint64_t)deck.rounds * deck.repeat,
				      .bare = bpf_program__name(deck.bare) + strlen("bare_") };
	pthread_barrier_init(&barrier, NULL, threads);
	for (int i = 0; i < threads; i++) {
		decks[i] = deck;
		decks[i].tape = &tapes[i];
		start_pinned(&decks[i], i);
	}
	for (int i = 0; i < threads; i++) {
		pthread_join(decks[i].thread, NULL);
		playback.seconds += decks[i].lap_ns * 1e-9 * playback.laps / threads;
		playback.bare_seconds += decks[i].bare_lap_ns * 1e-9 * playback.laps / threads;
	}
	pthread_barrier_destroy(&barrier);
	return playback;
}
