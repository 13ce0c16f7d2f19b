/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A list is the ids of some targets that all go to one place: a row group, the switch, or the
 * host's cache. Each target's ids form one entry of it, or several if there are too many.
 */
#ifndef XG_LIST_H
#define XG_LIST_H

#include "common/bump_arena.h"
#include "lib/table/table.h"

struct list {
	uint32_t entry_count;
	uint32_t id_count;
	uint32_t *lengths;	 /* by entry */
	struct target **targets; /* by entry */
	uint32_t *indexes;
	float *weights; /* NULL for none */
};

/* Targets of one table, none empty, and all with weights or all without, and where each of their
 * ids goes. */
struct sorting {
	struct target *const *targets;
	size_t target_count;
	size_t id_count;
	/* For each id, target after target: the number of its list, and what stands for it there.
	 */
	uint16_t *lists;
	uint32_t *indexes;
};

/* Sends each id to the list of its row group. Returns false if there is no memory. */
bool sorting_init(struct sorting *sorting, struct bump_arena *arena, const struct layout *layout,
		  struct target *const *targets, size_t target_count);

/* Returns list_count lists, or NULL if there is no memory. No entry is longer than `longest`. */
struct list *sorting_split(const struct sorting *sorting, struct bump_arena *arena,
			   uint32_t list_count, uint32_t longest);

static inline struct entries list_entries(const struct list *list)
{
	return (struct entries){ list->entry_count, list->lengths, list->indexes, list->weights };
}

/* The bits that each length takes on the wire: 0 if they are all the same. */
uint32_t list_length_bits(const struct list *list);

/* Entries on the wire: their lengths, their indexes, and any weights. */
struct entry_format {
	uint32_t entry_count;
	uint32_t id_count;
	uint32_t length_bits;
	uint32_t index_bits;
	bool weighted;
};

static inline struct entry_format piece_format(const struct xg_piece *head)
{
	return (struct entry_format){ head->entry_count, head->id_count, head->length_bits,
				      head->index_bits, head->weighted };
}

size_t entries_bytes(const struct entry_format *format);
/* Returns the end. */
uint8_t *entries_pack(uint8_t *to, const struct entry_format *format, struct entries entries);
/* Fills a list's arrays. Returns false unless the lengths add up and all indexes are below `rows`.
 */
bool entries_unpack(struct list *list, const uint8_t *from, const struct entry_format *format,
		    uint64_t rows);
/* The same, after a list's other entries, and only if it has the room. There are no weights. */
bool entries_append(struct list *list, const struct entry_format *room, const uint8_t *from,
		    const struct entry_format *format, uint64_t rows);

#endif
