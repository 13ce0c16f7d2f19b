// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Loads the BPF object, fills its maps from the plan, and attaches it. */
#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "drops.h"
#include "switch.h"

#define fail(error, code, format, ...) \
	(snprintf(error, FABRIC_ERROR_SIZE, format ": %s", ##__VA_ARGS__, strerror(-(code))), code)

static int update(const struct bpf_map *map, uint32_t key, const void *value)
{
	return bpf_map_update_elem(bpf_map__fd(map), &key, value, BPF_ANY);
}

static int find_interfaces(struct xdp_switch *sw, char *error)
{
	for (int port = 0; port < sw->config->port_count; port++) {
		const char *name = sw->config->ports[port].interface;

		sw->ifindex[port] = (int)if_nametoindex(name);
		if (!sw->ifindex[port])
			return fail(error, -errno, "interface %s", name);
	}
	return 0;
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

static int load_object(struct xdp_switch *sw, enum switch_use use)
{
	uint32_t body_limit = xg_body_limit(sw->fabric->mtu);
	struct switch_bpf *bpf = switch_bpf__open();
	char adder[SWITCH_ADDER_SIZE];

	if (!bpf)
		return -errno;
	sw->bpf = bpf;
	const struct {
		struct bpf_map *map;
		uint32_t entries;
	} sizes[] = {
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
	bpf->rodata->use_module = module_adder(adder);
	if (use == SWITCH_TEST_RUN)
		bpf_program__set_expected_attach_type(bpf->progs.xg_egress, BPF_XDP);
	return switch_bpf__load(bpf);
}

static int read_mac(const char *interface, uint8_t *mac)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = {};
	int err;

	if (fd < 0)
		return -errno;
	memcpy(request.ifr_name, interface, sizeof(request.ifr_name));
	err = ioctl(fd, SIOCGIFHWADDR, &request) ? -errno : 0;
	memcpy(mac, request.ifr_hwaddr.sa_data, ETH_ALEN);
	close(fd);
	return err;
}

/* The last entry gets the original frame, which may be unable to grow, so it isn't counted. */
static int make_fanout(const struct bpf_devmap_val *target, uint32_t copies)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_DEVMAP, "fanout", sizeof(uint32_t), sizeof(*target),
				copies + 1, NULL);

	for (uint32_t i = 0; fd >= 0 && i <= copies; i++) {
		int err = bpf_map_update_elem(fd, &i, target, BPF_ANY);

		if (err) {
			close(fd);
			return err;
		}
	}
	return fd;
}

static struct bpf_devmap_val port_target(const struct xdp_switch *sw, uint32_t port,
					 enum switch_use use)
{
	return (struct bpf_devmap_val){
		.ifindex = sw->ifindex[port],
		.bpf_prog.fd = use == SWITCH_LIVE ? bpf_program__fd(sw->bpf->progs.xg_egress) : 0,
	};
}

/* In batches, since each update of a map of maps waits for an RCU grace period. */
static int add_fanouts(struct xdp_switch *sw, enum switch_use use)
{
	enum {
		BATCH = 64 * XG_FANOUTS
	}; /* within the usual limit on descriptors */
	uint32_t total = sw->requester_count ? sw->config->port_count * XG_FANOUTS : 0;
	int err = 0;

	for (uint32_t key = 0; key < total && !err;) {
		uint32_t keys[BATCH], made = 0, updated;
		int maps[BATCH];

		for (; made < BATCH && key < total; key++) {
			struct bpf_devmap_val target = port_target(sw, key / XG_FANOUTS, use);

			maps[made] = make_fanout(&target, 1U << key % XG_FANOUTS);
			if (maps[made] < 0) {
				err = maps[made];
				break;
			}
			keys[made++] = key;
		}
		updated = made;
		if (!err)
			err = bpf_map_update_batch(bpf_map__fd(sw->bpf->maps.fanouts), keys, maps,
						   &updated, NULL);
		while (made)
			close(maps[--made]);
	}
	return err;
}

static int add_ports(struct xdp_switch *sw, enum switch_use use, char *error)
{
	int err;

	for (int port = 0; port < sw->config->port_count; port++) {
		const char *name = sw->config->ports[port].interface;
		struct bpf_devmap_val target = port_target(sw, port, use);
		struct xg_port_config config = { .index = port };

		err = read_mac(name, config.mac);
		if (!err)
			err = update(sw->bpf->maps.ports, sw->ifindex[port], &config);
		if (!err)
			err = update(sw->bpf->maps.tx_ports, port, &target);
		if (err)
			return fail(error, err, "cannot use %s as a port", name);
	}
	err = add_fanouts(sw, use);
	return err ? fail(error, err, "cannot create the ports' devmaps") : 0;
}

static int add_jobs(struct xdp_switch *sw)
{
	int err = 0;

	for (uint32_t i = 0; i < sw->member_count && !err; i++)
		err = update(sw->bpf->maps.members, i, &sw->members[i]);
	for (int j = 0; j < sw->fabric->job_count && !err; j++) {
		const struct fabric_job *job = &sw->fabric->jobs[j];

		sw->bpf->bss->udp_ports[job->udp_port / 8] |= 1 << job->udp_port % 8;
		if (sw->jobs[j].rank_count)
			err = update(sw->bpf->maps.jobs,
				     xg_job_id(htons(job->udp_port), htons(job->key)),
				     &sw->jobs[j]);
	}
	return err;
}

static int set_up(struct xdp_switch *sw, enum switch_use use, char *error)
{
	int err = find_interfaces(sw, error);

	if (err)
		return err;
	sw->routes = routes_compute(sw->fabric);
	err = sw->routes ? switch_plan(sw) : -ENOMEM;
	if (err)
		return fail(error, err, "cannot plan the tables");
	err = load_object(sw, use);
	if (err)
		return fail(error, err, "cannot load the XDP program");
	err = add_jobs(sw);
	if (err)
		return fail(error, err, "cannot configure the jobs");
	return add_ports(sw, use, error);
}

struct xdp_switch *switch_load(const struct fabric *fabric, int index, enum switch_use use,
			       char error[FABRIC_ERROR_SIZE])
{
	struct xdp_switch *sw = calloc(1, sizeof(*sw));

	if (!sw) {
		snprintf(error, FABRIC_ERROR_SIZE, "out of memory");
		return NULL;
	}
	sw->fabric = fabric;
	sw->config = &fabric->switches[index];
	sw->index = index;
	memset(sw->links, -1, sizeof(sw->links));
	if (set_up(sw, use, error)) {
		switch_close(sw);
		return NULL;
	}
	return sw;
}

/* A link never replaces another program, and goes when the daemon does. */
int switch_attach(struct xdp_switch *sw, char error[FABRIC_ERROR_SIZE])
{
	LIBBPF_OPTS(bpf_link_create_opts, native, .flags = XDP_FLAGS_DRV_MODE);
	int program = bpf_program__fd(sw->bpf->progs.xg_ingress);

	for (int port = 0; port < sw->config->port_count; port++) {
		const char *name = sw->config->ports[port].interface;
		int link = bpf_link_create(program, sw->ifindex[port], BPF_XDP, &native);

		if (link == -EBUSY || link == -EEXIST)
			return fail(error, link, "%s already has an XDP program", name);
		if (link < 0)
			return fail(error, link, "cannot attach to %s in native XDP mode", name);
		sw->links[port] = link;
	}
	drops_watch(sw);
	return 0;
}

int switch_wipe(struct xdp_switch *sw)
{
	static const struct xg_sketch unseen;
	static const struct xg_set empty;
	int err = 0;

	for (uint32_t i = 0; i < sw->set_count && !err; i++)
		err = update(sw->bpf->maps.sets, i, &empty)
			      ?: update(sw->bpf->maps.sketches, i, &unseen);
	for (uint32_t i = 0; i < sw->member_count && !err; i++) {
		uint32_t frame[ETH_ZLEN / sizeof(uint32_t)] = { i };
		LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame,
			    .data_size_in = sizeof(frame));

		if (!sw->members[i].page_count)
			continue;
		err = bpf_prog_test_run_opts(bpf_program__fd(sw->bpf->progs.xg_wipe), &run);
		if (!err && run.retval != XDP_PASS)
			err = -EBUSY;
	}
	return err;
}

void switch_close(struct xdp_switch *sw)
{
	if (!sw)
		return;
	for (int port = 0; port < XG_MAX_PORTS; port++)
		if (sw->links[port] >= 0)
			close(sw->links[port]);
	drops_unwatch(sw);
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
	int cpus = libbpf_num_possible_cpus();
	struct xg_counters *per_cpu = cpus > 0 ? calloc(cpus, sizeof(*per_cpu)) : NULL;
	int err;

	if (!per_cpu)
		return -ENOMEM;
	err = bpf_map_lookup_elem(bpf_map__fd(sw->bpf->maps.counters), &job, per_cpu);
	*counters = (struct xg_counters){};
	for (int cpu = 0; cpu < cpus; cpu++)
		for (int i = 0; i < XG_COUNTER_COUNT; i++)
			counters->value[i] += per_cpu[cpu].value[i];
	free(per_cpu);
	return err;
}
