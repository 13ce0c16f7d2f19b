// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "model.h"

#include <stdlib.h>

#include "traffic_model.h"

static int replay(struct traffic_model **models, int ranks, size_t batch_size,
		  struct bag_reader *reader, uint64_t *ids)
{
	struct bag_list batch = {};
	ssize_t count = 1;

	for (int rank = 0; count > 0; rank = (rank + 1) % ranks) {
		batch.offsets.count = batch.ids.count = 0;
		count = words_push(&batch.offsets, 0) ?: reader->read(reader, batch_size, &batch);
		for (int i = 0; count > 0 && i < SETTING_COUNT; i++)
			count = traffic_model_look_up(models[i], rank, &batch) ?: count;
		*ids += batch.ids.count;
	}
	free(batch.offsets.at);
	free(batch.ids.at);
	return (int)count;
}

int model_replay(const struct fabric *fabric, uint32_t dim, size_t batch_size,
		 struct bag_reader *reader, struct model_result *result)
{
	struct traffic_model *models[SETTING_COUNT] = {};
	struct routes *routes = routes_compute(fabric);
	int err = 0;

	*result = (struct model_result){};
	for (int i = 0; i < SETTING_COUNT && !err; i++) {
		models[i] = routes ? traffic_model_new(fabric, routes, dim, i) : NULL;
		if (!models[i])
			err = error_set(-ENOMEM, "out of memory; try fewer --cache-lines");
	}
	err = err ?: replay(models, fabric->host_count, batch_size, reader, &result->ids);
	for (int i = 0; i < SETTING_COUNT; i++) {
		if (!err)
			result->totals[i] = traffic_model_totals(models[i]);
		traffic_model_free(models[i]);
	}
	routes_free(routes);
	return err;
}
