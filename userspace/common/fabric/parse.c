// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The sections and keys of the fabric file, and all that can be checked within one section. */
#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "draft.h"
#include "xg_maps.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define MAX_NAME 40 /* inih keeps 49 bytes of a section's title */
#define MAX_VLAN 4094
#define VLAN_WORD "vlan "
#define MAX_SHARE 1000000
#define MAX_CORES 4096

#define fail(draft, ...) fabric_fail(&(draft)->source, (draft)->source.line, __VA_ARGS__)

/* Makes room for one more element. The capacity is the count's next power of two. */
static int grow(struct draft *draft, void *array_pointer, int count, size_t size)
{
	void *array;

	if (count & (count - 1))
		return 0;
	memcpy(&array, array_pointer, sizeof(array));
	array = reallocarray(array, count ? 2 * count : 1, size);
	if (!array)
		return fabric_no_memory(&draft->source);
	memcpy(array_pointer, &array, sizeof(array));
	return 0;
}

/* Appends a zeroed element, or fails at the limit. */
#define append(draft, array, count, limit, what)                       \
	((count) == (limit) ? fail(draft, "more than %d " what, limit) \
	 : grow(draft, &(array), count, sizeof(*(array)))              \
		 ? -ENOMEM                                             \
		 : (memset(&(array)[(count)++], 0, sizeof(*(array))), 0))

static struct section *this_section(const struct draft *draft)
{
	return &draft->sections[draft->section_count - 1];
}

static struct fabric_switch *this_switch(const struct draft *draft)
{
	return &draft->fabric->switches[this_section(draft)->index];
}

static struct fabric_job *this_job(const struct draft *draft)
{
	return &draft->fabric->jobs[this_section(draft)->index];
}

/* A switch's name becomes a file name, so only a few characters are allowed. */
static int copy_name(struct draft *draft, char to[FABRIC_NAME_SIZE], const char *name)
{
	if (strlen(name) > MAX_NAME)
		return fail(draft, "the name \"%.20s...\" is longer than %d characters", name,
			    MAX_NAME);
	if (name[strspn(name, NAME_CHARACTERS)] || !isalnum((unsigned char)name[0]))
		return fail(draft,
			    "\"%s\" is not a name: use a letter or digit, then those or _ - .",
			    name);
	strcpy(to, name);
	return 0;
}

static int refer(struct draft *draft, const char *name, int position)
{
	const int limit = FABRIC_MAX_SWITCHES * XG_MAX_PORTS + XG_MAX_JOBS * XG_MAX_RANKS;
	struct reference *reference;
	int err;

	err = append(draft, draft->references, draft->reference_count, limit, "ports and ranks");
	if (err)
		return err;
	reference = &draft->references[draft->reference_count - 1];
	reference->kind = this_section(draft)->kind;
	reference->index = this_section(draft)->index;
	reference->position = position;
	reference->line = draft->source.line;
	return copy_name(draft, reference->name, name);
}

static int parse_mode(struct draft *draft, char *value)
{
	int mode = fabric_find_mode(value);

	if (mode < 0)
		return fail(draft, "mode \"%s\" is not full, cache, reduce, forward or plain",
			    value);
	this_switch(draft)->mode = mode;
	return 0;
}

static int parse_rate(struct draft *draft, char *value)
{
	draft->fabric->rate = fabric_parse_rate(value);
	if (!draft->fabric->rate)
		return fail(draft,
			    "rate must be from 100kbit to 10000gbit, as in 25gbit, not \"%s\"",
			    value);
	return 0;
}

/* Returns the number, or a negative errno. */
static int64_t read_number(struct draft *draft, const char *name, const char *text, uint32_t min,
			   uint32_t max)
{
	char *end;
	uint64_t number = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

	if (!isdigit((unsigned char)*text) || *end || number < min || number > max)
		return fail(draft, "%s must be a whole number from %u to %u, not \"%s\"", name, min,
			    max, text);
	return (int64_t)number;
}

static int parse_vlan(struct draft *draft, const char *text, struct fabric_port *port)
{
	int64_t id = read_number(draft, "vlan", text, 1, MAX_VLAN);

	if (id < 0)
		return (int)id;
	port->vlan = id;
	return 0;
}

static int parse_port(struct draft *draft, char *value)
{
	struct fabric_switch *sw = this_switch(draft);
	const char *interface = strsep(&value, " ");
	const char *peer = strsep(&value, " ");
	int err;

	if (!peer || (value && strncmp(value, VLAN_WORD, strlen(VLAN_WORD)) != 0))
		return fail(draft, "expected port = INTERFACE PEER [vlan ID]");
	if (strlen(interface) >= IF_NAMESIZE || strpbrk(interface, "/:"))
		return fail(draft, "\"%s\" is not an interface name", interface);
	for (int port = 0; port < sw->port_count; port++)
		if (!strcmp(sw->ports[port].interface, interface))
			return fail(draft, "switch %s has port %s twice", sw->name, interface);
	err = append(draft, sw->ports, sw->port_count, XG_MAX_PORTS, "ports on one switch");
	if (err)
		return err;
	strcpy(sw->ports[sw->port_count - 1].interface, interface);
	err = value ? parse_vlan(draft, value + strlen(VLAN_WORD), &sw->ports[sw->port_count - 1])
		    : 0;
	if (err)
		return err;
	return refer(draft, peer, sw->port_count - 1);
}

