// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The shapes that the lab builds, written out as fabric files. */
#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/files/io.h"
#include "lab.h"
#include "process.h"
#include "tools/cli/commands.h"

#define MAX_SIDE 64 /* of a mesh: its longest path stays within an IP packet's life */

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
	[LAB_STAR] = { "star:", 1, 1 },
	[LAB_FAT_TREE] = { "fattree:", 2, 3 },
	[LAB_MESH] = { "mesh:", 3, 3 },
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

static int measure(struct lab_topology *topology, const char *text)
{
	int *size = topology->size, ports = size[0];

	topology->host_count = size[0];
	topology->switch_count = 1;
	if (topology->shape == LAB_FAT_TREE) {
		/* The spine follows the destination's leaf, so more would stand idle. */
		size[SPINES] = size[SPINES] ?: MIN(size[LEAVES], size[LEAF_HOSTS]);
		topology->host_count = size[LEAVES] * size[LEAF_HOSTS];
		topology->switch_count = size[LEAVES] + size[SPINES];
		ports = MAX(size[LEAVES], size[LEAF_HOSTS] + size[SPINES]);
	} else if (topology->shape == LAB_MESH) {
		topology->host_count = topology->switch_count = size[0] * size[1] * size[2];
		if (MAX(size[0], MAX(size[1], size[2])) > MAX_SIDE)
			return error_set(-EINVAL, "%s has a side longer than %d", text, MAX_SIDE);
	}
	if (ports > XG_MAX_PORTS)
		return error_set(-EINVAL, "%s needs more than %d ports on a switch", text,
				 XG_MAX_PORTS);
	if (topology->host_count > XG_MAX_RANKS)
		return error_set(-EINVAL, "%s has more than %d hosts", text, XG_MAX_RANKS);
	return 0;
}

int topology_parse(struct lab_topology *topology, const char *text)
{
	for (size_t shape = 0; shape < sizeof(shapes) / sizeof(*shapes); shape++) {
		size_t length = strlen(shapes[shape].prefix);
		int count;

		if (strncmp(text, shapes[shape].prefix, length))
			continue;
		*topology = (struct lab_topology){ .shape = shape };
		count = parse_sizes(text + length, topology->size);
		if (count >= shapes[shape].min_sizes && count <= shapes[shape].max_sizes)
			return measure(topology, text);
	}
	return error_set(
		-EINVAL,
		"--topology takes star:HOSTS, fattree:LEAVESxHOSTS[xSPINES] or mesh:XxYxZ, not '%s'",
		text);
}

static void name_switch(const struct lab_topology *topology, int index, char name[FABRIC_NAME_SIZE])
{
	if (topology->shape != LAB_FAT_TREE)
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
static void write_ports(const struct lab_topology *topology, int index, FILE *file)
{
	const int *size = topology->size;
	int port = 0;

	if (topology->shape == LAB_STAR) {
		write_port_range(file, &port, "h", 0, size[0]);
	} else if (topology->shape == LAB_MESH) {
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

static void mark_plain(const struct lab_options *options, bool *plain)
{
	char *list = lab_need(strdup(options->plain)), *rest = list, name[FABRIC_NAME_SIZE];
	const char *word;

	while ((word = strtok_r(rest, ",", &rest))) {
		bool found = false;

		for (int index = 0; index < options->topology.switch_count && !found; index++) {
			name_switch(&options->topology, index, name);
			found = !strcmp(name, word);
			plain[index] |= found;
		}
		if (!found) {
			lab_complain(EXIT_USAGE, "--plain: %s has no switch named '%s'",
				     options->topology_text, word);
			lab_exit();
		}
	}
	free(list);
}

static void write_switches(const struct lab_options *options, FILE *file)
{
	bool plain[FABRIC_MAX_SWITCHES] = {};
	char name[FABRIC_NAME_SIZE];

	mark_plain(options, plain);
	for (int index = 0; index < options->topology.switch_count; index++) {
		name_switch(&options->topology, index, name);
		fprintf(file, "\n[switch %s]\nmode = %s\n", name,
			fabric_mode_name(plain[index] ? FABRIC_MODE_PLAIN : options->mode));
		fprintf(file, "cache_lines = %" PRIu64 "\n", options->cache_lines);
		fprintf(file, "slots = %" PRIu64 "\n", options->slots);
		fprintf(file, "transit_slots = %" PRIu64 "\n", options->transit_slots);
		write_ports(&options->topology, index, file);
	}
}

void topology_write(const struct lab_options *options, FILE *file)
{
	int hosts = options->topology.host_count, jobs = options->jobs;

	fprintf(file, "[fabric]\nmtu = %" PRIu64 "\n", options->mtu);
	write_switches(options, file);
	for (int host = 0; host < hosts; host++) {
		fprintf(file, "\n[host h%d]\naddress = ", host);
		if (options->ipv6)
			fprintf(file, LAB_IPV6_PREFIX "%x\n", host + 1);
		else
			fprintf(file, "%s\n",
				inet_ntoa((struct in_addr){ htonl(LAB_FIRST_ADDRESS + host) }));
	}
	/* Hosts are dealt out in turn, so that the jobs share switches. */
	for (int job = 0; job < jobs; job++) {
		fprintf(file, "\n[job job%d]\nkey = %d\nhosts =", job, job + 1);
		for (int host = job; host < hosts; host += jobs)
			fprintf(file, " h%d", host);
		fputc('\n', file);
	}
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

/* The bisection halves a star's hosts, a fat tree's leaves and spines, or a mesh's longest side. */
bool topology_in_upper_half(const struct lab *lab, int end)
{
	const struct lab_topology *topology = &lab->options.topology;
	const int *size = topology->size;
	int index = lab->ends[end].switch_index;

	if (topology->shape == LAB_STAR)
		return index < 0 && end >= topology->host_count;
	if (index < 0)
		index = lab->ends[end ^ 1].switch_index;
	if (topology->shape == LAB_MESH)
		return in_upper_half_of_mesh(size, index);
	if (index < size[LEAVES])
		return 2 * index >= size[LEAVES];
	return 2 * (index - size[LEAVES]) >= size[SPINES];
}
