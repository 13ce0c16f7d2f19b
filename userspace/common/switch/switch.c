// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Loads the BPF object, and fills its maps from the plan. */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "machine.h"
#include "maps.h"
#include "switch_alone.skel.h"
#include "tables.h"

#define MOVED_FRAMES 2048 /* that may wait for each sending CPU */

/* Missing interfaces may appear later, but if all are missing this must be the wrong box. */
static int find_interfaces(const struct xdp_switch *sw, struct interface *interfaces)
{
	int err = interfaces_find(sw->config, interfaces);

	if (err)
		return error_system(err, "cannot list the interfaces");
	for (int port = 0; port < sw->config->port_count; port++)
		if (interfaces[port].ifindex)
			return 0;
	return error_system(-ENODEV, "no port of switch %s exists, such as %s", sw->config->name,
			    sw->config->ports[0].interface);
}

static bool module_adder(char name[SWITCH_ADDER_SIZE])
{
	FILE *file = fopen("/sys/module/xgather/parameters/adder", "re");
	bool found = file && fgets(name, SWITCH_ADDER_SIZE, file);

	if (found)
		name[strcspn(name, "\n")] = '\0';
	if (file)
		fclose(file);
	return found;
}

static bool module_usable(void)
{
	char adder[SWITCH_ADDER_SIZE];
	uint32_t first;

	if (!module_adder(adder))
		return false;
	if (!bpf_btf_get_next_id(0, &first))
		return true;
	warnx("xgather.ko is loaded, but using it takes CAP_SYS_ADMIN; adding in BPF");
	return false;
}

/* Both builds have the same maps, programs and variables, so one skeleton serves. */
static int open_object(struct xdp_switch *sw, bool use_module)
{
	_Static_assert(sizeof(struct switch_alone_bpf__rodata) == sizeof(struct switch_bpf__rodata),
		       "one skeleton");
	int err;

	sw->bpf = calloc(1, sizeof(*sw->bpf));
	if (!sw->bpf || switch_bpf__create_skeleton(sw->bpf))
		return -ENOMEM;
	if (!use_module)
		sw->bpf->skeleton->data =
			(void *)switch_alone_bpf__elf_bytes(&sw->bpf->skeleton->data_sz);
	err = bpf_object__open_skeleton(sw->bpf->skeleton, NULL);
	if (!err)
		sw->bpf->rodata->use_module = use_module;
	return err;
}

static int load_object(struct xdp_switch *sw, enum switch_use use, const struct tables *old,
		       bool use_module)
{
	uint32_t body_limit = xg_body_limit(fabric_ipv4_mtu(sw->fabric));
	uint32_t sending_cpus = use == SWITCH_LIVE ? machine_sending_cpus(sw->config) : 0;
	int err = open_object(sw, use_module);
	struct switch_bpf *bpf = sw->bpf;

	if (err)
		return err;
	const struct {
		struct bpf_map *map;
		uint32_t entries;
	} sizes[] = {
		{ bpf->maps.senders, sending_cpus },
		{ bpf->maps.members, sw->member_count },
		{ bpf->maps.requesters, sw->requester_count },
		{ bpf->maps.entries, sw->entry_count },
		{ bpf->maps.pages, sw->page_count },
		{ bpf->maps.sets, sw->set_count },
		{ bpf->maps.sketches, sw->set_count },
		{ bpf->maps.lines, sw->set_count * XG_CACHE_WAYS },
	};

	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		bpf_map__set_max_entries(sizes[i].map, sizes[i].entries ? sizes[i].entries : 1);
	bpf_map__set_value_size(bpf->maps.pages, xg_page_size(body_limit));
	bpf->rodata->body_limit = body_limit;
	bpf->rodata->forwarded_body_limit = xg_forwarded_body_limit(fabric_ipv4_mtu(sw->fabric));
	bpf->rodata->sending_cpus = sending_cpus;
	bpf_program__set_autoload(bpf->progs.xg_moved, sending_cpus);
	bpf->rodata->ipv6 = sw->fabric->ipv6;
	for (int port = 0; port < sw->config->port_count; port++)
		bpf->rodata->vlans |= sw->config->ports[port].vlan != 0;
	if (use == SWITCH_TEST_RUN)
		bpf_program__set_expected_attach_type(bpf->progs.xg_egress, BPF_XDP);
	return (old ? tables_share(sw, old) : 0) ?: switch_bpf__load(bpf);
}

/* After an upgrade, the module that is loaded may be of the earlier release. */
static int load_best_object(struct xdp_switch *sw, enum switch_use use, const struct tables *old)
{
	if (module_usable()) {
		int err = load_object(sw, use, old, true);

		if (!err)
			return 0;
		warnx("cannot use the xgather.ko that is loaded (%s); adding in BPF",
		      strerror(-err));
		switch_bpf__destroy(sw->bpf);
	}
	return load_object(sw, use, old, false);
}

