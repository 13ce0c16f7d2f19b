// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "list.h"
#include "common/packing.h"
#include "common/vectorised.h"

#define FEW_LISTS 5 /* for which a pass over the ids for each is faster than one for all */

bool sorting_init(struct sorting *sorting, struct bump_arena *arena, const struct layout *layout,
		  struct target *const *targets, size_t target_count)
{
	*sorting = (struct sorting){ .targets = targets, .target_count = target_count };
	for (size_t i = 0; i < target_count; i++)
		sorting->id_count += targets[i]->id_count;
	sorting->lists = bump_take(arena, sorting->id_count, sizeof(*sorting->lists));
	sorting->indexes = bump_take(arena, sorting->id_count, sizeof(*sorting->indexes));
	if (!sorting->lists || !sorting->indexes || sorting->id_count > UINT32_MAX)
		return false;
	/* The targets' ids mostly lie end to end, and a long run is vectorised. */
	for (size_t i = 0, at = 0, run; i < target_count; at += run) {
		const int64_t *ids = targets[i]->ids;

		for (run = 0; i < target_count && targets[i]->ids == ids + run; i++)
			run += targets[i]->id_count;
		layout_split_rows(layout, ids, run, sorting->lists + at, sorting->indexes + at);
	}
	return true;
}

static bool is_weighted(const struct sorting *sorting)
{
	return sorting->target_count && sorting->targets[0]->weights;
}

/* Room for as many entries as there are ids, and for one more of each, which is scribbled on. */
static bool make_room(struct list *all, const struct sorting *sorting, struct bump_arena *arena)
{
	size_t ids = sorting->id_count + 1;

	*all = (struct list){
		.lengths = bump_take(arena, ids, sizeof(*all->lengths)),
		.targets = bump_take(arena, ids, sizeof(struct target *)),
		.indexes = bump_take(arena, ids, sizeof(*all->indexes)),
		.weights =
			is_weighted(sorting) ? bump_take(arena, ids, sizeof(*all->weights)) : NULL,
	};
	return all->lengths && all->targets && all->indexes &&
	       !all->weights != is_weighted(sorting);
}

/* An empty list that starts after the room of another, which has so many ids. */
static struct list list_after(const struct list *list, size_t ids)
{
	return (struct list){ .lengths = list->lengths + ids,
			      .targets = list->targets + ids,
			      .indexes = list->indexes + ids,
			      .weights = list->weights ? list->weights + ids : NULL };
}

/* Sets ends[i] to how many of the first i + 1 ids it took. Neither loop has a branch to guess. */
static void pick_ids(struct list *list, const struct sorting *sorting, uint32_t number,
		     uint32_t *restrict ends)
{
	const uint32_t *indexes = sorting->indexes;
	const uint16_t *numbers = sorting->lists;
	uint32_t *restrict picked = list->indexes;
	uint32_t count = 0;

	for (size_t i = 0, ids = sorting->id_count; i < ids; i++) {
		picked[count] = indexes[i];
		ends[i] = count += numbers[i] == number;
	}
	list->id_count = count;
	count = 0;
	for (size_t i = 0; list->weights && i < sorting->target_count; i++) {
		const struct target *target = sorting->targets[i];

		for (size_t at = 0, ids = target->id_count; at < ids; at++) {
			list->weights[count] = target->weights[at];
			count += *numbers++ == number;
		}
	}
}

/* With no ends, the list has all the ids. */
static void cut_into_entries(struct list *list, const struct sorting *sorting, const uint32_t *ends,
			     uint32_t longest)
{
	uint32_t entries = 0, start = 0;

	for (size_t i = 0, at = 0; i < sorting->target_count; i++) {
		struct target *target = sorting->targets[i];
		uint32_t end;

		at += target->id_count;
		end = ends ? ends[at - 1] : at;
		for (; end - start > longest; start += longest) {
			list->targets[entries] = target;
			list->lengths[entries++] = longest;
		}
		list->targets[entries] = target;
		list->lengths[entries] = end - start;
		entries += end != start;
		start = end;
	}
	list->entry_count = entries;
}

static void fill_only_list(struct list *list, const struct sorting *sorting, uint32_t longest)
{
	float *weights = list->weights;

	list->indexes = sorting->indexes;
	list->id_count = sorting->id_count;
	for (size_t i = 0; weights && i < sorting->target_count; i++)
		weights = mempcpy(weights, sorting->targets[i]->weights,
				  sorting->targets[i]->id_count * sizeof(*weights));
	cut_into_entries(list, sorting, NULL, longest);
}

static bool fill_few_lists(struct list *lists, uint32_t count, const struct sorting *sorting,
			   struct bump_arena *arena, uint32_t longest)
{
	uint32_t *ends = bump_take(arena, sorting->id_count, sizeof(*ends));

	for (uint32_t i = 0; ends && i < count; i++) {
		if (i)
			lists[i] = list_after(&lists[i - 1], lists[i - 1].id_count);
		pick_ids(&lists[i], sorting, i, ends);
		cut_into_entries(&lists[i], sorting, ends, longest);
	}
	return ends;
}

static void divide_room(struct list *lists, uint32_t count, const struct sorting *sorting)
{
	struct list next = *lists;

	for (size_t i = 0; i < sorting->id_count; i++)
		lists[sorting->lists[i]].id_count++;
	for (struct list *list = lists; list < lists + count; list++) {
		size_t ids = list->id_count;

		*list = next;
		next = list_after(list, ids);
	}
}

/* Whether an id starts an entry is a coin toss, so this has no branch for it. */
static bool fill_many_lists(struct list *lists, uint32_t list_count, const struct sorting *sorting,
			    struct bump_arena *arena, uint32_t longest)
{
	struct target **last_targets = bump_take_zeros(arena, list_count, sizeof(struct target *));
	uint32_t *last_lengths = bump_take_zeros(arena, list_count, sizeof(*last_lengths));
	const uint32_t *index = sorting->indexes;
	const uint16_t *number = sorting->lists;

	if (!last_targets || !last_lengths)
		return false;
	divide_room(lists, list_count, sorting);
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
	return true;
}

struct list *sorting_split(const struct sorting *sorting, struct bump_arena *arena,
			   uint32_t list_count, uint32_t longest)
{
	struct list *lists = bump_take_zeros(arena, list_count, sizeof(*lists));

	if (!lists || !make_room(lists, sorting, arena))
		return NULL;
	if (list_count == 1) {
		fill_only_list(lists, sorting, longest);
		return lists;
	}
	return (list_count <= FEW_LISTS ? fill_few_lists : fill_many_lists)(lists, list_count,
									    sorting, arena, longest)
		       ? lists
		       : NULL;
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

bool entries_append(struct list *list, const struct entry_format *room, const uint8_t *from,
		    const struct entry_format *format, uint64_t rows)
{
	struct list tail = { .lengths = list->lengths + list->entry_count,
			     .indexes = list->indexes + list->id_count };

	if (format->weighted || format->entry_count > room->entry_count - list->entry_count ||
	    format->id_count > room->id_count - list->id_count ||
	    !entries_unpack(&tail, from, format, rows))
		return false;
	list->entry_count += tail.entry_count;
	list->id_count += tail.id_count;
	return true;
}
