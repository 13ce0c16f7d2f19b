/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Unpacking a request's sections into a flat list of rows, and packing some of those again. */
#ifndef XG_BPF_SECTIONS_H
#define XG_BPF_SECTIONS_H

#include "work.h"

#define BAD_CURSOR (XG_MAX_BODY + 1) /* past the end of any body, which the caller notices */
#define NO_SECTION (~0U)

/* Eight bytes at any offset. The JIT takes them, but clang would load them one by one if it knew.
 */
#ifdef __bpf__
typedef __u64 item_bits __attribute__((may_alias));
#else
typedef __u64 item_bits __attribute__((may_alias, aligned(1)));
#endif

XG_INLINE bool enter_section(struct work *work)
{
	const struct xg_section *section = body_at(work, work->cursor);
	struct unpacked *request = &work->unpacked;

	if (!xg_section_valid(section) ||
	    work->cursor + xg_section_bytes(section->item_count, section->item_bytes) >
		    work->body_bytes)
		return false;
	*section_at(work, request->section_count++) = *section;
	request->items_left = section->item_count;
	if (section->words > request->words)
		request->words = section->words;
	work->cursor += sizeof(*section);
	return true;
}

VERIFIED_ALONE int unpack_some_items(struct work *work)
{
	struct xg_section section;
	struct unpacked *request;
	__u32 section_index;
	struct wanted_row *row;
	__u64 count, item_bytes;
	__s32 least_total = 0;
	const void *next;

	if (!work)
		return 0;
	request = &work->unpacked;
	if (!request->items_left && !enter_section(work)) {
		work->cursor = BAD_CURSOR;
		return 0;
	}
	section_index = request->section_count - 1;
	section = *section_at(work, section_index);
	item_bytes = section.item_bytes & XG_MAX_ITEM_BYTES;
	count = xg_at_most(request->items_left, UNPACKED_AT_ONCE);
	row = wanted_at(work, request->item_count);
	next = body_at(work, work->cursor);
	request->item_count += count;
	request->items_left -= count;
	work->cursor += xg_padded(count * item_bytes);
#pragma nounroll
	for (__u64 i = 0; i < UNPACKED_AT_ONCE && i < count; i++, row++, next += item_bytes) {
		struct xg_item item = xg_item_unpack(*(const item_bits *)next, item_bytes);
		__u32 address = xg_item_address(&section, item.index);

		*row = (struct wanted_row){ xg_row_proof(section.key, address), item, address,
					    section_index };
		least_total |= item.total - 1;
		barrier_var(i);
	}
	if (least_total < 0)
		work->cursor = BAD_CURSOR;
	return 0;
}

_Static_assert(UNPACKED_AT_ONCE % 4 == 0, "only a section's last items need padding");

/* Returns false for a malformed request. */
VERIFIED_ALONE int unpack_request(struct work *work)
{
	if (!work)
		return false;
	work->unpacked.section_count = 0;
	work->unpacked.item_count = 0;
	work->unpacked.items_left = 0;
	work->unpacked.words = 0;
	work->unpacked.generation = work->frame.get.generation;
	work->cursor = sizeof(struct xg_get);
	for (__u32 i = 0; i < XG_MAX_SECTIONS + XG_MAX_ITEMS / UNPACKED_AT_ONCE &&
			  work->cursor < work->body_bytes;
	     i++)
		unpack_some_items(work);
	return work->cursor == work->body_bytes;
}

XG_INLINE void begin_packing(struct work *work)
{
	work->packing = (struct packing){ .section = NO_SECTION, .end = sizeof(struct xg_get) };
}

XG_INLINE __u64 pack_item(const struct xg_item *item)
{
	return xg_item_pack(item->slot, item->total, item->fill, item->index);
}

/* Starts a section for the items that follow, which the caller knows by this index. */
XG_INLINE void pack_section(struct work *work, const struct xg_section *section, __u32 index)
{
	struct packing *packing = &work->packing;
	struct xg_section *packed;

	packing->section = index;
	packing->section_at = xg_padded(packing->end);
	packing->end = packing->section_at + sizeof(*packed);
	packed = body_at(work, packing->section_at);
	*packed = *section;
	packed->item_count = 0;
}

/* Appends an item to the latest section, with the zeros that may pad it, and returns its offset. */
XG_INLINE __u32 pack_bits(struct work *work, __u64 bits)
{
	struct xg_section *packed = body_at(work, work->packing.section_at);
	__u32 offset = work->packing.end;
	item_bits *place = body_at(work, offset);

	place[0] = bits;
	place[1] = 0;
	packed->item_count++;
	work->packing.items++;
	work->packing.end += packed->item_bytes;
	return offset;
}

XG_INLINE __u32 pack_row(struct work *work, const struct wanted_row *row)
{
	if (work->packing.section != row->section)
		pack_section(work, section_at(work, row->section), row->section);
	return pack_bits(work, pack_item(&row->item));
}

/* For an item whose fill is 0. */
XG_INLINE void set_packed_fill(struct work *work, __u32 offset)
{
	*(__u8 *)body_at(work, offset + XG_ITEM_FILL_SHIFT / 8) |= 1 << XG_ITEM_FILL_SHIFT % 8;
}

XG_INLINE void end_packing(struct work *work)
{
	work->body_bytes = xg_padded(work->packing.end);
}

#endif
