// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Turns the plans of an estimate into figures, and into a conclusion in plain words. */
#include <math.h>
#include <stdlib.h>

#include "common/fabric/fabric.h"
#include "common/json/fields.h"
#include "common/layout_flag.h"
#include "common/limits.h"
#include "estimate.h"
#include "xg_maps.h"

#define GAIN_WORTH_A_SWITCH 1.2 /* a smaller one is within the model's error */
#define RANK_BYTES 1.2e6	/* of a switch, for each channel of a rank on its ports */
#define LINE_BYTES                \
	(sizeof(struct xg_line) + \
	 (sizeof(struct xg_set) + sizeof(struct xg_sketch)) / (double)XG_CACHE_WAYS)
#define GIGABIT 1e9

static const char *const setting_names[] = { "per-row", "no-switch", "host-cache", "switch" };

enum limit {
	LIMIT_LINKS,
	LIMIT_HOSTS,
	LIMIT_SWITCH,
};

static const struct {
	const char *key;
	const char *words;
} limits[] = {
	{ "links", "the hosts' links" },
	{ "hosts", "the hosts' CPUs" },
	{ "switch", "the switch's CPUs" },
};

struct verdict {
	double gain;	    /* over the best layout with no caches */
	double switch_gain; /* over xgather with no switch */
	double ample_gain;  /* the same, if the switch had cores to spare */
	enum limit limit;
	double cores; /* that keep up with the hosts, at their rate or else at 1 Gbit/s */
	double lines;
	double memory;
};

static double link_bytes(const struct xg_plan *plan)
{
	return fmax(plan->busiest.up, plan->busiest.down);
}

/* With no rate, only bytes count. A job of one host moves none. */
static double gain_of(const struct estimate *run, enum setting setting, enum setting baseline)
{
	const struct xg_plan *plan = run->plans[setting], *other = run->plans[baseline];

	if (run->cluster.rate)
		return times_total(other->times) / times_total(plan->times);
	return link_bytes(plan) > 0 ? link_bytes(other) / link_bytes(plan) : 1;
}

/* Enough for every row of the switched tables that is used more than once. */
static double useful_lines(const struct estimate *run, const struct xg_plan *plan)
{
	double lines = 0;

	for (size_t i = 0; i < run->count; i++) {
		const struct row_class *classes = run->tables[i].demand.classes;

		for (int j = 0; plan->tables[i].shape.switched && j < DEMAND_CLASSES; j++)
			lines += classes[j].uses > 1
					 ? classes[j].rows * row_segments(run->tables[i].dim)
					 : 0;
	}
	return lines;
}

static struct verdict judge(const struct estimate *run)
{
	const struct xg_plan *plan = run->plans[SETTING_SWITCH];
	const struct cluster *cluster = &run->scenario.cluster;
	struct verdict verdict = {
		.gain = gain_of(run, SETTING_SWITCH, SETTING_NO_SWITCH),
		.switch_gain = gain_of(run, SETTING_SWITCH, SETTING_HOST_CACHE),
		.ample_gain = gain_of(run, SETTING_AMPLE_SWITCH, SETTING_HOST_CACHE),
	};
	struct times times = plan->times;
	double hosts_time;

	if (cluster->rate && fmax(times.host, times.in_switch) > times.link)
		verdict.limit = times.host > times.in_switch ? LIMIT_HOSTS : LIMIT_SWITCH;
	/* A plan avoids a switch that is too small, but a buyer wants to know what would do. */
	if (!plan->switch_cpu)
		plan = run->plans[SETTING_AMPLE_SWITCH];
	if (!plan->switch_cpu)
		return verdict;
	hosts_time = cluster->rate ? plan->times.link + plan->times.host
				   : link_bytes(plan) * 8e9 / GIGABIT;
	verdict.cores = ceil(plan->switch_cpu * cluster->ranks / hosts_time);
	verdict.lines = fmin(useful_lines(run, plan), FABRIC_MAX_CACHE_LINES);
	verdict.memory =
		verdict.lines * LINE_BYTES + RANK_BYTES * cluster->ranks * cluster->channels;
	return verdict;
}

static void write_gains(FILE *file, const struct estimate *run, const struct verdict *verdict)
{
	fprintf(file,
		"%s would be %.2f times as fast as with the best layout that hosts can manage alone, without caches.\n",
		run->training ? "Training" : "Lookups", verdict->gain);
	fprintf(file,
		"Of that, replicas and caches on the hosts give a factor of %.2f, and the switch gives %.2f.\n",
		verdict->gain / verdict->switch_gain, verdict->switch_gain);
	if (run->cluster.rate)
		fprintf(file, "Most of the time goes to %s.\n", limits[verdict->limit].words);
	else
		fputs("This assumes that the links are the limit. Give their rate to count CPU time too.\n",
		      file);
}