static bool is_unicast(const struct fabric_host *host, bool ipv6)
{
	if (ipv6)
		return !IN6_IS_ADDR_UNSPECIFIED(&host->address6) &&
		       !IN6_IS_ADDR_MULTICAST(&host->address6);
	return host->address.s_addr != INADDR_ANY &&
	       ntohl(host->address.s_addr) < INADDR_UNSPEC_GROUP;
}

static int parse_address(struct draft *draft, char *value)
{
	struct fabric *fabric = draft->fabric;
	struct fabric_host *host = &fabric->hosts[this_section(draft)->index];
	bool ipv6 = strchr(value, ':');

	if (inet_pton(ipv6 ? AF_INET6 : AF_INET, value, &host->address6) != 1)
		return fail(draft, "\"%s\" is not an IPv%d address", value, ipv6 ? 6 : 4);
	if (!is_unicast(host, ipv6))
		return fail(draft, "%s is not a unicast address", value);
	if (ipv6 &&
	    (IN6_IS_ADDR_LINKLOCAL(&host->address6) || IN6_IS_ADDR_V4MAPPED(&host->address6)))
		return fail(draft,
			    "%s is link-local or stands for IPv4; use a global or unique "
			    "local address",
			    value);
	if (host != fabric->hosts && ipv6 != fabric->ipv6)
		return fail(draft, "a fabric is all IPv4 or all IPv6, and host %s has the other",
			    fabric->hosts[0].name);
	fabric->ipv6 = ipv6;
	return 0;
}

static int parse_hosts(struct draft *draft, char *value)
{
	struct fabric_job *job = this_job(draft);
	const char *name;
	int err;

	while ((name = strsep(&value, " ,"))) {
		if (!*name)
			continue;
		err = append(draft, job->hosts, job->rank_count, XG_MAX_RANKS, "ranks in one job")
			      ?: refer(draft, name, job->rank_count - 1);
		if (err)
			return err;
	}
	return 0;
}

#define NUMBER(type, field, low, high)                                                       \
	.name = #field, .offset = offsetof(type, field), .size = sizeof(((type *)0)->field), \
	.min = (low), .max = (high)

/* A key with no parser of its own is a number, stored at an offset. */
static const struct key {
	enum section_kind kind;
	const char *name;
	int (*parse)(struct draft *draft, char *value);
	bool required;
	bool repeats;
	size_t offset;
	size_t size;
	uint32_t min;
	uint32_t max;
} keys[] = {
	{ SECTION_FABRIC, NUMBER(struct fabric, mtu, XG_MIN_MTU, UINT16_MAX) },
	{ SECTION_FABRIC, .name = "rate", .parse = parse_rate },
	{ SECTION_SWITCH, .name = "mode", .parse = parse_mode },
	{ SECTION_SWITCH, NUMBER(struct fabric_switch, cache_lines, 0, FABRIC_MAX_CACHE_LINES) },
	{ SECTION_SWITCH, NUMBER(struct fabric_switch, slots, 0, XG_SLOTS) },
	{ SECTION_SWITCH, NUMBER(struct fabric_switch, transit_slots, 0, XG_SLOTS) },
	{ SECTION_SWITCH, NUMBER(struct fabric_switch, cores, 1, MAX_CORES) },
	{ SECTION_SWITCH, .name = "port", .parse = parse_port, .required = true, .repeats = true },
	{ SECTION_HOST, .name = "address", .parse = parse_address, .required = true },
	{ SECTION_JOB, NUMBER(struct fabric_job, key, 0, UINT16_MAX), .required = true },
	{ SECTION_JOB, NUMBER(struct fabric_job, udp_port, 1, UINT16_MAX) },
	{ SECTION_JOB, NUMBER(struct fabric_job, channels, 1, XG_MAX_CHANNELS) },
	{ SECTION_JOB, NUMBER(struct fabric_job, share, 1, MAX_SHARE) },
	{ SECTION_JOB, .name = "hosts", .parse = parse_hosts, .required = true, .repeats = true },
};

static const char *const kind_names[] = {
	[SECTION_FABRIC] = "fabric",
	[SECTION_SWITCH] = "switch",
	[SECTION_HOST] = "host",
	[SECTION_JOB] = "job",
};

static void *numbers_of_section(const struct draft *draft, enum section_kind kind)
{
	if (kind == SECTION_SWITCH)
		return this_switch(draft);
	return kind == SECTION_JOB ? (void *)this_job(draft) : draft->fabric;
}