static int add_jobs(struct xdp_switch *sw)
{
	int err = 0;

	for (uint32_t i = 0; i < sw->member_count && !err; i++)
		err = map_update(sw->bpf->maps.members, i, &sw->members[i]);
	for (int j = 0; j < sw->fabric->job_count && !err; j++) {
		const struct fabric_job *job = &sw->fabric->jobs[j];

		for (uint32_t port = job->udp_port; port < job->udp_port + job->udp_port_count;
		     port++)
			sw->bpf->bss->udp_ports[port / 8] |= 1 << port % 8;
		if (sw->jobs[j].rank_count)
			err = map_update(sw->bpf->maps.jobs, htons(job->key), &sw->jobs[j]);
	}
	return err;
}

static int add_senders(struct xdp_switch *sw)
{
	const struct bpf_cpumap_val sender = { MOVED_FRAMES,
					       { bpf_program__fd(sw->bpf->progs.xg_moved) } };
	int err = 0;

	for (uint32_t cpu = 0; cpu < sw->bpf->rodata->sending_cpus && !err; cpu++)
		err = map_update(sw->bpf->maps.senders, cpu, &sender);
	return err;
}

static int set_up(struct xdp_switch *sw, enum switch_use use, const struct tables *old)
{
	struct interface interfaces[XG_MAX_PORTS];
	struct utsname kernel;
	int err;

	uname(&kernel);
	err = machine_check_kernel(&kernel) ?: find_interfaces(sw, interfaces);
	if (err)
		return err;
	sw->routes = routes_compute(sw->fabric);
	err = sw->routes ? switch_plan(sw) : -ENOMEM;
	if (err)
		return error_system(err, "cannot plan the tables");
	err = load_best_object(sw, use, old);
	if (err)
		return error_system(err, "cannot load the XDP program");
	err = add_jobs(sw);
	if (err)
		return error_system(err, "cannot configure the jobs");
	err = add_senders(sw);
	if (err)
		return error_system(err, "cannot start the threads of the CPUs that send");
	err = switch_set_ports(sw, interfaces, use);
	if (err || !old)
		return err;
	err = tables_copy(sw, old);
	return err ? error_system(err, "cannot copy the old tables") : 0;
}

static struct xdp_switch *load(const struct fabric *fabric, int index, enum switch_use use,
			       const struct tables *old)
{
	struct xdp_switch *sw = calloc(1, sizeof(*sw));
	int err;

	if (!sw)
		return error_null(error_no_memory());
	sw->fabric = fabric;
	sw->config = &fabric->switches[index];
	sw->index = index;
	attachment_init(&sw->attachment);
	err = set_up(sw, use, old);
	if (err) {
		switch_close(sw);
		return error_null(err);
	}
	return sw;
}

struct xdp_switch *switch_load(const struct fabric *fabric, int index, enum switch_use use)
{
	return load(fabric, index, use, NULL);
}

struct xdp_switch *switch_load_replacement(const struct fabric *fabric, int index,
					   const struct tables *old)
{
	return load(fabric, index, SWITCH_LIVE, old);
}

static int wipe_channel(const struct xdp_switch *sw, struct xg_wipe wipe)
{
	struct xg_wipe frame[howmany(ETH_HLEN, sizeof(wipe))] = { wipe };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame));
	int err;

	if (!sw->members[wipe.member].page_count)
		return 0;
	err = bpf_prog_test_run_opts(bpf_program__fd(sw->bpf->progs.xg_wipe), &run);
	return err ?: run.retval == XDP_PASS ? 0 : -EBUSY;
}

int switch_wipe(struct xdp_switch *sw)
{
	int err = map_zero(sw->bpf->maps.sets) ?: map_zero(sw->bpf->maps.sketches);

	for (const struct xg_job_config *job = sw->jobs; job < sw->jobs + XG_MAX_JOBS; job++)
		for (uint32_t i = 0; i < job->rank_count * job->channels && !err; i++)
			err = wipe_channel(sw,
					   (struct xg_wipe){ job->first_member + i / job->channels,
							     i % job->channels });
	return err;
}

void switch_close(struct xdp_switch *sw)
{
	if (!sw)
		return;
	attachment_close(&sw->attachment);
	switch_bpf__destroy(sw->bpf);
	routes_free(sw->routes);
	free(sw->members);
	free(sw);
}

const char *switch_adder(const struct xdp_switch *sw, char name[SWITCH_ADDER_SIZE])
{
	return sw->bpf->rodata->use_module && module_adder(name) ? name : "bpf";
}

int switch_read_counters(const struct xdp_switch *sw, uint32_t job, struct xg_counters *counters)
{
	return sum_over_cpus(sw->bpf->maps.counters, job, counters);
}
