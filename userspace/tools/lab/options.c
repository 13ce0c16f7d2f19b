// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The options of xgather lab run. */
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "common/command/flags.h"
#include "lab.h"
#include "process.h"
#include "tools/commands.h"

#define MAX_RATE 100000000000
#define VETH_RATE 10000000000 /* as its driver reports it */
#define MAX_RANKS_PER_HOST 64

static const char usage[] =
	"Usage: xgather lab run [OPTION...] -- COMMAND...\n"
	"Builds a fabric from network namespaces, runs COMMAND on each host with RANK and\n"
	"WORLD_SIZE set, and removes everything. Needs root.\n";

static int parse_rate(const char *flag, const char *text, uint64_t *rate)
{
	*rate = fabric_parse_rate(text);
	if (!*rate || *rate > MAX_RATE)
		return error_set(-EINVAL, "%s takes 100kbit to 100gbit, as in 100mbit, not '%s'",
				 flag, text);
	return 0;
}

static int parse_faults(struct lab_options *options, const char *const *texts)
{
	for (int kind = 0; kind < FAULT_KINDS; kind++) {
		double *chance = &options->faults[kind];
		char *end;

		if (!texts[kind])
			continue;
		*chance = strtod(texts[kind], &end);
		if (*end || !(*chance >= 0 && *chance <= 1))
			return error_set(-EINVAL,
					 "a fault's chance is a fraction from 0 to 1, not '%s'",
					 texts[kind]);
		options->faulty |= *chance > 0;
	}
	return 0;
}

static int parse_slots(struct lab_options *options, const char *text)
{
	char *end;

	options->topology.slots = options->topology.transit_slots = strtoull(text, &end, 10);
	if (*end || options->topology.slots > XG_SLOTS)
		return error_set(-EINVAL, "--slots takes a whole number from 0 to %d, not '%s'",
				 XG_SLOTS, text);
	return 0;
}

static int parse_flags(struct lab_options *o, int argc, char **argv)
{
	const char *rate = NULL, *nominal_rate = NULL, *slots = NULL, *faults[FAULT_KINDS] = {};
	const struct flag flags[] = {
		{ "topology", "SHAPE",
		  "star:8 (default), fattree:LEAVESxHOSTS[xSPINES] or mesh:XxYxZ",
		  .text = &o->topology.name },
		{ "switch", "full|cache|reduce|forward|bridge", "bridge is the kernel alone",
		  .choice = &o->topology.mode },
		{ "plain", "NAME,...", "switches that run no daemon", .text = &o->topology.plain },
		{ "cache-lines", "N", "of each switch", .number = &o->topology.cache_lines, 0,
		  FABRIC_MAX_CACHE_LINES },
		{ "slots", "N", "reduction entries for each rank, at every switch",
		  .text = &slots },
		{ "jobs", "N", "deal the hosts out to N jobs", .number = &o->topology.jobs, 1,
		  XG_MAX_JOBS },
		{ "ranks-per-host", "N", "run COMMAND so many times on each host",
		  .number = &o->topology.ranks_per_host, 1, MAX_RANKS_PER_HOST },
		{ "channels", "N", "the most that a rank may use", .number = &o->topology.channels,
		  1, XG_MAX_CHANNELS },
		{ "mtu", "BYTES", "of every link", .number = &o->topology.mtu, XG_MIN_MTU,
		  UINT16_MAX },
		{ "rate", "RATE", "shape every link, both ways, as in 100mbit", .text = &rate },
		{ "nominal-rate", "RATE", "that the fabric file states, or none; it shapes nothing",
		  .text = &nominal_rate },
		{ "queue", "FRAMES", "that wait for a shaped link", .number = &o->queue, 1, 32768 },
		{ "queues", "N", "receive queues on every link, spread by flow and over the CPUs",
		  .number = &o->queues, 1, MAX_QUEUES },
		{ "offload", "on|off", "off keeps every frame within the MTU",
		  .choice = &o->offload_off },
		{ "loss", "P", "fraction of frames lost on each link",
		  .text = &faults[FAULT_LOSS] },
		{ "duplicate", "P", "fraction sent twice", .text = &faults[FAULT_DUPLICATE] },
		{ "reorder", "P", "fraction delayed", .text = &faults[FAULT_REORDER] },
		{ "corrupt", "P", "fraction with a bit flipped", .text = &faults[FAULT_CORRUPT] },
		{ "seed", "N", "of the faults", .number = &o->seed, 0, UINT64_MAX },
		{ "grace", "SECONDS", "left to a job after one rank fails", .number = &o->grace, 0,
		  86400 },
		{ "report", "FILE.json",
		  "write the counts and CPU time of links, switches and hosts",
		  .text = &o->report },
		{ "ipv6", NULL, "give the hosts IPv6 addresses instead", .set = &o->topology.ipv6 },
		{ "mpi", NULL, "start COMMAND with Open MPI's mpirun", .set = &o->mpi },
		{},
	};
	int err;

	err = flags_parse(flags, usage, argc, argv);
	if (!err && rate)
		err = parse_rate("--rate", rate, &o->rate);
	o->topology.rate = o->rate ?: o->offload_off ? VETH_RATE : 0;
	if (nominal_rate && !strcmp(nominal_rate, "none"))
		o->topology.rate = 0;
	else if (!err && nominal_rate)
		err = parse_rate("--nominal-rate", nominal_rate, &o->topology.rate);
	if (!err && slots)
		err = parse_slots(o, slots);
	err = err ?: parse_faults(o, faults);
	o->injected = o->faulty || o->queues > 1;
	return err ?: topology_parse(&o->topology);
}

static int check(const struct lab_options *options)
{
	if (!*options->command)
		return error_set(-EINVAL, "give the command to run after --");
	if (options->topology.jobs > (uint64_t)options->topology.host_count)
		return error_set(-EINVAL, "%s has too few hosts for %d jobs",
				 options->topology.name, (int)options->topology.jobs);
	if (options->mpi && options->topology.ipv6)
		return error_set(-EINVAL, "--mpi runs over IPv4; leave out --ipv6");
	if (options->mpi && options->topology.jobs > 1)
		return error_set(-EINVAL, "--mpi runs one job; leave out --jobs");
	return 0;
}

static const struct lab_options options_defaults = {
	.queue = 1000,
	.queues = 1,
	.seed = 1,
	.grace = 15, /* past the library's time-out, so that ranks can name the cause */
};

void options_parse(struct lab_options *options, int argc, char **argv)
{
	int dashes = 1;

	while (dashes < argc && strcmp(argv[dashes], "--"))
		dashes++;
	*options = options_defaults;
	options->topology = topology_defaults;
	options->topology.cores = get_nprocs();
	options->command = &argv[MIN(dashes + 1, argc)];
	if (parse_flags(options, dashes, argv) || check(options)) {
		lab_complain(EXIT_USAGE, "%s", xg_error());
		lab_exit();
	}
}