static int parse_number(struct draft *draft, const struct key *key, const char *value)
{
	int64_t number = read_number(draft, key->name, value, key->min, key->max);

	if (number < 0)
		return (int)number;
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the low bytes come first");
	if (!strcmp(key->name, "cache_lines"))
		this_switch(draft)->cache_lines_given = true;
	memcpy((char *)numbers_of_section(draft, key->kind) + key->offset, &number, key->size);
	return 0;
}

static int take_setting(struct fabric_source *source, const char *name, char *value)
{
	struct draft *draft = (struct draft *)source;
	struct section *section;

	if (!draft->section_count)
		return fail(draft, "\"%s\" is outside any section", name);
	section = this_section(draft);
	for (size_t i = 0; i < COUNT(keys); i++) {
		if (keys[i].kind != section->kind || strcmp(keys[i].name, name))
			continue;
		if (section->keys_seen & 1U << i && !keys[i].repeats)
			return fail(draft, "%s is given twice", name);
		if (!value[strspn(value, " ,")])
			return fail(draft, "%s has no value", name);
		section->keys_seen |= 1U << i;
		return keys[i].parse ? keys[i].parse(draft, value)
				     : parse_number(draft, &keys[i], value);
	}
	return fail(draft, "unknown key \"%s\" in a %s section", name, kind_names[section->kind]);
}

static int end_section(struct draft *draft)
{
	const struct section *section;

	if (!draft->section_count)
		return 0;
	section = this_section(draft);
	for (size_t i = 0; i < COUNT(keys); i++)
		if (keys[i].kind == section->kind && keys[i].required &&
		    !(section->keys_seen & 1U << i))
			return fabric_fail(&draft->source, section->line, "%s %s has no %s",
					   kind_names[section->kind], section->name, keys[i].name);
	return 0;
}

static int add_switch(struct draft *draft, struct section *section)
{
	struct fabric *fabric = draft->fabric;
	struct fabric_switch *sw;
	int err;

	section->index = fabric->switch_count;
	err = append(draft, fabric->switches, fabric->switch_count, FABRIC_MAX_SWITCHES,
		     "switches");
	if (err)
		return err;
	sw = this_switch(draft);
	strcpy(sw->name, section->name);
	sw->cache_lines = FABRIC_DEFAULT_CACHE_LINES;
	sw->cores = FABRIC_DEFAULT_CORES;
	sw->slots = XG_SLOTS;
	sw->transit_slots = FABRIC_DEFAULT_TRANSIT_SLOTS;
	return 0;
}

static int add_host(struct draft *draft, struct section *section)
{
	struct fabric *fabric = draft->fabric;
	int err;

	section->index = fabric->host_count;
	err = append(draft, fabric->hosts, fabric->host_count, FABRIC_MAX_HOSTS, "hosts");
	if (err)
		return err;
	strcpy(fabric->hosts[section->index].name, section->name);
	fabric->hosts[section->index].switch_index = -1;
	return 0;
}

static int add_job(struct draft *draft, struct section *section)
{
	struct fabric *fabric = draft->fabric;
	struct fabric_job *job;
	int err;

	section->index = fabric->job_count;
	err = append(draft, fabric->jobs, fabric->job_count, XG_MAX_JOBS, "jobs");
	if (err)
		return err;
	job = this_job(draft);
	strcpy(job->name, section->name);
	job->udp_port = XG_DEFAULT_UDP_PORT;
	job->share = 1;
	return 0;
}

static enum section_kind find_kind(const char *word)
{
	for (size_t kind = SECTION_FABRIC; word && kind < COUNT(kind_names); kind++)
		if (!strcmp(word, kind_names[kind]))
			return kind;
	return SECTION_NONE;
}

static int take_section(struct fabric_source *source, char *title)
{
	const int limit = FABRIC_MAX_SWITCHES + FABRIC_MAX_HOSTS + XG_MAX_JOBS + 1;
	struct draft *draft = (struct draft *)source;
	enum section_kind kind = find_kind(strtok_r(title, " ", &title));
	const char *name = strtok_r(NULL, " ", &title);
	struct section *section;
	int err;

	err = end_section(draft);
	if (err)
		return err;
	if (!kind || !name != (kind == SECTION_FABRIC) || strtok_r(NULL, " ", &title))
		return fail(draft, "expected [fabric], [switch NAME], [host NAME] or [job NAME]");
	err = append(draft, draft->sections, draft->section_count, limit, "sections");
	if (err)
		return err;
	section = this_section(draft);
	section->kind = kind;
	section->line = source->line;
	if (kind == SECTION_FABRIC)
		return 0;
	err = copy_name(draft, section->name, name);
	if (err)
		return err;
	if (kind == SECTION_SWITCH)
		return add_switch(draft, section);
	return kind == SECTION_HOST ? add_host(draft, section) : add_job(draft, section);
}

int fabric_parse(struct draft *draft)
{
	draft->fabric->mtu = FABRIC_DEFAULT_MTU;
	draft->source.section = take_section;
	draft->source.setting = take_setting;
	return fabric_source_read(&draft->source) ?: end_section(draft);
}
