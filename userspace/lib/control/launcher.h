/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What torchrun, mpirun or srun has put in this process's environment. */
#ifndef XG_LAUNCHER_H
#define XG_LAUNCHER_H

#include <stdbool.h>
#include <stdint.h>

struct launch {
	int rank; /* these two are -1 if unknown */
	int size;
	const char *rank_variable;
	const char *size_variable;
	bool one_host; /* is known to have all the ranks */
	uint64_t id;   /* a hash of the names that the job was given */
};

int launch_read(struct launch *launch, const char *job_name);

/* The option, or else the variable. NULL if that is unset or empty. */
const char *setting(const char *option, const char *variable);

/* Leaves *value alone when the variable isn't set. */
int read_count(const char *variable, int *value);

#endif
