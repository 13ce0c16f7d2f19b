/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a launcher, such as torchrun, mpirun or srun, has put in this process's environment. */
#ifndef XG_LAUNCHER_H
#define XG_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

#include "xgather.h"

struct launch {
	int rank; /* these two are -1 if unknown */
	int size;
	int local_rank;		 /* among the ranks of its host, or -1 */
	const char *rank_source; /* where each came from, for messages */
	const char *size_source;
	bool chosen;   /* the program has given the rank itself */
	bool one_host; /* all ranks are known to run on this host */
	uint64_t id;   /* a hash of the job's names, which tells jobs apart */
};

/* A rank and a size in the options take the place of the launcher's. */
int launch_read(struct launch *launch, const struct xg_job_opts *opts);

/* Says on standard error if this process is alone although Slurm has room for more. */
void launch_report_unused_tasks(void);

/* Returns the option, or else the variable, or NULL if that is unset or empty. */
const char *setting(const char *option, const char *variable);

/* Leaves *value alone when the variable isn't set. */
int read_count(const char *variable, int *value);

#endif
