// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Loads the injector onto the cables, with a delay line for each queue and one for reordering. */
#include <linux/if_ether.h>
#include <sys/param.h>
#include <unistd.h>

#include "faults.skel.h"
#include "lab.h"
#include "process.h"

#define NS_A_SECOND 1000000000ULL
#define MIN_REORDER_NS 1000000ULL
#define MIN_REORDER_FRAMES 3 /* so that frames overtake on a slow link too */
/* NICs moderate each queue's interrupt on its own, by about this much. */
#define FIRST_QUEUE_DELAY_NS 50000
#define LAST_QUEUE_DELAY_NS 250000

static void add_delay_line(const struct lab *lab, uint32_t line, uint64_t delay_ns)
{
	int ring = delay_line_start(delay_ns, line == REORDER_LINE ? -1 : (int)line);

	if (bpf_map__update_elem(lab->faults->maps.delay_lines, &line, sizeof(line), &ring,
				 sizeof(ring), 0))
		lab_die("cannot add a delay line: %m");
	close(ring);
}

static void add_delay_lines(const struct lab *lab)
{
	const struct lab_options *options = &lab->options;
	uint64_t frame_ns =
		options->rate ? options->topology.mtu * 8 * NS_A_SECOND / options->rate : 0;

	if (options->faults[FAULT_REORDER])
		add_delay_line(lab, REORDER_LINE,
			       MAX(MIN_REORDER_NS, MIN_REORDER_FRAMES * frame_ns));
	for (uint64_t queue = 0; options->queues > 1 && queue < options->queues; queue++)
		add_delay_line(lab, queue,
			       FIRST_QUEUE_DELAY_NS + (LAST_QUEUE_DELAY_NS - FIRST_QUEUE_DELAY_NS) *
							      queue / (options->queues - 1));
}

static void attach(const struct lab *lab, int end)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = CABLE_FIRST_IFINDEX + end,
		    .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter,
		    .prog_fd = bpf_program__fd(lab->faults->progs.inject_faults));

	if (bpf_tc_hook_create(&hook) || bpf_tc_attach(&hook, &filter))
		lab_die("cannot attach the fault injector: %m");
}

void faults_start(struct lab *lab)
{
	struct faults_bpf *bpf = faults_bpf__open();

	if (!bpf)
		lab_die("cannot open the fault injector: %m");
	lab->faults = bpf;
	bpf->rodata->queues = lab->options.queues;
	bpf->rodata->seed = lab->options.seed;
	bpf->rodata->max_frame = lab->options.topology.mtu + ETH_HLEN;
	for (int kind = 0; kind < FAULT_KINDS; kind++)
		bpf->rodata->chances[kind] = lab->options.faults[kind] * 0x1p32;
	if (bpf_map__set_max_entries(bpf->maps.counts, lab->end_count) || faults_bpf__load(bpf))
		lab_die("cannot load the fault injector: %m");
	for (int end = 0; end < lab->end_count; end++)
		attach(lab, end);
	add_delay_lines(lab);
}

struct fault_counts faults_count(const struct lab *lab, int end)
{
	struct fault_counts counts = {};

	if (lab->faults && bpf_map__lookup_elem(lab->faults->maps.counts, &end, sizeof(end),
						&counts, sizeof(counts), 0))
		lab_die("cannot read the counts of faults: %m");
	return counts;
}
