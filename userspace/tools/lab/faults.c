// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Loads the fault injector onto the cables, and sends on the frames that it delays. */
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "faults.skel.h"
#include "lab.h"
#include "process.h"

#define NS_A_SECOND 1000000000ULL
#define MIN_DELAY_NS 1000000ULL
#define MIN_DELAY_FRAMES 3 /* so that frames overtake on a slow link too */

struct delay_line {
	int socket;
	uint64_t delay_ns;
};

/* All frames wait equally long, so the ring is in the order in which they fall due. */
static int send_when_due(void *context, void *data, size_t size)
{
	const struct delay_line *line = context;
	const struct delayed_frame *frame = data;
	uint64_t due = frame->arrival_ns + line->delay_ns;
	struct sockaddr_ll out = { .sll_family = AF_PACKET, .sll_ifindex = frame->out_ifindex };

	out.sll_protocol = ((const struct ethhdr *)frame->bytes)->h_proto;
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
			&(struct timespec){ due / NS_A_SECOND, due % NS_A_SECOND }, NULL);
	/* A full queue or a dead link loses this frame as it would any other. */
	sendto(line->socket, frame->bytes, MIN(frame->length, size - sizeof(*frame)), 0,
	       (struct sockaddr *)&out, sizeof(out));
	return 0;
}

static void start_delay_line(const struct lab *lab)
{
	struct delay_line line = { socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), MIN_DELAY_NS };
	struct ring_buffer *ring = ring_buffer__new(bpf_map__fd(lab->faults->maps.delayed),
						    send_when_due, &line, NULL);
	const int room = 1 << 29; /* one link's long queue must not hold up the rest */

	if (line.socket < 0 || !ring ||
	    setsockopt(line.socket, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room)))
		lab_die("cannot start the delay line: %m");
	if (lab->options.rate)
		line.delay_ns = MAX(line.delay_ns, MIN_DELAY_FRAMES * lab->options.topology.mtu *
							   8 * NS_A_SECOND / lab->options.rate);
	if (!process_fork()) {
		while (ring_buffer__poll(ring, -1) >= 0 || errno == EINTR)
			;
		lab_die("the delay line failed: %m");
	}
	ring_buffer__free(ring);
	close(line.socket);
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
	bpf->rodata->seed = lab->options.seed;
	bpf->rodata->max_frame = lab->options.topology.mtu + ETH_HLEN;
	for (int kind = 0; kind < FAULT_KINDS; kind++)
		bpf->rodata->chances[kind] = lab->options.faults[kind] * 0x1p32;
	if (bpf_map__set_max_entries(bpf->maps.counts, lab->end_count) || faults_bpf__load(bpf))
		lab_die("cannot load the fault injector: %m");
	for (int end = 0; end < lab->end_count; end++)
		attach(lab, end);
	if (lab->options.faults[FAULT_REORDER])
		start_delay_line(lab);
}

struct fault_counts faults_count(const struct lab *lab, int end)
{
	struct fault_counts counts = {};

	if (lab->faults && bpf_map__lookup_elem(lab->faults->maps.counts, &end, sizeof(end),
						&counts, sizeof(counts), 0))
		lab_die("cannot read the counts of faults: %m");
	return counts;
}
