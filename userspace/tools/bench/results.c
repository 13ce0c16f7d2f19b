// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks a switch's counters against what was sent, and turns them into rates. */
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"
#include "common/admin/client.h"
#include "common/json/fields.h"
#include "common/switch/topics.h"

#define SETTLE_MICROSECONDS 20000
#define SETTLE_TRIES 100

static const char *const scenario_names[] = { "all", "pass", "forward", "hit", "miss", "reduce" };

/* The switch is that of the first requester. */
struct json_object *results_ask(const struct bench *bench, const char *topic)
{
	const struct fabric *fabric = bench->fabric;
	int index = fabric->hosts[fabric->jobs->hosts[1]].switch_index;
	struct json_object *answer;

	if (bench->sw)
		return topics_answer(bench->sw, topic);
	answer = admin_query(bench->options.run_dir,
			     bench->options.switch_name ?: fabric->switches[index].name, topic);
	if (!answer)
		errx(EXIT_FAILURE, "%s", xg_error());
	return answer;
}

static struct xg_counters read_counters(const struct bench *bench)
{
	struct json_object *stats = results_ask(bench, "stats");
	struct json_object *total = json_object_object_get(stats, "total");
	struct xg_counters counters;

	for (int i = 0; i < XG_COUNTER_COUNT; i++)
		counters.value[i] = get_number(total, counter_names[i]);
	json_object_put(stats);
	return counters;
}

struct xg_counters results_read_counters(const struct bench *bench)
{
	struct xg_counters counters = read_counters(bench), earlier;

	/* Frames may still be in a queue. */
	for (int i = 0; i < SETTLE_TRIES; i++) {
		usleep(SETTLE_MICROSECONDS);
		earlier = counters;
		counters = read_counters(bench);
		earlier.value[XG_COUNT_PASSED] = counters.value[XG_COUNT_PASSED];
		if (!memcmp(&earlier, &counters, sizeof(counters)))
			break;
	}
	return counters;
}

void put_figure(struct json_object *object, const char *key, int decimals, double figure)
{
	char text[32];

	snprintf(text, sizeof(text), "%.*f", decimals, figure);
	put(object, key, isnormal(figure) ? json_object_new_double_s(figure, text) : NULL);
}

struct json_object *results_begin(const struct bench *bench)
{
	struct json_object *report = json_object_new_object(), *stats = results_ask(bench, "stats");

	put_text(report, "adder", get_text(stats, "adder"));
	put_number(report, "threads", bench->options.threads);
	put(report, "results", json_object_new_array());
	put(report, "drops", json_object_new_array());
	json_object_put(stats);
	return report;
}

static struct json_object *scenario_row(struct json_object *report, const char *table,
					enum scenario scenario)
{
	return add_row(json_object_object_get(report, table), "scenario", scenario_names[scenario]);
}

void results_add_drop(struct json_object *report, enum scenario scenario, const char *reason,
		      uint64_t count)
{
	struct json_object *row = count ? scenario_row(report, "drops", scenario) : NULL;

	if (!row)
		return;
	put_text(row, "reason", reason);
	put_number(row, "count", count);
}

/* With every frame handled the counters must be exact. After a loss they may only fall short. */
static bool counters_agree(enum scenario scenario, const struct xg_counters *seen,
			   const struct xg_counters *lap, uint64_t laps, bool lossless)
{
	static const enum xg_counter checked[] = {
		XG_COUNT_FORWARDED,	 XG_COUNT_REQUESTS,	  XG_COUNT_RESPONSES,
		XG_COUNT_CACHE_HITS,	 XG_COUNT_CACHE_MISSES,	  XG_COUNT_PENDING_HITS,
		XG_COUNT_VECTORS_MERGED, XG_COUNT_DROP_MALFORMED, XG_COUNT_DROP_CHECKSUM,
		XG_COUNT_DROP_JOB,	 XG_COUNT_DROP_SOURCE,	  XG_COUNT_DROP_DESTINATION,
	};

	for (size_t i = 0; i < sizeof(checked) / sizeof(*checked); i++) {
		uint64_t count = seen->value[checked[i]], due = lap->value[checked[i]] * laps;

		if (count == due || (count < due && !lossless))
			continue;
		warnx("%s: the switch counted %lu %s, but was sent frames for %lu",
		      scenario_names[scenario], count, counter_names[checked[i]], due);
		return false;
	}
	return true;
}

