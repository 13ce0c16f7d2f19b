// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "topology.h"

#include <arpa/inet.h>
#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "xg_maps.h"

#define MAX_SIDE 64 /* of a mesh: so that no path outlasts a packet's TTL */

const struct topology topology_defaults = {
	.name = "star:8",
	.plain = "",
	.cache_lines = FABRIC_SMALL_CACHE_LINES,
	.slots = XG_SLOTS,
	.transit_slots = FABRIC_DEFAULT_TRANSIT_SLOTS,
	.jobs = 1,
	.ranks_per_host = 1,
	.channels = 1,
	.mtu = FABRIC_DEFAULT_MTU,
};

/* The sizes of a fat tree. */
enum {
	LEAVES,
	LEAF_HOSTS,
	SPINES
};

static const struct {
	const char *prefix;
	int min_sizes;
	int max_sizes;
} shapes[] = {
	[TOPOLOGY_STAR] = { "star:", 1, 1 },
	[TOPOLOGY_FAT_TREE] = { "fattree:", 2, 3 },
	[TOPOLOGY_MESH] = { "mesh:", 3, 3 },
};

/* Returns how many sizes there are, or 0 if they are malformed. */
static int parse_sizes(const char *text, int sizes[3])
{
	for (int count = 0; count < 3 && isdigit((unsigned char)*text); count++) {
		char *end;
		unsigned long size = strtoul(text, &end, 10);

		sizes[count] = MIN(size, XG_MAX_RANKS + 1);
		if (!size || (*end && *end != 'x'))
			break;
		if (!*end)
			return count + 1;
		text = end + 1;
	}
	return 0;
}

static int count_nodes(struct topology *topology)
{
	const char *text = topology->name;
	int *size = topology->size, ports = size[0];

	topology->host_count = size[0];
	topology->switch_count = 1;
	if (topology->shape == TOPOLOGY_FAT_TREE) {
		/* Routes choose the spine by the destination's leaf, so more would be idle. */
		size[SPINES] = size[SPINES] ?: MIN(size[LEAVES], size[LEAF_HOSTS]);
		topology->host_count = size[LEAVES] * size[LEAF_HOSTS];
		topology->switch_count = size[LEAVES] + size[SPINES];
		ports = MAX(size[LEAVES], size[LEAF_HOSTS] + size[SPINES]);
	} else if (topology->shape == TOPOLOGY_MESH) {
		topology->host_count = topology->switch_count = size[0] * size[1] * size[2];
		if (MAX(size[0], MAX(size[1], size[2])) > MAX_SIDE)
			return error_set(-EINVAL, "%s has a side longer than %d", text, MAX_SIDE);
	}
	if (ports > XG_MAX_PORTS)
		return error_set(-EINVAL, "%s needs more than %d ports on a switch", text,
				 XG_MAX_PORTS);
	if (topology->host_count > XG_MAX_RANKS)
		return error_set(-EINVAL, "%s has more than %d hosts", text, XG_MAX_RANKS);
	if (topology->host_count * topology->ranks_per_host > XG_MAX_RANKS)
		return error_set(-EINVAL, "%s has more than %d ranks", text, XG_MAX_RANKS);
	return 0;
}

static void name_switch(const struct topology *topology, int index, char name[FABRIC_NAME_SIZE])
{
	if (topology->shape != TOPOLOGY_FAT_TREE)
		snprintf(name, FABRIC_NAME_SIZE, "s%d", index);
	else if (index < topology->size[LEAVES])
		snprintf(name, FABRIC_NAME_SIZE, "leaf%d", index);
	else
		snprintf(name, FABRIC_NAME_SIZE, "spine%d", index - topology->size[LEAVES]);
}

static void write_port_range(FILE *file, int *port, const char *prefix, int first, int count)
{
	for (int peer = first; peer < first + count; peer++)
		fprintf(file, "port = p%d %s%d\n", (*port)++, prefix, peer);
}

/* A mesh lists its ports by axis, which makes its routes go X, then Y, then Z. */
static void write_ports(const struct topology *topology, int index, FILE *file)
{
	const int *size = topology->size;
	int port = 0;

	if (topology->shape == TOPOLOGY_STAR) {
		write_port_range(file, &port, "h", 0, size[0]);
	} else if (topology->shape == TOPOLOGY_MESH) {
		write_port_range(file, &port, "h", index, 1);
		for (int axis = 0, stride = 1; axis < 3; stride *= size[axis++]) {
			int place = index / stride % size[axis];

			write_port_range(file, &port, "s", index - stride, place > 0);
			write_port_range(file, &port, "s", index + stride, place < size[axis] - 1);
		}
	} else if (index < size[LEAVES]) {
		write_port_range(file, &port, "h", index * size[LEAF_HOSTS], size[LEAF_HOSTS]);
		write_port_range(file, &port, "spine", 0, size[SPINES]);
	} else {
		write_port_range(file, &port, "leaf", 0, size[LEAVES]);
	}
}

