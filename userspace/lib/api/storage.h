/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What saving and loading a table share. */
#ifndef XG_STORAGE_H
#define XG_STORAGE_H

#include <errno.h>

#include "common/options.h"
#include "lib/collective/collective.h"

/* Copies the caller's struct, and adds to the terms or refuses them. */
static inline void storage_check(struct xg_files *files, const struct xg_files *given,
				 const struct xg_table *table, struct terms *terms)
{
	terms->refusal = OPTIONS_COPY(files, given, state);
	if (terms->refusal)
		return;
	if (!files->path)
		terms->refusal = error_set(-EINVAL, "the path of the table's file is NULL");
	else if (files->state_path && !files->state && table->shard_rows)
		terms->refusal = error_set(-EINVAL, "there is a state_path, but state is NULL");
	terms_add(terms, table->index);
	terms_add(terms, files->state_path != NULL);
}

/* Collective: ends a step that each rank took alone. All get -EIO if any failed. */
static inline int storage_agree(struct xg_job *job, bool failed)
{
	int err = xg_agree(job, failed ? xg_error() : NULL);

	return err == -ECANCELED ? -EIO : err;
}

#endif
