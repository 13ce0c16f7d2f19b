// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Trials of pktgen: one at a given rate, a search for the highest without loss, and sweeps. */
#include <err.h>
#include <stdlib.h>

#include "common/json/fields.h"
#include "pktgen.h"

#define SEARCH_RESOLUTION 0.02 /* of the rate */
#define SEARCH_STEPS 12
#define FIRST_TRIAL_FRAMES 100000 /* at most; it only finds how fast the generator is */

struct trial {
	struct json_object *report; /* of this trial alone */
	double rate;		    /* that each thread reached */
	uint64_t lost;		    /* frames, and records that found no room */
	bool right;
};

static uint64_t frames_sent_by_switch(const struct bench *bench)
{
	struct json_object *ports = results_ask(bench, "ports"), *port;
	uint64_t frames = 0;

	for (size_t i = 0; (port = get_row(ports, "ports", i)); i++)
		frames += get_number(port, "tx_frames");
	json_object_put(ports);
	return frames;
}

static void put_arrivals(struct json_object *row, const struct arrivals *arrivals, double seconds)
{
	put_figure(row, "out_mpps", 3, arrivals->frames / seconds / 1e6);
	put_figure(row, "out_gbit_per_s", 3, arrivals->bytes * 8 / seconds / 1e9);
	put_figure(row, "median_us", 1, arrivals->median_latency);
	put_figure(row, "p99_us", 1, arrivals->p99_latency);
	put_figure(row, "max_us", 1, arrivals->max_latency);
}

/* Each trial is a new run to the switch, so what one lost can't upset the next. */
static struct trial run_trial(struct bench *bench, enum scenario scenario, struct load load)
{
	struct trial trial = { .report = results_begin(bench) };
	struct tape tapes[BENCH_MAX_THREADS] = {};
	struct json_object *row, *drop;
	struct arrivals arrivals;
	struct playback playback;
	struct xg_counters before;
	uint64_t sent;

	bench->nonce++;
	if (scenario == SCENARIO_HIT)
		warm_up(bench);
	for (uint64_t i = 0; i < bench->options.threads; i++)
		tapes[i] = tape_make(bench, scenario, i);
	before = results_read_counters(bench);
	sent = frames_sent_by_switch(bench);
	playback = pktgen_play(bench, tapes, load, &arrivals);
	trial.right = results_add(trial.report, bench, scenario, tapes, &playback, &before);
	sent = frames_sent_by_switch(bench) - sent;
	results_add_drop(trial.report, scenario, "after_the_switch",
			 sent - MIN(sent, arrivals.frames));
	for (size_t i = 0; (drop = get_row(trial.report, "drops", i)); i++)
		trial.lost += get_number(drop, "count");
	trial.rate = playback.laps * tapes->count / playback.seconds;
	row = get_row(trial.report, "results", 0);
	put_arrivals(row, &arrivals, playback.seconds);
	put_number(row, "lost", trial.lost);
	for (uint64_t i = 0; i < bench->options.threads; i++)
		free(tapes[i].frames);
	return trial;
}

/* Copies the rows of one table, each led by its point in the sweep. */
static void copy_rows(struct json_object *to, struct json_object *from, const char *table,
		      const struct bench_options *options)
{
	struct json_object *old;

	for (size_t i = 0; (old = get_row(from, table, i)); i++) {
		struct json_object *row =
			add_row(json_object_object_get(to, table), "scenario", NULL);

		put_number(row, "threads", options->threads);
		put_number(row, "frame_bytes", options->frame_bytes);
		json_object_object_foreach(old, key, value) {
			put(row, key, json_object_get(value));
		}
	}
}

static void note_trial(struct json_object *report, const struct trial *trial,
		       const struct bench_options *options)
{
	struct json_object *result = get_row(trial->report, "results", 0);
	struct json_object *row = add_row(json_object_object_get(report, "trials"), "scenario",
					  get_text(result, "scenario"));

	put_number(row, "threads", options->threads);
	put_number(row, "frame_bytes", options->frame_bytes);
	put_figure(row, "offered_per_s", 0, trial->rate * options->threads);
	put_number(row, "frames", get_number(result, "frames"));
	put_number(row, "lost", trial->lost);
}

/* The most that a thread is to send each second. */
static double ceiling_of(struct bench *bench, enum scenario scenario)
{
	struct load load = { .frames = MIN(bench->options.frames, FIRST_TRIAL_FRAMES) };
	struct trial trial;

	if (bench->options.rate)
		return bench->options.rate;
	trial = run_trial(bench, scenario, load);
	json_object_put(trial.report);
	return trial.rate;
}

/* RFC 2544's throughput, by bisection. With no trial free of loss, it returns the slowest. */
static struct trial search(struct bench *bench, enum scenario scenario, struct json_object *report)
{
	double low = 0, high = ceiling_of(bench, scenario), rate = high;
	struct trial best = { .lost = 1, .right = true };
	bool ever_lost = false;

	for (int step = 0; step < SEARCH_STEPS && best.right && rate >= 1 &&
			   high - low > SEARCH_RESOLUTION * high;
	     step++) {
		struct load load = { rate, MAX(rate * bench->options.trial_ms / 1000, 1) };
		struct trial trial = run_trial(bench, scenario, load);

		note_trial(report, &trial, &bench->options);
		*(trial.lost ? &high : &low) = rate;
		rate = (low + high) / 2;
		ever_lost |= trial.lost != 0;
		if (!trial.lost || best.lost || !trial.right) {
			json_object_put(best.report);
			best = trial;
		} else {
			json_object_put(trial.report);
		}
	}
	put_text(get_row(best.report, "results", 0), "limit", ever_lost ? "loss" : "generator");
	if (best.lost && best.right) {
		warnx("frames were lost even at %.0f a second", high);
		best.right = false;
	}
	return best;
}

bool run_trials(struct bench *bench, enum scenario scenario, struct json_object *report)
{
	struct bench_options *options = &bench->options;
	const struct sweep *threads = &options->sweep_threads, *sizes = &options->sweep_bytes;
	bool right = true;

	if (options->search && !json_object_object_get(report, "trials"))
		put(report, "trials", json_object_new_array());
	for (int point = 0; point < threads->count * sizes->count; point++) {
		struct load load = { options->rate, options->frames };
		struct trial trial;

		options->threads = threads->values[point / sizes->count];
		options->frame_bytes = sizes->values[point % sizes->count];
		trial = options->search ? search(bench, scenario, report)
					: run_trial(bench, scenario, load);
		copy_rows(report, trial.report, "results", options);
		copy_rows(report, trial.report, "drops", options);
		json_object_put(trial.report);
		right &= trial.right;
	}
	return right;
}