/* Sets plain[i] for each switch i that the list names. */
static int mark_plain(const struct topology *topology, bool plain[FABRIC_MAX_SWITCHES])
{
	char *rest = strdupa(topology->plain), name[FABRIC_NAME_SIZE];
	const char *word;

	while ((word = strtok_r(rest, ",", &rest))) {
		bool found = false;

		for (int index = 0; index < topology->switch_count && !found; index++) {
			name_switch(topology, index, name);
			found = !strcmp(name, word);
			plain[index] |= found;
		}
		if (!found)
			return error_set(-EINVAL, "--plain: %s has no switch named '%s'",
					 topology->name, word);
	}
	return 0;
}

int topology_parse(struct topology *topology)
{
	bool plain[FABRIC_MAX_SWITCHES] = {};

	for (size_t shape = 0; shape < sizeof(shapes) / sizeof(*shapes); shape++) {
		size_t length = strlen(shapes[shape].prefix);
		int count;

		if (strncmp(topology->name, shapes[shape].prefix, length))
			continue;
		topology->shape = shape;
		memset(topology->size, 0, sizeof(topology->size));
		count = parse_sizes(topology->name + length, topology->size);
		if (count >= shapes[shape].min_sizes && count <= shapes[shape].max_sizes)
			return count_nodes(topology) ?: mark_plain(topology, plain);
	}
	return error_set(
		-EINVAL,
		"--topology takes star:HOSTS, fattree:LEAVESxHOSTS[xSPINES] or mesh:XxYxZ, not '%s'",
		topology->name);
}

static void write_switches(const struct topology *topology, FILE *file)
{
	bool plain[FABRIC_MAX_SWITCHES] = {};
	char name[FABRIC_NAME_SIZE];
	int err __attribute__((unused));

	err = mark_plain(topology, plain);
	assert(!err); /* topology_parse() has checked the list */
	for (int index = 0; index < topology->switch_count; index++) {
		name_switch(topology, index, name);
		fprintf(file, "\n[switch %s]\nmode = %s\n", name,
			fabric_mode_name(plain[index] ? FABRIC_MODE_PLAIN : topology->mode));
		fprintf(file, "cache_lines = %" PRIu64 "\n", topology->cache_lines);
		fprintf(file, "slots = %" PRIu64 "\n", topology->slots);
		fprintf(file, "transit_slots = %" PRIu64 "\n", topology->transit_slots);
		if (topology->cores)
			fprintf(file, "cores = %" PRIu64 "\n", topology->cores);
		write_ports(topology, index, file);
	}
}

void topology_write(const struct topology *topology, FILE *file)
{
	int hosts = topology->host_count, jobs = topology->jobs;

	fprintf(file, "[fabric]\nmtu = %" PRIu64 "\n", topology->mtu);
	if (topology->rate)
		fprintf(file, "rate = %" PRIu64 "bit\n", topology->rate);
	write_switches(topology, file);
	for (int host = 0; host < hosts; host++) {
		fprintf(file, "\n[host h%d]\naddress = ", host);
		if (topology->ipv6)
			fprintf(file, TOPOLOGY_IPV6_PREFIX "%x\n", host + 1);
		else
			fprintf(file, "%s\n",
				inet_ntoa(
					(struct in_addr){ htonl(TOPOLOGY_FIRST_ADDRESS + host) }));
	}
	/* Hosts are dealt out in turn, so that the jobs share switches. */
	for (int job = 0; job < jobs; job++) {
		fprintf(file, "\n[job job%d]\nkey = %d\nchannels = %" PRIu64 "\nhosts =", job,
			job + 1, topology->channels ?: 1);
		for (int host = job; host < hosts; host += jobs)
			for (uint64_t rank = 0; rank < (topology->ranks_per_host ?: 1); rank++)
				fprintf(file, " h%d", host);
		fputc('\n', file);
	}
}

struct fabric *topology_fabric(const struct topology *topology)
{
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);
	struct fabric *fabric;
	int err;

	if (!file)
		return error_null(error_no_memory());
	topology_write(topology, file);
	fabric = fclose(file) ? error_null(error_no_memory())
			      : fabric_from_text(text, topology->name);
	err = error_from_errno();
	free(text);
	return fabric ?: error_null(err);
}

static bool in_upper_half_of_mesh(const int *size, int index)
{
	int side = 0, place = 0;

	for (int axis = 0; axis < 3; index /= size[axis++]) {
		if (size[axis] >= side) {
			side = size[axis];
			place = index % side;
		}
	}
	return 2 * place >= side;
}

bool topology_switch_in_upper_half(const struct topology *topology, int index)
{
	const int *size = topology->size;

	if (topology->shape == TOPOLOGY_STAR)
		return false;
	if (topology->shape == TOPOLOGY_MESH)
		return in_upper_half_of_mesh(size, index);
	if (index < size[LEAVES])
		return 2 * index >= size[LEAVES];
	return 2 * (index - size[LEAVES]) >= size[SPINES];
}

bool topology_host_in_upper_half(const struct topology *topology, int host)
{
	if (topology->shape == TOPOLOGY_STAR)
		return 2 * host >= topology->host_count;
	if (topology->shape == TOPOLOGY_MESH)
		return topology_switch_in_upper_half(topology, host);
	return topology_switch_in_upper_half(topology, host / topology->size[LEAF_HOSTS]);
}
