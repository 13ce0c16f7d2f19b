// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "rig.h"

#include <bpf/bpf.h>
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tools/bench/ports.h"

#define require(condition)                                                 \
	do {                                                               \
		if (!(condition))                                          \
			err(EXIT_FAILURE, "%s: %s", __func__, #condition); \
	} while (0)

#define REMEMBERED_SWITCHES 64

/* A test run doesn't say where a redirect leads, but the changes in these counters do. */
struct readings {
	const struct xdp_switch *sw;
	uint64_t carriers;
	uint64_t sent[XG_MAX_PORTS];
};

uint32_t rig_linear_bytes;

static __thread struct readings readings[REMEMBERED_SWITCHES];
static __thread int pinned_cpu = -1;

static void forget_readings(void)
{
	for (int i = 0; i < REMEMBERED_SWITCHES; i++)
		readings[i].sw = NULL;
}

struct rig *rig_open(const char *fabric_text)
{
	struct rig *rig = calloc(1, sizeof(*rig));

	require(rig);
	rig->fabric = fabric_or_exit(fabric_text);
	rig->switches = calloc(rig->fabric->switch_count, sizeof(struct xdp_switch *));
	require(rig->switches);
	private_ports(rig->fabric, false);
	for (int i = 0; i < rig->fabric->switch_count; i++) {
		if (rig->fabric->switches[i].mode == FABRIC_MODE_PLAIN)
			continue;
		rig->switches[i] = switch_load(rig->fabric, i, SWITCH_TEST_RUN);
		if (!rig->switches[i])
			errx(EXIT_FAILURE, "%s", xg_error());
	}
	return rig;
}

void rig_close(struct rig *rig)
{
	for (int i = 0; i < rig->fabric->switch_count; i++)
		switch_close(rig->switches[i]);
	fabric_free(rig->fabric);
	free(rig->switches);
	free(rig);
	forget_readings();
}

static int cpu_count(void)
{
	int cpus = libbpf_num_possible_cpus();

	require(cpus > 0);
	return cpus;
}

static void zero_per_cpu_map(const struct bpf_map *map)
{
	void *zeros = calloc(cpu_count(), bpf_map__value_size(map));

	require(zeros);
	for (uint32_t key = 0; key < bpf_map__max_entries(map); key++)
		require(!bpf_map_update_elem(bpf_map__fd(map), &key, zeros, BPF_ANY));
	free(zeros);
}

void rig_reset(struct rig *rig)
{
	forget_readings();
	for (int i = 0; i < rig->fabric->switch_count; i++) {
		struct xdp_switch *sw = rig->switches[i];

		if (!sw)
			continue;
		require(!switch_wipe(sw));
		zero_per_cpu_map(sw->bpf->maps.counters);
		zero_per_cpu_map(sw->bpf->maps.port_counters);
	}
}

void rig_pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	require(!sched_setaffinity(0, sizeof(set), &set));
	pinned_cpu = cpu;
	forget_readings();
}

/* Reads one 64-bit field of a per-CPU map's first values, as far as this thread adds to it. */
static void read_column(const struct bpf_map *map, size_t offset, uint32_t rows, uint64_t *column)
{
	size_t words = bpf_map__value_size(map) / sizeof(uint64_t);
	int cpus = cpu_count();
	uint64_t values[rows][cpus][words];
	uint32_t keys[rows], count = rows, next;

	require(!bpf_map_lookup_batch(bpf_map__fd(map), NULL, &next, keys, values, &count, NULL));
	for (uint32_t row = 0; row < rows; row++) {
		column[row] = 0;
		for (int cpu = 0; cpu < cpus; cpu++)
			if (pinned_cpu < 0 || cpu == pinned_cpu)
				column[row] += values[row][cpu][offset / sizeof(uint64_t)];
	}
}

