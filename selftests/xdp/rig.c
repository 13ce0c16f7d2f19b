// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "rig.h"

#include <bpf/bpf.h>
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define require(condition)                                                 \
	do {                                                               \
		if (!(condition))                                          \
			err(EXIT_FAILURE, "%s: %s", __func__, #condition); \
	} while (0)

static __thread int pinned_cpu = -1;

static bool named_earlier(const struct fabric *fabric, int index, const char *interface)
{
	for (int i = 0; i < index; i++)
		for (int port = 0; port < fabric->switches[i].port_count; port++)
			if (!strcmp(fabric->switches[i].ports[port].interface, interface))
				return true;
	return false;
}

/* A port's device only lends it an index, so switches can share one. */
static void make_devices(const struct fabric *fabric)
{
	FILE *ip = popen("PATH=$PATH:/usr/sbin ip -batch -", "w");

	require(ip);
	for (int i = 0; i < fabric->switch_count; i++) {
		for (int port = 0; port < fabric->switches[i].port_count; port++) {
			const char *name = fabric->switches[i].ports[port].interface;

			if (!named_earlier(fabric, i, name))
				fprintf(ip, "link add name %s type veth peer name peer%%d\n", name);
		}
	}
	require(!pclose(ip));
}

struct rig *rig_open(const char *fabric_text)
{
	struct rig *rig = calloc(1, sizeof(*rig));
	char error[FABRIC_ERROR_SIZE];

	require(rig);
	rig->fabric = fabric_from_text(fabric_text);
	rig->switches = calloc(rig->fabric->switch_count, sizeof(struct xdp_switch *));
	require(rig->switches);
	require(!unshare(CLONE_NEWNET));
	make_devices(rig->fabric);
	for (int i = 0; i < rig->fabric->switch_count; i++) {
		if (rig->fabric->switches[i].mode == FABRIC_MODE_PLAIN)
			continue;
		rig->switches[i] = switch_load(rig->fabric, i, SWITCH_TEST_RUN, error);
		if (!rig->switches[i])
			errx(EXIT_FAILURE, "%s", error);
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
	struct xdp_md context = { .data_end = packet->bytes, .ingress_ifindex = ifindex };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet->data, .data_size_in = packet->bytes,
		    .data_out = packet->data, .data_size_out = sizeof(packet->data),
		    .ctx_in = &context, .ctx_size_in = sizeof(context));

	require(!bpf_prog_test_run_opts(bpf_program__fd(program), &run));
	packet->bytes = run.data_size_out;
	return run.retval;
}

/* A test run doesn't say where a redirect leads, but the ports' counters do. */
static int run_and_find_port(const struct xdp_switch *sw, const struct bpf_program *program,
			     int ifindex, struct packet *packet)
{
	const size_t field = offsetof(struct xg_port_counters, tx_frames);
	uint64_t before[XG_MAX_PORTS], after[XG_MAX_PORTS];
	int ports = sw->config->port_count, verdict;

	read_column(sw->bpf->maps.port_counters, field, ports, before);
	verdict = run_program(program, ifindex, packet);
	packet->port = XG_NO_PORT;
	if (verdict == XDP_DROP)
		return verdict;
	read_column(sw->bpf->maps.port_counters, field, ports, after);
	for (int port = 0; port < ports; port++)
		if (after[port] != before[port])
			packet->port = port;
	return verdict;
}

static uint64_t carriers_made(const struct xdp_switch *sw)
{
	uint64_t by_job[XG_MAX_JOBS], sum = 0;

	read_column(sw->bpf->maps.counters, offsetof(struct xg_counters, value[XG_COUNT_CARRIERS]),
		    sw->fabric->job_count, by_job);
	for (int job = 0; job < sw->fabric->job_count; job++)
		sum += by_job[job];
	return sum;
}

int rig_ingress(const struct xdp_switch *sw, struct packet *packet, int *carriers)
{
	uint64_t before = carriers_made(sw);
	int verdict =
		run_and_find_port(sw, sw->bpf->progs.xg_ingress, sw->ifindex[packet->port], packet);

	*carriers = 0;
	if (verdict == XDP_REDIRECT)
		*carriers = packet->port == XG_NO_PORT ? carriers_made(sw) - before : 0;
	return verdict;
}

bool rig_egress(const struct xdp_switch *sw, struct packet *packet)
{
	int port = packet->port;
	bool leaves = run_and_find_port(sw, sw->bpf->progs.xg_egress, 0, packet) == XDP_PASS;

	if (packet->port == XG_NO_PORT)
		packet->port = port;
	return leaves;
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

void rig_read_requester(const struct xdp_switch *sw, int job, int rank,
			struct xg_requester *requester)
{
	const struct xg_member *member = &sw->members[sw->jobs[job].first_member + rank];

	require(member->page_count);
	require(!bpf_map_lookup_elem(bpf_map__fd(sw->bpf->maps.requesters), &member->requester,
				     requester));
}
