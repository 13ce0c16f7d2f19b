/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What xgather doctor knows of a box, and its checks. Their fixes work in the order printed. */
#ifndef XG_DOCTOR_H
#define XG_DOCTOR_H

#include "common/nic/abilities.h"
#include "common/nic/nic.h"
#include "findings.h"
#include "xg_maps.h"

enum probe_outcome {
	PROBE_UNTRIED,
	PROBE_NO_NEIGHBOUR, /* the kernel's frames got no answer */
	PROBE_NOT_SENT,	    /* they did, but redirected ones got none */
	PROBE_NOT_SEEN,	    /* the answers didn't pass through the program */
	PROBE_SEEN,	    /* they did, but this kernel lets no test send a redirected frame */
	PROBE_PASSED,
};

/* A switch's port, or a host's interface. */
struct port {
	const struct fabric_port *config; /* NULL on a host */
	struct nic nic;
	int err;    /* of reading it */
	char *word; /* its name, for a command */
	unsigned int abilities;
	struct json_object *status; /* the daemon's row for it, or NULL */
	bool attached;
	enum probe_outcome probe;
};

struct doctor {
	const char *path; /* of the fabric file */
	const char *switch_name;
	const char *interface;
	const char *run_dir;
	bool json;
	struct fabric *fabric;
	const struct fabric_switch *config;
	struct port *ports;
	uint32_t mtu;	   /* the fabric's, once the fixes have been made */
	bool needs_reload; /* to make the fixes count */
	struct findings findings;
};

/* machine.c */
void check_switch_machine(struct findings *findings);
void check_host_machine(struct findings *findings);

/* daemon.c. stats is the daemon's answer, or NULL with the reason in failure. */
void check_daemon(struct doctor *doctor, struct json_object *stats, const char *failure);

/* ports.c */
void check_ports(struct doctor *doctor);
void check_host_interface(struct doctor *doctor);

/* xdp.c: whether a port will take the switch, and whether it works there. */
uint32_t xdp_mtu_limit(const struct port *port);
void check_xdp(struct doctor *doctor, const struct port *port);

/* paths.c: on a host, sends frames of its jobs through the switches. */
void check_paths(struct doctor *doctor);

/* probe.c: sets each port's outcome. Without root, it tries none. */
void probe_ports(struct doctor *doctor);

#endif
