/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Fabrics of a regular shape, such as "fattree:4x4", which the lab builds and the estimator models.
 */
#ifndef XG_TOPOLOGY_H
#define XG_TOPOLOGY_H

#include "common/fabric/fabric.h"

#define TOPOLOGY_FIRST_ADDRESS 0x0a000001 /* host 0 is 10.0.0.1 */
#define TOPOLOGY_IPV6_PREFIX "fd00::"	  /* or fd00::1 */

enum topology_shape {
	TOPOLOGY_STAR,
	TOPOLOGY_FAT_TREE,
	TOPOLOGY_MESH,
};

/* The numbers are 64 bits wide so that command-line flags can set them. */
struct topology {
	const char *name;  /* as in "star:8" */
	unsigned int mode; /* an enum fabric_mode */
	const char *plain; /* the switches that run no daemon, separated by commas */
	uint64_t cache_lines;
	uint64_t slots;
	uint64_t transit_slots;
	uint64_t jobs;
	uint64_t ranks_per_host;
	uint64_t channels;
	uint64_t cores; /* of each switch */
	uint64_t rate;	/* that the fabric file states, or 0 */
	uint64_t mtu;
	bool ipv6;

	/* topology_parse() sets these from the name. */
	enum topology_shape shape;
	int size[3]; /* hosts; or leaves, hosts per leaf and spines; or X, Y and Z */
	int host_count;
	int switch_count;
};

extern const struct topology topology_defaults;

/* Checks the name and the list of plain switches. The calls below need it to have succeeded. */
int topology_parse(struct topology *topology);

/* Writes the fabric file. */
void topology_write(const struct topology *topology, FILE *file);

/* The fabric that the file would describe. */
struct fabric *topology_fabric(const struct topology *topology);

/*
 * Which side of the bisection a node is on. The bisection halves a star's hosts, a fat tree's
 * leaves and spines, or a mesh's longest side.
 */
bool topology_switch_in_upper_half(const struct topology *topology, int index);
bool topology_host_in_upper_half(const struct topology *topology, int host);

#endif
