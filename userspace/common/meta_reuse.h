/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The skew of real lookups, which the generator imitates and the planner assumes. */
#ifndef XG_META_REUSE_H
#define XG_META_REUSE_H

#define META_CLASSES 17
#define META_BAGS 65536 /* of each table, over which the uses were counted */

/*
 * Rows grouped by how often they are used: once, twice, 3-4 times, 5-8 times and so on. The shares
 * are those that Meta publishes for the trace fbgemm_t856_bs65536 in facebookresearch/dlrm_datasets
 * (MIT licence). The uses are fitted to its histogram of rows, whose mean is 6.9.
 */
static const struct {
	double share; /* of all ids */
	double uses;  /* of each row */
} meta_reuse[META_CLASSES] = {
	{ 0.069, 1 },	  { 0.044, 2 },	    { 0.068, 3.38 }, { 0.101, 6.2 },  { 0.121, 11.6 },
	{ 0.104, 22.4 },  { 0.073, 44 },    { 0.058, 89 },   { 0.052, 179 },  { 0.050, 358 },
	{ 0.049, 717 },	  { 0.048, 1434 },  { 0.048, 2867 }, { 0.043, 5734 }, { 0.031, 11469 },
	{ 0.023, 22938 }, { 0.019, 45875 },
};

#endif