static void write_caveats(FILE *file, const struct estimate *run)
{
	if (run->scenario.batch < run->batch)
		fprintf(file,
			"There are too few bags to give each host a batch of %u, so these figures are for batches of %u.\n",
			run->batch, run->scenario.batch);
	if (run->several_switches)
		fputs("The fabric is counted as one switch: the links between its switches are taken to be fast enough.\n",
		      file);
}

static void write_conclusion(FILE *file, const struct estimate *run, const struct verdict *verdict)
{
	if (verdict->switch_gain >= GAIN_WORTH_A_SWITCH)
		fprintf(file, "A switch pays here%s.\n",
			run->cluster.rate ? "" : ", if it has the cores for your links");
	else if (verdict->ample_gain < GAIN_WORTH_A_SWITCH)
		fputs("A switch does not pay here, however many cores it has.\n", file);
	else
		fprintf(file,
			"A switch of %u core%s does not pay here. One with cores to spare would give a factor of %.2f.\n",
			run->cluster.switch_cores, run->cluster.switch_cores > 1 ? "s" : "",
			verdict->ample_gain);
}

static char *verdict_text(const struct estimate *run, const struct verdict *verdict)
{
	size_t length;
	char *text;
	FILE *file = open_memstream(&text, &length);

	if (!file)
		return NULL;
	write_gains(file, run, verdict);
	if (verdict->cores)
		fprintf(file,
			"To keep up with the hosts%s, the switch needs %.0f core%s and %s, which holds %.0f cache lines.\n",
			run->cluster.rate ? "" : " at 1 Gbit/s", verdict->cores,
			verdict->cores > 1 ? "s" : "", size_text(verdict->memory).text,
			verdict->lines);
	write_caveats(file, run);
	write_conclusion(file, run, verdict);
	return fclose(file) ? NULL : text;
}

static void put_setting(struct json_object *rows, const struct estimate *run, enum setting setting)
{
	struct json_object *row = add_row(rows, "setting", setting_names[setting]);
	double samples = (double)run->samples, hosts = run->cluster.ranks, hits = 0;
	const struct xg_plan *plan = run->plans[setting];
	struct load all = {};

	for (size_t i = 0; i < run->count; i++) {
		load_add(&all, plan->tables[i].cost.asker, samples);
		load_add(&all, plan->tables[i].cost.owners, samples);
		hits += plan->tables[i].cost.hits * samples;
	}
	put_number(row, "busiest_link_bytes", llround(link_bytes(plan) * samples / hosts));
	put_number(row, "all_link_bytes", llround(all.up + all.down));
	put_ratio(row, "hit_ratio", fmax(hits, 0), (double)run->ids * (1 - 1 / hosts));
	put_ratio(row, "gain", gain_of(run, setting, SETTING_NO_SWITCH), 1);
	if (run->cluster.rate)
		put_number(row, "bags_per_s",
			   llround(hosts * (double)run->count * 1e9 / times_total(plan->times)));
}

static void put_details(struct json_object *answer, const struct estimate *run,
			const struct verdict *verdict)
{
	const struct xg_plan *plan = run->plans[SETTING_SWITCH];
	struct json_object *tables = json_object_new_array();

	put_number(answer, "bags", run->samples * run->count);
	put_number(answer, "ids", run->ids);
	put_number(answer, "dim", run->tables->dim);
	put_number(answer, "batch", run->scenario.batch);
	put_number(answer, "cache_lines", run->cluster.switch_lines);
	put_ratio(answer, "gain", verdict->gain, 1);
	put_ratio(answer, "switch_gain", verdict->switch_gain, 1);
	put_ratio(answer, "ample_switch_gain", verdict->ample_gain, 1);
	put(answer, "switch_pays",
	    json_object_new_boolean(verdict->switch_gain >= GAIN_WORTH_A_SWITCH));
	put_text(answer, "limit", limits[verdict->limit].key);
	put_number(answer, "switch_cores", llround(verdict->cores));
	put_number(answer, "switch_bytes", llround(verdict->memory));
	put_text(answer, "plan", plan->text);
	put(answer, "tables", tables);
	for (size_t i = 0; i < run->count; i++)
		add_row(tables, "layout", layout_flag(&plan->tables[i].layout).text);
}

struct json_object *estimate_verdict(const struct estimate *run)
{
	struct verdict verdict = judge(run);
	char *text = verdict_text(run, &verdict);
	struct json_object *answer, *settings;

	if (!text)
		return error_null(error_no_memory());
	answer = json_object_new_object();
	put_details(answer, run, &verdict);
	put_text(answer, "verdict", text);
	settings = put(answer, "settings", json_object_new_array());
	for (int i = 0; i <= SETTING_SWITCH; i++)
		put_setting(settings, run, i);
	free(text);
	return answer;
}
