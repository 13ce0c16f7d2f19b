/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Counts the bytes that lookups would put on each link of a fabric that loses nothing. */
#ifndef XG_TRAFFIC_MODEL_H
#define XG_TRAFFIC_MODEL_H

#include "common/fabric/routes.h"
#include "model.h"

struct traffic_model;

/* Host i is rank i. Returns NULL when out of memory. The fabric and routes must outlive it. */
struct traffic_model *traffic_model_new(const struct fabric *fabric, const struct routes *routes,
					uint32_t dim, enum setting setting);
void traffic_model_free(struct traffic_model *model);

int traffic_model_look_up(struct traffic_model *model, int rank, const struct bag_list *batch);
struct traffic_totals traffic_model_totals(const struct traffic_model *model);

#endif
