/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A fabric while its file is being read. Names may be used before their sections. */
#ifndef XG_FABRIC_DRAFT_H
#define XG_FABRIC_DRAFT_H

#include "source.h"

enum section_kind {
	SECTION_NONE,
	SECTION_FABRIC,
	SECTION_SWITCH,
	SECTION_HOST,
	SECTION_JOB,
};

struct section {
	char name[FABRIC_NAME_SIZE];
	enum section_kind kind;
	int index; /* among the fabric's switches, hosts or jobs */
	int line;
	unsigned int keys_seen;
};

/* A name given as the peer of a switch's port, or as a job's rank. */
struct reference {
	char name[FABRIC_NAME_SIZE];
	enum section_kind kind; /* of the section that gives it */
	int index;
	int position; /* the port or rank */
	int line;
};

struct draft {
	struct fabric_source source; /* first, so that its callbacks can find the draft */
	struct fabric *fabric;
	struct section *sections;
	struct reference *references;
	int section_count;
	int reference_count;
};

/* These return 0 or fabric_fail(). */
int fabric_parse(struct draft *draft);
int fabric_resolve(struct draft *draft);

#endif
