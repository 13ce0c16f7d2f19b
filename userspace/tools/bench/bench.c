// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather bench: finds or makes a switch, and runs the scenarios at it. */
#include <bpf/bpf.h>
#include <err.h>
#include <linux/if_link.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "bare.skel.h"
#include "bench.h"
#include "common/json/print.h"
#include "pktgen.h"
#include "ports.h"
#include "tools/commands.h"

static const char usage[] = "Usage: xgather bench switch|pktgen [OPTION...]\n"
			    "Measure a switch. Add --help for the options of either.\n";

void *bench_need(void *allocation)
{
	if (!allocation)
		errx(EXIT_FAILURE, "out of memory");
	return allocation;
}

int bench_cpu(int thread)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return -1;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !thread--)
			return cpu;
	return -1;
}

/* Port N leads to rank N. At half full, no set of the cache overflows. */
static struct fabric *star_fabric(const struct bench_options *options)
{
	struct fabric *fabric;
	char *text = NULL;
	size_t size;
	FILE *file = bench_need(open_memstream(&text, &size));

	fprintf(file, "[fabric]\nmtu = %lu\n[switch bench]\ncache_lines = %lu\n",
		MAX(options->frame_bytes, FABRIC_DEFAULT_MTU),
		MAX(2 * options->rows, FABRIC_SMALL_CACHE_LINES));
	for (uint64_t rank = 0; rank <= options->threads; rank++)
		fprintf(file, "port = port%lu host%lu\n", rank, rank);
	for (uint64_t rank = 0; rank <= options->threads; rank++)
		fprintf(file, "[host host%lu]\naddress = 10.0.0.%lu\n", rank, rank + 1);
	fputs("[job bench]\nkey = 1\n", file);
	for (uint64_t rank = 0; rank <= options->threads; rank++)
		fprintf(file, "hosts = host%lu\n", rank);
	fclose(file);
	fabric = fabric_or_exit(bench_need(text));
	free(text);
	return fabric;
}

/* A veth takes redirected frames only if it has a program. */
static void connect_peers(struct bench *bench)
{
	for (int rank = 0; rank <= (int)bench->options.threads; rank++) {
		snprintf(bench->interfaces[rank], IF_NAMESIZE, PORT_PEER_FORMAT, (uint8_t)rank);
		if (bpf_xdp_attach(if_nametoindex(bench->interfaces[rank]),
				   bpf_program__fd(bench->bare->progs.bare_drop),
				   XDP_FLAGS_DRV_MODE, NULL))
			err(EXIT_FAILURE, "cannot attach to %s", bench->interfaces[rank]);
	}
}

static void make_switch(struct bench *bench, bool live)
{
	bench->fabric = star_fabric(&bench->options);
	private_ports(bench->fabric, live);
	bench->sw = switch_load(bench->fabric, 0, live ? SWITCH_LIVE : SWITCH_TEST_RUN);
	if (!bench->sw || (live && switch_attach(bench->sw)))
		errx(EXIT_FAILURE, "%s", xg_error());
	bench->bare = bare_load(bench);
	if (live)
		connect_peers(bench);
}

static void find_switch(struct bench *bench)
{
	const struct bench_options *options = &bench->options;
	char *names = bench_need(strdup(options->interfaces)), *rest = names;
	int ranks = options->threads + 1;

	bench->fabric = fabric_load(options->fabric);
	if (!bench->fabric)
		errx(EXIT_FAILURE, "%s", xg_error());
	if (!bench->fabric->job_count || bench->fabric->jobs->rank_count < ranks)
		errx(EXIT_FAILURE, "%s: the first job needs %d ranks", options->fabric, ranks);
	if (options->frame_bytes > bench->fabric->mtu)
		errx(EXIT_FAILURE, "%s: --frame-bytes is above the MTU, %u", options->fabric,
		     bench->fabric->mtu);
	for (int rank = 0; rank < ranks; rank++) {
		const char *name = strsep(&rest, ",");

		if (!name || (rest && rank == ranks - 1))
			errx(EXIT_USAGE,
			     "--interfaces takes %d names: the owner's, then one a thread", ranks);
		if (!if_nametoindex(name))
			err(EXIT_FAILURE, "interface %s", name);
		snprintf(bench->interfaces[rank], IF_NAMESIZE, "%s", name);
	}
	free(names);
}

static bool run_scenario(struct bench *bench, enum scenario scenario, struct json_object *report)
{
	struct tape tapes[BENCH_MAX_THREADS] = {};
	int threads = bench->options.threads;
	struct playback playback;
	struct xg_counters before;
	bool right;

	bench->nonce++;
	if (scenario == SCENARIO_HIT) {
		struct tape fills = tape_make(bench, SCENARIO_FILL, 0);

		play_test_runs(bench, SCENARIO_FILL, &fills, 1, fills.count);
		free(fills.frames);
	}
	for (int i = 0; i < threads; i++)
		tapes[i] = tape_make(bench, scenario, i);
	before = results_read_counters(bench);
	playback = play_test_runs(bench, scenario, tapes, threads, bench->options.frames);
	right = results_add(report, bench, scenario, tapes, &playback, &before);
	for (int i = 0; i < threads; i++)
		free(tapes[i].frames);
	return right;
}

static int run(bool pktgen, int argc, char **argv)
{
	struct bench bench = { .nonce = xg_mix(time(NULL)) + xg_mix(getpid()) };
	struct json_object *report;
	bool right = true;

	bench_parse_options(&bench.options, pktgen, argc, argv);
	if (bench.options.fabric)
		find_switch(&bench);
	else
		make_switch(&bench, pktgen);
	if (pktgen)
		pktgen_check();
	report = results_begin(&bench);
	for (enum scenario scenario = SCENARIO_PASS; scenario <= SCENARIO_REDUCE; scenario++)
		if (bench.options.scenario == SCENARIO_ALL || bench.options.scenario == scenario)
			right &= (pktgen ? run_trials : run_scenario)(&bench, scenario, report);
	bare_bpf__destroy(bench.bare);
	switch_close(bench.sw);
	fabric_free(bench.fabric);
	if (print_answer(report, bench.options.json))
		errx(EXIT_FAILURE, "%s", xg_error());
	return right ? EXIT_SUCCESS : EXIT_FAILURE;
}

int cmd_bench(int argc, char **argv)
{
	const char *verb = argc > 1 ? argv[1] : "";
	bool help = !strcmp(verb, "--help") || !strcmp(verb, "-h");

	if (!strcmp(verb, "switch") || !strcmp(verb, "pktgen"))
		return run(!strcmp(verb, "pktgen"), argc - 1, argv + 1);
	fputs(usage, help ? stdout : stderr);
	return help ? EXIT_SUCCESS : EXIT_USAGE;
}
