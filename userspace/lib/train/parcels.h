/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sends vectors to the owners of the rows that they are for. One message to each rank holds a
 * parcel for each table. A parcel has packed entries, as an ask does, and then some cargo for each
 * entry. It leaves out its first entries if the owner has them in memos.
 */
#ifndef XG_PARCELS_H
#define XG_PARCELS_H

#include <sys/uio.h>

#include "recall.h"

enum cargo {
	CARGO_OWNED_COLUMNS,
	CARGO_ALL_COLUMNS,
	CARGO_NUMBER, /* of the target, as 32 bits, so that the owner can ask for its vector */
};

struct parcel {
	struct list list; /* with no targets */
	const char *cargo;
};

/* All that a rank sends and receives for one table. */
struct consignment {
	const struct xg_table *table;
	enum cargo cargo;
	struct target *targets; /* each one's sum is its vector, of dim floats */
	size_t target_count;
	struct recall recall;

	struct list *lists; /* by row group */
	struct recollection recollection;
	struct parcel *parcels; /* that have come, by rank */
};

/* The size of the cargo of an entry that comes to this rank. */
size_t consignment_cargo_bytes(const struct consignment *consignment);

/* These return a negative errno with the thread's text set. The first fills one buffer a rank. */
int parcels_pack(struct consignment *consignments, size_t count, struct bump_arena *arena,
		 struct iovec *send);
/* The message must be followed by PACKING_SLACK bytes of its own, as parcels_pack() makes it. */
int parcels_unpack(struct consignment *consignments, size_t count, struct bump_arena *arena,
		   int rank, struct iovec message);

#endif
