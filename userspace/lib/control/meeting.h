/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A meeting is a barrier at which the ranks also compare their arguments, and may combine some
 * data. Every collective call starts with one. The ranks form a tree: each reports to its parent
 * once its children have reported, and rank 0's verdict travels back down.
 */
#ifndef XG_MEETING_H
#define XG_MEETING_H

#include "mailbox.h"

#define MEETING_CHILDREN 16
#define DETAIL_SIZE 256

/* Adds another rank's data to this one's. */
typedef void combine_fn(void *into, const void *other, size_t bytes);

/* What the ranks must have in common for a call to go ahead. */
struct agenda {
	const char *call;
	const char *subject; /* completes "ranks disagree on" */
	char detail[DETAIL_SIZE];
	const char *expected; /* from xg_expect(), or NULL */
	bool leaving;	      /* it is the job's last meeting */
};

struct meeting {
	const struct agenda *agenda;
	/* This rank's error, if it has one, and afterwards the one that all ranks get. */
	int error;
	char text[ERROR_SIZE];
	/* Combined in place. It is left undefined by an error. */
	void *data;
	size_t bytes;
	combine_fn *combine;
	_Atomic bool over;
};

/* One rank's place in the tree. It is released with free(), when no meeting is under way. */
struct tree *tree_new(struct channel *channel, struct mailbox *mailbox);

/* The meeting is in use until it is over, or until tree_abandon(). */
void tree_enter(struct tree *tree, struct meeting *meeting);
void tree_abandon(struct tree *tree);

/* Starts to find out which ranks are late. The tree alone shows only the nearest of them. */
void tree_call_roll(struct tree *tree);
/* Returns whether any rank is known to be late. */
bool tree_list_late(const struct tree *tree, struct rank_set *ranks);

/* Takes an ARRIVE or a BYE. Returns false if it is malformed. */
bool tree_receive(struct tree *tree, const struct incoming *frame);
/* Acts on the reports that the mailbox has completed. */
void tree_advance(struct tree *tree);
uint64_t tree_tick(struct tree *tree);

#endif
