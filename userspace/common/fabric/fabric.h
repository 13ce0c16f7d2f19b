/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The fabric file, which daemons, hosts and the lab all read. docs/fabric.md has its syntax. */
#ifndef XG_FABRIC_H
#define XG_FABRIC_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "common/error.h"

#define FABRIC_NAME_SIZE 64

#define FABRIC_MAX_SWITCHES 1024
#define FABRIC_MAX_HOSTS 16384
#define FABRIC_MAX_CACHE_LINES (1 << 23)
#define FABRIC_NO_PATH UINT16_MAX

#define FABRIC_MIN_IPV6_MTU 1280
#define FABRIC_DEFAULT_MTU 1500
#define FABRIC_DEFAULT_CACHE_LINES (1 << 22)
#define FABRIC_SMALL_CACHE_LINES 65536 /* where many switches share a machine, as in the lab */
#define FABRIC_DEFAULT_TRANSIT_SLOTS 256
#define FABRIC_DEFAULT_CHANNELS 4
#define FABRIC_DEFAULT_CORES 8

enum fabric_mode {
	FABRIC_MODE_FULL,
	FABRIC_MODE_CACHE,
	FABRIC_MODE_REDUCE,
	FABRIC_MODE_FORWARD,
	FABRIC_MODE_PLAIN, /* a bridge or router that runs no xgatherd */
};

struct fabric_port {
	char interface[IF_NAMESIZE];
	uint16_t vlan; /* of the xgather frames on it, or 0 */
	bool to_host;
	int peer;      /* index into the fabric's hosts or switches */
	int peer_port; /* the other end of a link between switches */
};

struct fabric_switch {
	char name[FABRIC_NAME_SIZE];
	enum fabric_mode mode;
	uint32_t cache_lines;	/* divided among the jobs that cross the switch, by their shares */
	bool cache_lines_given; /* if not, a switch with little memory has fewer */
	uint32_t slots;		/* reduction entries for each rank on one of its own ports */
	uint32_t transit_slots; /* and for each rank further away */
	uint32_t cores;		/* that run the switch; only the hosts' planner reads this */
	struct fabric_port *ports;
	int port_count;
};

struct fabric_host {
	char name[FABRIC_NAME_SIZE];
	union { /* the bytes that IPv4 doesn't use are zero */
		struct in_addr address;
		struct in6_addr address6;
	};
	int switch_index;
	int port;
};

struct fabric_job {
	char name[FABRIC_NAME_SIZE];
	uint16_t key;	   /* the P_Key of its frames */
	uint16_t udp_port; /* the first of udp_port_count */
	uint32_t udp_port_count;
	uint32_t channels; /* the most that a rank may use */
	uint32_t share;
	int *hosts;	  /* by rank; a host may have several */
	int *local_ranks; /* by rank: how many earlier ranks share its host */
	int rank_count;
};

struct fabric {
	uint32_t mtu;
	uint64_t rate; /* of the hosts' links in bits a second, or 0 if the file doesn't say */
	bool ipv6;     /* for all of its hosts */
	struct fabric_switch *switches;
	struct fabric_host *hosts;
	struct fabric_job *jobs;
	int switch_count;
	int host_count;
	int job_count;
};

/* The text of a failure is "FILE:LINE: cause". */
struct fabric *fabric_load(const char *path);
struct fabric *fabric_read(FILE *file, const char *name);
struct fabric *fabric_from_text(const char *text, const char *name);
void fabric_free(struct fabric *fabric);

/* These return an index, or -1. */
int fabric_find_switch(const struct fabric *fabric, const char *name);
int fabric_find_job(const struct fabric *fabric, const char *name);
int fabric_find_mode(const char *name);

/* The index of the switch that a daemon runs: the one named, or if name is NULL the only one. */
int fabric_choose_switch(const struct fabric *fabric, const char *path, const char *name);

const char *fabric_mode_name(enum fabric_mode mode);

/* The UDP port, in host order, from which and at which a rank's channel sends and receives. */
uint16_t fabric_rank_port(const struct fabric *fabric, const struct fabric_job *job, int rank,
			  int channel);

/* Reads a rate such as "100mbit", in bits a second. Returns 0 if the text is not one. */
uint64_t fabric_parse_rate(const char *text);

/* The MTU at which IPv4 would leave the same room for a payload. */
uint32_t fabric_ipv4_mtu(const struct fabric *fabric);

const char *fabric_address(const struct fabric *fabric, int host, char text[INET6_ADDRSTRLEN]);

/* Counts the links from one switch to each of the others. */
void fabric_distances(const struct fabric *fabric, int from_switch, uint16_t *distance);

#endif