static void put_rates(struct json_object *row, const struct bench *bench, const struct tape *tape,
		      const struct playback *playback, uint64_t offered, uint64_t handled)
{
	double share = (double)handled / offered, frames = tape->count * share;
	double laps_per_s = playback->laps * bench->options.threads / playback->seconds;
	double lap_ns = 1e9 * playback->seconds / playback->laps;

	put_number(row, "frames", offered);
	if (!playback->bare)
		put_figure(row, "offered_mpps", 3, laps_per_s * tape->count / 1e6);
	put_figure(row, "handled_mpps", 3, laps_per_s * frames / 1e6);
	put_figure(row, "rows_per_s", 0, laps_per_s * tape->rows * share);
	put_figure(row, "gbit_per_s", 3, laps_per_s * tape->bytes * share * 8 / 1e9);
	if (!playback->bare)
		return;
	put_figure(row, "ns_per_frame", 1, lap_ns / tape->count);
	put_figure(row, "ns_per_row", 1, tape->rows ? lap_ns / tape->rows : 0);
	put_text(row, "bare", playback->bare);
	put_figure(row, "bare_ns", 1,
		   1e9 * playback->bare_seconds / playback->laps / (tape->rows ?: tape->count));
	put_figure(row, "ratio", 2, playback->seconds / playback->bare_seconds);
}

/* On real links a request can overtake the responses to its slot's last use, which then pass by. */
static void excuse_unmerged(struct json_object *row, struct xg_counters *seen, uint64_t due)
{
	__u64 *merged = &seen->value[XG_COUNT_VECTORS_MERGED];
	uint64_t unmerged = seen->value[XG_COUNT_VECTORS_UNMERGED];

	put_number(row, "unmerged", unmerged);
	if (*merged < due)
		*merged = MIN(*merged + unmerged, due);
}

bool results_add(struct json_object *report, const struct bench *bench, enum scenario scenario,
		 const struct tape *tape, const struct playback *playback,
		 const struct xg_counters *before)
{
	uint64_t laps = playback->laps * bench->options.threads, offered = laps * tape->count;
	struct xg_counters seen = results_read_counters(bench);
	uint64_t handled, dropped = 0;
	struct json_object *row;

	for (int i = 0; i < XG_COUNTER_COUNT; i++)
		seen.value[i] -= before->value[i];
	handled = seen.value[XG_COUNT_FORWARDED] + seen.value[XG_COUNT_REQUESTS] +
		  seen.value[XG_COUNT_RESPONSES];
	if (scenario == SCENARIO_PASS)
		handled = MIN(seen.value[XG_COUNT_PASSED], offered);
	for (int i = XG_COUNT_DROP_MALFORMED; i < XG_COUNTER_COUNT; i++) {
		results_add_drop(report, scenario, counter_names[i], seen.value[i]);
		dropped += seen.value[i];
	}
	results_add_drop(report, scenario, "before_the_switch",
			 offered - MIN(offered, handled + dropped));
	row = scenario_row(report, "results", scenario);
	put_rates(row, bench, tape, playback, offered, handled);
	if (!playback->bare)
		excuse_unmerged(row, &seen, tape->expected.value[XG_COUNT_VECTORS_MERGED] * laps);
	if (!counters_agree(scenario, &seen, &tape->expected, laps, handled == offered))
		return false;
	if (!handled)
		warnx("%s: the switch handled none of %lu frames", scenario_names[scenario],
		      offered);
	return handled;
}
