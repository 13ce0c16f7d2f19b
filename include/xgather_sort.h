/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A stable sort of keys, and of values with them, that are spread over the ranks of a job. */
#ifndef XGATHER_SORT_H
#define XGATHER_SORT_H

#include "xgather.h"

#ifdef __cplusplus
extern "C" {
#endif

#define XG_SORT_MAX_COUNT UINT32_MAX
#define XG_SORT_MAX_VALUE_BYTES 65536

/* Floats are ordered as in NumPy: -0 equals +0, and all NaNs are equal and last. No bit changes. */
enum xg_key_type {
	XG_KEY_UINT32,
	XG_KEY_INT32,
	XG_KEY_FLOAT32,
	XG_KEY_UINT64,
	XG_KEY_INT64,
	XG_KEY_FLOAT64,
};

struct xg_sort_opts {
	size_t size;
	enum xg_key_type key_type;
	/*
	 * Below the type's width, requires integer keys from 0 up to 2^key_bits. Default: any key.
	 */
	uint32_t key_bits;
	size_t count; /* of this rank's keys, which may differ from the others' */
	void *keys;
	void *values;	    /* one for each key, with no alignment needed */
	size_t value_bytes; /* of each; default: no values */
};

/*
 * Collective. Sorts, in place, the sequence that the ranks' arrays make in order of rank. Each rank
 * ends with as many keys as it gave. The call takes scratch memory of about their size.
 *
 * After these errors, which all ranks get, the arrays are unchanged and the job carries on:
 *
 *   -EINVAL   some rank's options are bad, or differ from the others'
 *   -ERANGE   a key is outside key_bits; xg_error() has its index in the whole sequence
 *   -ENOMEM   some rank has no scratch memory
 *
 * After any other, the arrays' contents are undefined.
 */
XG_API int xg_sort(struct xg_job *job, const struct xg_sort_opts *opts);

#ifdef __cplusplus
}
#endif

#endif
