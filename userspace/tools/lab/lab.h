/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A fabric made of network namespaces. All of it hangs on one process's private mounts, so any
 * failure just ends that process: see lab_die().
 */
#ifndef XG_LAB_H
#define XG_LAB_H

#include <json-c/json.h>
#include <sys/types.h>

#include "common/fabric/routes.h"
#include "common/topology/topology.h"
#include "faults.h"
#include "xg_maps.h"

#define LAB_RUN_DIR "/run/xgather/lab"
#define LAB_FABRIC_FILE LAB_RUN_DIR "/fabric.ini"
#define LAB_STATS_FORMAT LAB_RUN_DIR "/%s.stats"
#define LAB_REQUEST_SOCKET LAB_RUN_DIR "/requests"
#define LAB_CPU_SOCKET LAB_RUN_DIR "/cpu"
#define LAB_HUB "hub" /* the namespace of the cables, and of the lab itself */
#define LAB_HOST_INTERFACE "eth0"

struct lab_options {
	struct topology topology;
	uint64_t rate;	 /* bits a second, or 0 */
	uint64_t queue;	 /* frames that may wait for a shaper */
	uint64_t queues; /* receive queues at each end of a link */
	unsigned int offload_off;
	double faults[FAULT_KINDS];
	bool faulty;
	bool injected; /* every frame meets the injector, for its faults or its queue */
	uint64_t seed;
	uint64_t grace; /* seconds */
	const char *report;
	bool mpi;
	char **command;
};

/* One end of a link. Ends 2n and 2n + 1 face each other, and host n has end 2n. */
struct lab_end {
	const char *node;
	const char *interface;
	int switch_index; /* -1 at a host */
	bool down;
};

struct lab_switch {
	int ends[XG_MAX_PORTS];
	pid_t daemon;
	struct json_object *counters; /* of all the daemons that it has had */
};

struct lab {
	struct lab_options options;
	struct fabric *fabric;
	struct routes *routes;
	struct lab_switch *switches;
	struct lab_end *ends;
	int end_count;
	struct faults_bpf *faults;
	struct cpu_time_bpf *cpu_time;
};

/* options.c */
void options_parse(struct lab_options *options, int argc, char **argv);

/* network.c */
void network_build(struct lab *lab);
void network_set_link(const struct lab *lab, int link, bool up);

/* forwarding.c: these write commands for ip, or for bridge if the fabric has no loops. */
bool forwarding_is_routed(const struct lab *lab);
void forwarding_write_host(const struct lab *lab, int host, FILE *script);
void forwarding_write_router(const struct lab *lab, int switch_index, FILE *script);
void forwarding_write_bridge(const struct lab *lab, int switch_index, FILE *script);

/* faults.c */
void faults_start(struct lab *lab);
struct fault_counts faults_count(const struct lab *lab, int end);

/* delay_line.c: returns the ring that feeds it. queue is negative if it stands for none. */
int delay_line_start(uint64_t delay_ns, int queue);

/* cpu_time.c */
void cpu_time_start(struct lab *lab);
void cpu_time_put(const struct lab *lab, struct json_object *object);
void cpu_time_serve(const struct lab *lab, int listener);
int lab_cpu(int argc, char **argv);

/* sockets.c */
int lab_listen(const char *path, int type);
int lab_connect(const char *path, int type);
void need_lab(const char *verb);

/* daemons.c: a daemon that fails is remembered with lab_complain(). */
void daemon_launch(struct lab *lab, int switch_index);
void daemon_await(struct lab *lab, int switch_index);
void daemons_stop(struct lab *lab, int first, int count, int signal);
void daemons_note_exit(struct lab *lab, pid_t pid, int status);

/* ranks.c: returns the signal that interrupted the run, or 0. */
int ranks_run(struct lab *lab);
void rank_become(const struct fabric *fabric, int process, char **command)
	__attribute__((noreturn));
int rank_processes(const struct fabric *fabric); /* of all jobs, numbered host by host */

/* mpi.c */
pid_t mpi_launch(const struct lab *lab);
int lab_mpi_rank(int argc, char **argv);

/* disturb.c */
void disturb_serve(struct lab *lab, int listener);
int lab_disturb(int argc, char **argv);
int lab_exec(int argc, char **argv);

/* report.c */
void report_check_path(const char *path);
void report_add_counts(struct json_object *sums, struct json_object *counts);
void report_write(const struct lab *lab, struct json_object *report); /* adds to it first */

#endif
