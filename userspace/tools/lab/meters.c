// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/if_ether.h>
#include <stdlib.h>
#include <string.h>

#include "common/json/fields.h"
#include "links.h"
#include "meters.h"
#include "process.h"

struct source {
	const char *argv[5];
	const char *name_key;
	const char *kind; /* of qdisc */
};

static const struct source interfaces = { { "ip", "-s", "-j", "link" }, "ifname", NULL };
static const struct source shapers = { { "tc", "-s", "-j", "qdisc" }, "dev", "tbf" };

/* Asks once for each node, and keeps the answers. */
static struct json_object *find(const struct source *source, struct json_object *answers,
				const char *node, const char *interface)
{
	struct json_object *list = json_object_object_get(answers, node);

	if (!list) {
		list = tool_query(node, source->argv);
		put(answers, node, list);
	}
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *entry = json_object_array_get_idx(list, i);

		if (!strcmp(get_text(entry, source->name_key), interface) &&
		    (!source->kind || !strcmp(get_text(entry, "kind"), source->kind)))
			return entry;
	}
	lab_die("%s has no counts for %s of %s", source->argv[0], interface, node);
}

static struct meter to_meter(struct json_object *counts, const char *drops_key)
{
	return (struct meter){ get_number(counts, "bytes"), get_number(counts, "packets"),
			       get_number(counts, drops_key) };
}

/* Sums one of veth's own statistics over a device's queues. */
static uint64_t veth_statistic(const char *node, const char *interface, const char *suffix)
{
	FILE *output = tool_read(node, (const char *[]){ "ethtool", "-S", interface, NULL });
	uint64_t sum = 0;
	char line[256];

	while (fgets(line, sizeof(line), output))
		if (strstr(line, suffix))
			sum += strtoull(strstr(line, suffix) + strlen(suffix), NULL, 10);
	fclose(output);
	return sum;
}

/* veth leaves out the Ethernet header of frames that go from a kernel to the peer's XDP or GRO. */
static uint64_t uncounted_bytes(const struct lab *lab, int end)
{
	const struct lab_end *from = &lab->ends[end], *to = &lab->ends[end ^ 1];
	uint64_t redirected = veth_statistic(from->node, from->interface, "_xdp_xmit:");
	uint64_t polled =
		link_has_cable(lab, end)
			? veth_statistic(LAB_HUB, link_cable_end(end).interface, "_xdp_packets:")
			: veth_statistic(to->node, to->interface, "_xdp_packets:");

	return polled > redirected ? (polled - redirected) * ETH_HLEN : 0;
}

struct meter *meters_read(const struct lab *lab)
{
	struct meter *meters = lab_need(calloc(lab->end_count, sizeof(*meters)));
	struct json_object *devices = lab_need(json_object_new_object());
	struct json_object *qdiscs = lab_need(json_object_new_object());

	for (int end = 0; end < lab->end_count; end++) {
		struct json_object *device =
			find(&interfaces, devices, lab->ends[end].node, lab->ends[end].interface);
		struct json_object *stats = json_object_object_get(device, "stats64");
		struct meter sent = to_meter(json_object_object_get(stats, "tx"), "dropped");

		/* A shaper counts only what it lets through, with a header for each segment. */
		if (lab->options.rate) {
			struct link_device shaper = link_shaper(lab, end);
			struct json_object *qdisc =
				find(&shapers, qdiscs, shaper.node, shaper.interface);

			meters[end] = to_meter(qdisc, "drops");
			meters[end].drops += sent.drops;
		} else {
			meters[end] = sent;
			meters[end].bytes += sent.frames ? uncounted_bytes(lab, end) : 0;
		}
		meters[end].drops += faults_count(lab, end).overflows;
	}
	json_object_put(devices);
	json_object_put(qdiscs);
	return meters;
}
