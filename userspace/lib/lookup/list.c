// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "list.h"
#include "common/vectorised.h"
#include "packing.h"

bool sorting_init(struct sorting *sorting, struct bump_arena *arena, const struct layout *layout,
		  struct target *const *targets, size_t target_count)
{
	const struct layout copy = *layout; /* which the stores below can't be taken to change */
	size_t at = 0;

	*sorting = (struct sorting){ .targets = targets, .target_count = target_count };
	for (size_t i = 0; i < target_count; i++)
		sorting->id_count += targets[i]->id_count;
	sorting->lists = bump_take(arena, sorting->id_count, sizeof(*sorting->lists));
	sorting->indexes = bump_take(arena, sorting->id_count, sizeof(*sorting->indexes));
	if (!sorting->lists || !sorting->indexes || sorting->id_count > UINT32_MAX)
		return false;
	for (size_t i = 0; i < target_count; i++) {
		const int64_t *ids = targets[i]->ids, *end = ids + targets[i]->id_count;

		for (; ids < end; ids++, at++) {
			sorting->indexes[at] = layout_index(&copy, *ids);
			sorting->lists[at] = layout_row_group(&copy, *ids);
		}
	}
	return true;
}

static bool is_weighted(const struct sorting *sorting)
{
	return sorting->target_count && sorting->targets[0]->weights;
}

/* Gives each list room for as many entries as it has ids. */
static struct list *make_room(const struct sorting *sorting, struct bump_arena *arena,
			      uint32_t list_count)
{
	size_t ids = sorting->id_count, at = 0;
	struct list *lists = bump_take_zeros(arena, list_count, sizeof(*lists));
	struct list all = {
		.lengths = bump_take(arena, ids, sizeof(*all.lengths)),
		.targets = bump_take(arena, ids, sizeof(struct target *)),
		.indexes = bump_take(arena, ids, sizeof(*all.indexes)),
		.weights =
			is_weighted(sorting) ? bump_take(arena, ids, sizeof(*all.weights)) : NULL,
	};

	if (!lists || !all.lengths || !all.targets || !all.indexes ||
	    !all.weights == is_weighted(sorting))
		return NULL;
	for (size_t i = 0; list_count > 1 && i < ids; i++)
		lists[sorting->lists[i]].id_count++;
	for (struct list *list = lists; list < lists + list_count; list++) {
		size_t length = list->id_count;

		*list = (struct list){ .lengths = all.lengths + at,
				       .targets = all.targets + at,
				       .indexes = all.indexes + at,
				       .weights = all.weights ? all.weights + at : NULL };
		at += length;
	}
	return lists;
}

static void fill_only_list(struct list *list, const struct sorting *sorting, uint32_t longest)
{
	list->indexes = sorting->indexes;
	for (size_t i = 0; i < sorting->target_count; i++) {
		struct target *target = sorting->targets[i];

		if (list->weights)
			memcpy(list->weights + list->id_count, target->weights,
			       target->id_count * sizeof(*list->weights));
		list->id_count += target->id_count;
		for (size_t at = 0; at < target->id_count; at += longest) {
			list->targets[list->entry_count] = target;
			list->lengths[list->entry_count++] = min(target->id_count - at, longest);
		}
	}
}

/* Whether an id starts an entry is a coin toss, so this has no branch for it. */
static void fill_lists(struct list *lists, struct target **last_targets, uint32_t *last_lengths,
		       const struct sorting *sorting, uint32_t longest)
{
	const uint32_t *index = sorting->indexes;
	const uint16_t *number = sorting->lists;

	for (size_t i = 0; i < sorting->target_count; i++) {
		struct target *target = sorting->targets[i];
		const float *weights = target->weights;

		for (size_t at = 0, count = target->id_count; at < count; at++, index++) {
			uint32_t own = *number++, length = last_lengths[own];
			uint32_t starts = (last_targets[own] != target) | (length == longest);
			struct list *list = &lists[own];
			uint32_t entry = (list->entry_count += starts) - 1;

			last_targets[own] = list->targets[entry] = target;
			last_lengths[own] = list->lengths[entry] = (length & (starts - 1)) + 1;
			if (weights)
				list->weights[list->id_count] = weights[at];
			list->indexes[list->id_count++] = *index;
		}
	}
}

struct list *sorting_split(const struct sorting *sorting, struct bump_arena *arena,
			   uint32_t list_count, uint32_t longest)
{
	struct list *lists = make_room(sorting, arena, list_count);
	struct target **last_targets = bump_take_zeros(arena, list_count, sizeof(struct target *));
	uint32_t *last_lengths = bump_take_zeros(arena, list_count, sizeof(*last_lengths));

	if (!lists || !last_targets || !last_lengths)
		return NULL;
	if (list_count == 1)
		fill_only_list(lists, sorting, longest);
	else
		fill_lists(lists, last_targets, last_lengths, sorting, longest);
	return lists;
}

uint32_t list_length_bits(const struct list *list)
{
	uint32_t bits = 0, differences = 0;

	for (uint32_t i = 0; i < list->entry_count; i++) {
		bits |= list->lengths[i];
		differences |= list->lengths[i] ^ list->lengths[0];
	}
	return differences ? bits_for(bits) : 0;
}

size_t entries_bytes(const struct entry_format *format)
{
	return packed_bytes(format->entry_count, format->length_bits) +
	       packed_bytes(format->id_count, format->index_bits) +
	       format->weighted * sizeof(float) * format->id_count;
}

uint8_t *entries_pack(uint8_t *to, const struct entry_format *format, struct entries entries)
{
	to = pack(to, entries.lengths, format->entry_count, format->length_bits);
	to = pack(to, entries.indexes, format->id_count, format->index_bits);
	return format->weighted ? mempcpy(to, entries.weights, format->id_count * sizeof(float))
				: to;
}

VECTORISED static bool unpack_all(struct list *list, const uint8_t *from,
				  const struct entry_format *format, uint64_t rows)
{
	uint32_t entries = format->entry_count, empty = 0, usual = format->id_count / entries;
	uint64_t total = 0;

	if (format->length_bits)
		unpack(list->lengths, from, entries, format->length_bits);
	for (uint32_t i = 0; !format->length_bits && i < entries; i++)
		list->lengths[i] = usual;
	for (uint32_t i = 0; i < entries; i++) {
		total += list->lengths[i];
		empty |= !list->lengths[i];
	}
	from += packed_bytes(entries, format->length_bits);
	if (format->weighted)
		memcpy(list->weights, from + packed_bytes(format->id_count, format->index_bits),
		       format->id_count * sizeof(float));
	return !empty && total == format->id_count &&
	       unpack(list->indexes, from, format->id_count, format->index_bits) < rows;
}

bool entries_unpack(struct list *list, const uint8_t *from, const struct entry_format *format,
		    uint64_t rows)
{
	list->entry_count = format->entry_count;
	list->id_count = format->id_count;
	if (!format->weighted)
		list->weights = NULL;
	return format->entry_count && format->length_bits <= 32 && format->index_bits <= 32 &&
	       unpack_all(list, from, format, rows);
}
