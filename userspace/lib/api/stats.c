// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "stats.h"

#define PRINT(field) fprintf(file, ",\"" #field "\":%" PRIu64, stats->field)

void stats_log(int rank, const struct xg_stats *stats)
{
	const char *path = secure_getenv("XGATHER_STATS_FILE");
	FILE *file = path ? fopen(path, "ae") : NULL;

	if (!file)
		return;
	/* The line leaves stdio's buffer in one write, so ranks may share the file. */
	fprintf(file, "{\"rank\":%d", rank);
	PRINT(bags);
	PRINT(rows);
	PRINT(remote_rows);
	PRINT(vectors_in);
	PRINT(vectors_out);
	PRINT(frames_in);
	PRINT(frames_out);
	PRINT(bytes_in);
	PRINT(bytes_out);
	PRINT(retries);
	PRINT(proof_failures);
	PRINT(refetches);
	PRINT(probes);
	PRINT(frames_rejected);
	PRINT(host_cache_hits);
	fputs("}\n", file);
	fclose(file);
}