static int run_program(const struct bpf_program *program, int ifindex, struct packet *packet)
{
	struct xdp_md context = { .data_end = ifindex && rig_linear_bytes ? rig_linear_bytes
									  : packet->bytes,
				  .ingress_ifindex = ifindex };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet->data, .data_size_in = packet->bytes,
		    .data_out = packet->data, .data_size_out = sizeof(packet->data),
		    .ctx_in = &context, .ctx_size_in = sizeof(context));

	require(!bpf_prog_test_run_opts(bpf_program__fd(program), &run));
	packet->bytes = run.data_size_out;
	return run.retval;
}

/* Returns the port whose count of sent frames has risen, or XG_NO_PORT. */
static int note_frames_sent(struct readings *last)
{
	int ports = last->sw->config->port_count, risen = XG_NO_PORT;
	uint64_t sent[XG_MAX_PORTS];

	read_column(last->sw->bpf->maps.port_counters, offsetof(struct xg_port_counters, tx_frames),
		    ports, sent);
	for (int port = 0; port < ports; port++) {
		if (sent[port] != last->sent[port])
			risen = port;
		last->sent[port] = sent[port];
	}
	return risen;
}

/* Returns how many have been made since the last reading. */
static int note_carriers(struct readings *last)
{
	uint64_t by_job[XG_MAX_JOBS], before = last->carriers;
	int jobs = last->sw->fabric->job_count;

	read_column(last->sw->bpf->maps.counters,
		    offsetof(struct xg_counters, value[XG_COUNT_CARRIERS]), jobs, by_job);
	last->carriers = 0;
	for (int job = 0; job < jobs; job++)
		last->carriers += by_job[job];
	return last->carriers - before;
}

static struct readings *readings_of(const struct xdp_switch *sw)
{
	struct readings *last = &readings[sw->index % REMEMBERED_SWITCHES];

	if (last->sw != sw) {
		last->sw = sw;
		note_frames_sent(last);
		note_carriers(last);
	}
	return last;
}

int rig_ingress(const struct xdp_switch *sw, struct packet *packet, int *carriers)
{
	struct readings *last = readings_of(sw);
	int verdict = run_program(sw->bpf->progs.xg_ingress, sw->ifindex[packet->port], packet);

	*carriers = 0;
	packet->port = XG_NO_PORT;
	if (verdict == XDP_REDIRECT && packet_header(packet)->bth.opcode == XG_OP_CARRIER)
		*carriers = note_carriers(last);
	else if (verdict == XDP_REDIRECT)
		packet->port = note_frames_sent(last);
	return verdict;
}

bool rig_egress(const struct xdp_switch *sw, struct packet *packet)
{
	struct readings *last = readings_of(sw);

	if (run_program(sw->bpf->progs.xg_egress, 0, packet) != XDP_PASS)
		return false;
	if (packet->port == XG_NO_PORT)
		packet->port = note_frames_sent(last);
	return true;
}

int rig_run(const struct xdp_switch *sw, const struct packet *in, struct rig_output *out)
{
	struct packet packet = *in;
	int carriers, verdict = rig_ingress(sw, &packet, &carriers);

	out->count = 0;
	if (verdict == XDP_PASS)
		out->packets[0] = packet;
	for (int copy = 0; verdict == XDP_REDIRECT && copy < (carriers ?: 1); copy++) {
		out->packets[out->count] = packet;
		out->count += rig_egress(sw, &out->packets[out->count]);
	}
	return verdict;
}

uint64_t rig_count(const struct xdp_switch *sw, uint32_t job, enum xg_counter counter)
{
	struct xg_counters counters;

	require(!switch_read_counters(sw, job, &counters));
	return counters.value[counter];
}

void rig_read_requester(const struct xdp_switch *sw, int job, int rank, int channel,
			struct xg_requester *requester)
{
	const struct xg_member *member = &sw->members[sw->jobs[job].first_member + rank];

	require(member->page_count);
	require(!bpf_map_lookup_elem(bpf_map__fd(sw->bpf->maps.requesters),
				     &(uint32_t){ member->requester + channel }, requester));
}
