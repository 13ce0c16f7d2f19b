// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Tries each port with real frames. Its neighbour is asked for its MAC address, first by the kernel
 * and then by a redirect, and the switch's program must see the answers go by.
 */
#include <bpf/bpf.h>
#include <linux/if_packet.h>
#include <sched.h>
#include <unistd.h>

#include "common/admin/client.h"
#include "common/fabric/routes.h"
#include "common/json/fields.h"
#include "common/netlink/netlink.h"
#include "doctor.h"
#include "probe_target.h"
#include "question.h"

/* It needs struct probe_target. */
#include "probe.skel.h"

#define QUESTIONS 32 /* more than the other frames that may pass meanwhile, on a quiet switch */
#define PATIENCE_MS 2000

struct probe {
	struct doctor *doctor;
	struct probe_bpf *bpf;
	int socket;
	struct question questions[XG_MAX_PORTS];
};

static uint32_t answers(const struct probe *probe, int port)
{
	return __atomic_load_n(&probe->bpf->bss->targets[port].answers, __ATOMIC_RELAXED);
}

/* The neighbour is the port's own host, or the next hop to some host beyond it. */
static void choose_neighbour(struct probe *probe, const struct routes *routes, int port)
{
	const struct doctor *doctor = probe->doctor;
	const struct fabric *fabric = doctor->fabric;
	const struct port *subject = &doctor->ports[port];
	struct in6_addr address;
	int host = 0, ifindex;

	while (host < fabric->host_count &&
	       routes_out_port(routes, doctor->config - fabric->switches, host) != port)
		host++;
	if (host == fabric->host_count || !subject->attached || !(subject->nic.flags & IFF_RUNNING))
		return;
	address = fabric->hosts[host].address6;
	if (!subject->config->to_host && !subject->nic.master)
		netlink_next_hop(fabric->ipv6, &address, &ifindex);
	probe->bpf->bss->targets[port].ifindex = subject->nic.ifindex;
	memcpy(probe->bpf->bss->targets[port].address, &address, sizeof(address));
	probe->questions[port] =
		question_make(subject->nic.mac, subject->config->vlan, fabric->ipv6, &address);
}

static void ask_by_kernel(const struct probe *probe, int port)
{
	const struct question *question = &probe->questions[port];
	const struct ethhdr *head = (const struct ethhdr *)question->data;
	struct sockaddr_ll to = { .sll_family = AF_PACKET,
				  .sll_protocol = head->h_proto,
				  .sll_ifindex = probe->doctor->ports[port].nic.ifindex,
				  .sll_halen = ETH_ALEN };

	memcpy(to.sll_addr, head->h_dest, ETH_ALEN);
	sendto(probe->socket, head + 1, question->bytes - sizeof(*head), MSG_DONTWAIT,
	       (const struct sockaddr *)&to, sizeof(to));
}

/* All ports share one wait, since any number of hosts may be off. */
static void find_neighbours(const struct probe *probe)
{
	bool waiting = true;

	for (int ms = 0; waiting && ms < PATIENCE_MS; ms++) {
		waiting = false;
		for (int port = 0; port < probe->doctor->config->port_count; port++) {
			if (!probe->questions[port].bytes || answers(probe, port))
				continue;
			waiting = true;
			if (ms % (PATIENCE_MS / 4) == 0)
				ask_by_kernel(probe, port);
		}
		usleep(1000);
	}
}

/* Some kernels don't let a test run send frames. */
static bool ask_by_redirect(const struct probe *probe, int port)
{
	const struct question *question = &probe->questions[port];
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = question->data,
		    .data_size_in = question->bytes, .repeat = QUESTIONS,
		    .flags = BPF_F_TEST_XDP_LIVE_FRAMES);

	probe->bpf->bss->exit_ifindex = probe->doctor->ports[port].nic.ifindex;
	return !bpf_prog_test_run_opts(bpf_program__fd(probe->bpf->progs.probe_redirect), &run);
}

static uint32_t await_answers(const struct probe *probe, int port, uint32_t before)
{
	for (int ms = 0; ms < PATIENCE_MS && answers(probe, port) - before < QUESTIONS; ms++)
		usleep(1000);
	return answers(probe, port) - before;
}

static uint64_t frames_passed(const struct doctor *doctor)
{
	struct json_object *stats = admin_query(doctor->run_dir, doctor->config->name, "stats");
	uint64_t passed = get_number(json_object_object_get(stats, "total"), "passed");

	json_object_put(stats);
	return passed;
}

static enum probe_outcome try_port(const struct probe *probe, int port)
{
	uint32_t before = answers(probe, port), answered;
	uint64_t passed;
	bool redirected;

	if (!probe->questions[port].bytes)
		return PROBE_UNTRIED;
	if (!before)
		return PROBE_NO_NEIGHBOUR;
	passed = frames_passed(probe->doctor);
	redirected = ask_by_redirect(probe, port);
	for (int i = 0; !redirected && i < QUESTIONS; i++)
		ask_by_kernel(probe, port);
	answered = await_answers(probe, port, before);
	/* A few may be late answers to the first question, or the neighbour's own questions. */
	if (answered <= QUESTIONS / 4)
		return redirected ? PROBE_NOT_SENT : PROBE_NO_NEIGHBOUR;
	if (frames_passed(probe->doctor) - passed < answered)
		return PROBE_NOT_SEEN;
	return redirected ? PROBE_PASSED : PROBE_SEEN;
}

static void try_ports(struct probe *probe, const struct routes *routes)
{
	int count = probe->doctor->config->port_count;
	cpu_set_t first = {};

	/* Some drivers take redirects only from the CPUs for which they have a queue. */
	CPU_SET(0, &first);
	sched_setaffinity(0, sizeof(first), &first);
	for (int port = 0; port < count; port++)
		choose_neighbour(probe, routes, port);
	find_neighbours(probe);
	for (int port = 0; port < count; port++)
		probe->doctor->ports[port].probe = try_port(probe, port);
}

void probe_ports(struct doctor *doctor)
{
	struct probe probe = { doctor, .socket = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC,
							htons(ETH_P_ALL)) };
	struct routes *routes;
	int filter;

	if (probe.socket < 0)
		return;
	routes = routes_compute(doctor->fabric);
	probe.bpf = probe_bpf__open_and_load();
	filter = probe.bpf ? bpf_program__fd(probe.bpf->progs.probe_listen) : -1;
	if (routes && probe.bpf &&
	    !setsockopt(probe.socket, SOL_SOCKET, SO_ATTACH_BPF, &filter, sizeof(filter)))
		try_ports(&probe, routes);
	probe_bpf__destroy(probe.bpf);
	routes_free(routes);
	close(probe.socket);
}
