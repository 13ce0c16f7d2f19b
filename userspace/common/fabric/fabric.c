// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/limits.h"
#include "draft.h"
#include "xg_wire.h"

#define MIN_RATE 1e5
#define MAX_RATE 1e13

static const char *const mode_names[] = {
	[FABRIC_MODE_FULL] = "full",	 [FABRIC_MODE_CACHE] = "cache",
	[FABRIC_MODE_REDUCE] = "reduce", [FABRIC_MODE_FORWARD] = "forward",
	[FABRIC_MODE_PLAIN] = "plain",
};

struct fabric *fabric_read(FILE *file, const char *name)
{
	struct draft draft = {
		.source = { .file = file, .name = name },
		.fabric = calloc(1, sizeof(*draft.fabric)),
	};
	int err = draft.fabric ? fabric_parse(&draft) ?: fabric_resolve(&draft)
			       : fabric_no_memory(&draft.source);

	free(draft.sections);
	free(draft.references);
	if (!err)
		return draft.fabric;
	fabric_free(draft.fabric);
	return error_null(err);
}

/* Closes the file, which is NULL if it could not be opened. */
static struct fabric *read_and_close(FILE *file, const char *name)
{
	struct fabric *fabric;
	int err;

	if (!file)
		return error_null(error_system(error_from_errno(), "%s", name));
	fabric = fabric_read(file, name);
	err = error_from_errno();
	fclose(file);
	return fabric ?: error_null(err);
}

struct fabric *fabric_load(const char *path)
{
	return read_and_close(fopen(path, "re"), path);
}

struct fabric *fabric_from_text(const char *text, const char *name)
{
	return read_and_close(fmemopen((void *)text, strlen(text), "r"), name);
}

void fabric_free(struct fabric *fabric)
{
	if (!fabric)
		return;
	for (int i = 0; i < fabric->switch_count; i++)
		free(fabric->switches[i].ports);
	for (int i = 0; i < fabric->job_count; i++) {
		free(fabric->jobs[i].hosts);
		free(fabric->jobs[i].local_ranks);
	}
	free(fabric->switches);
	free(fabric->hosts);
	free(fabric->jobs);
	free(fabric);
}

int fabric_find_switch(const struct fabric *fabric, const char *name)
{
	for (int i = 0; i < fabric->switch_count; i++)
		if (!strcmp(fabric->switches[i].name, name))
			return i;
	return -1;
}

int fabric_find_job(const struct fabric *fabric, const char *name)
{
	for (int i = 0; i < fabric->job_count; i++)
		if (!strcmp(fabric->jobs[i].name, name))
			return i;
	return -1;
}

const char *fabric_mode_name(enum fabric_mode mode)
{
	return mode_names[mode];
}

int fabric_find_mode(const char *name)
{
	for (size_t mode = 0; mode < sizeof(mode_names) / sizeof(*mode_names); mode++)
		if (!strcmp(name, mode_names[mode]))
			return mode;
	return -1;
}

uint16_t fabric_rank_port(const struct fabric *fabric __attribute__((unused)),
			  const struct fabric_job *job, int rank, int channel)
{
	return job->udp_port + job->local_ranks[rank] * job->channels + channel;
}

/* Not with strtod(), whose decimal point follows the locale of the library's caller. */
uint64_t fabric_parse_rate(const char *text)
{
	static const char *const units[] = { "bit", "kbit", "mbit", "gbit" };
	double digits = 0, divisor = 1;

	for (bool point = false; isdigit((unsigned char)*text) || (*text == '.' && !point);
	     text++) {
		if (*text == '.') {
			point = true;
			continue;
		}
		digits = 10 * digits + (*text - '0');
		divisor *= point ? 10 : 1;
	}
	text += *text == ' ';
	for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++, digits *= 1000)
		if (!strcasecmp(text, units[i]) && digits / divisor >= MIN_RATE &&
		    digits / divisor <= MAX_RATE)
			return digits / divisor;
	return 0;
}

uint32_t fabric_ipv4_mtu(const struct fabric *fabric)
{
	return fabric->ipv6 ? MIN(fabric->mtu, XG_MAX_FRAME) - IPV6_EXTRA_BYTES : fabric->mtu;
}

const char *fabric_address(const struct fabric *fabric, int host, char text[INET6_ADDRSTRLEN])
{
	return inet_ntop(fabric->ipv6 ? AF_INET6 : AF_INET, &fabric->hosts[host].address6, text,
			 INET6_ADDRSTRLEN);
}

void fabric_distances(const struct fabric *fabric, int from_switch, uint16_t *distance)
{
	uint16_t queue[FABRIC_MAX_SWITCHES];
	int queued = 0;

	for (int i = 0; i < fabric->switch_count; i++)
		distance[i] = FABRIC_NO_PATH;
	distance[from_switch] = 0;
	queue[queued++] = from_switch;
	for (int next = 0; next < queued; next++) {
		const struct fabric_switch *sw = &fabric->switches[queue[next]];

		for (int i = 0; i < sw->port_count; i++) {
			const struct fabric_port *port = &sw->ports[i];

			if (port->to_host || distance[port->peer] != FABRIC_NO_PATH)
				continue;
			distance[port->peer] = distance[queue[next]] + 1;
			queue[queued++] = port->peer;
		}
	}
}

static int find_only_switch(const struct fabric *fabric, const char *path)
{
	int index = -1, count = 0;

	for (int i = 0; i < fabric->switch_count; i++) {
		if (fabric->switches[i].mode != FABRIC_MODE_PLAIN) {
			index = i;
			count++;
		}
	}
	if (count == 1)
		return index;
	return error_set(-EINVAL, "%s has %d switches that run xgatherd%s", path, count,
			 count ? "; choose one with --switch" : "");
}

int fabric_choose_switch(const struct fabric *fabric, const char *path, const char *name)
{
	int index;

	if (!name)
		return find_only_switch(fabric, path);
	index = fabric_find_switch(fabric, name);
	if (index < 0)
		return error_set(-EINVAL, "%s has no switch named %s", path, name);
	if (fabric->switches[index].mode == FABRIC_MODE_PLAIN)
		return error_set(-EINVAL, "switch %s has mode plain, so it runs no xgatherd", name);
	return index;
}
