// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "check.h"

#include <bpf/bpf.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

struct rig *rig;
struct xdp_switch *sw;
struct run run = { .nonce = 0x1122334455667788,
		   .key = 0x0123456789abcdef,
		   .words = XG_VECTOR_WORDS };

static struct rig_output out;

void load_fabric(const char *text)
{
	setlinebuf(stdout);
	rig = rig_open(text);
	sw = rig->switches[0];
	run.fabric = rig->fabric;
}

struct packet on_port(int port, struct packet packet)
{
	packet.port = port;
	return packet;
}

struct xg_vector of_generation(int generation, struct xg_vector record)
{
	record.head.generation = generation;
	return record;
}

static void describe(const char *label, const struct packet *packet)
{
	const struct xg_header *header = packet_header(packet);
	struct plain_item items[XG_MAX_ITEMS];
	struct xg_vector record;

	printf("# %s: %u bytes, opcode %#x, flags %#x, rank %u to %u\n", label, packet->bytes,
	       header->bth.opcode, header->flags, header->source, ntohl(header->bth.dest_qp));
	if (!packet_intact(packet))
		return;
	for (size_t i = 0; packet_is_request(packet) && i < read_items(packet, items); i++)
		printf("#   row %u slot %u fill %u\n", items[i].row, items[i].slot, items[i].fill);
	for (size_t offset = 0;
	     header->bth.opcode == XG_OP_RESPONSE && next_record(packet, &offset, &record);)
		printf("#   kind %u proof %#llx slot %u fill %u generation %u count %u\n",
		       record.head.kind, record.head.proof, record.head.slot, record.head.fill,
		       record.head.generation, record.head.count);
}

bool same_bytes(const struct packet *expected, const struct packet *seen)
{
	uint32_t at = 0;

	while (at < expected->bytes && at < seen->bytes && expected->data[at] == seen->data[at])
		at++;
	if (at == expected->bytes && at == seen->bytes)
		return true;
	printf("# the frames differ from byte %u\n", at);
	describe("expected", expected);
	describe("seen", seen);
	return false;
}

static bool unexpected(int verdict)
{
	printf("# verdict %d, with %d frames out\n", verdict, out.count);
	for (int i = 0; i < out.count; i++) {
		printf("# on port %u\n", out.packets[i].port);
		describe("seen", &out.packets[i]);
	}
	return false;
}

bool yields(struct packet in, int port, struct packet expected)
{
	int verdict = rig_run(sw, &in, &out);

	if (out.count != 1 || out.packets[0].port != port)
		return unexpected(verdict);
	return same_bytes(&expected, &out.packets[0]);
}

bool forwarded(struct packet in, int port)
{
	return yields(in, port, in);
}

bool absorbed(struct packet in)
{
	uint64_t drops = total_drops();
	int verdict = rig_run(sw, &in, &out);

	return (verdict == XDP_DROP && total_drops() == drops) || unexpected(verdict);
}

static void run_response(void *context, const struct packet *response)
{
	rig_run(sw, response, &out);
}

int ask_owner(struct packet request)
{
	rig_run(sw, &request, &out);
	request = out.packets[0];
	if (!out.count || packet_header(&request)->bth.opcode != XG_OP_GET_REDUCE)
		return 0;
	answer_request(&run, &request, run_response, NULL);
	return read_items(&request, (struct plain_item[XG_MAX_ITEMS]){});
}

static uint64_t digest_map(uint64_t digest, const struct bpf_map *map)
{
	uint32_t count = bpf_map__max_entries(map), next;
	size_t words = (size_t)count * bpf_map__value_size(map) / sizeof(uint32_t);
	uint32_t *keys = calloc(count, sizeof(*keys)), *values = calloc(words, sizeof(*values));

	if (!keys || !values ||
	    bpf_map_lookup_batch(bpf_map__fd(map), NULL, &next, keys, values, &count, NULL))
		err(EXIT_FAILURE, "reading map %s", bpf_map__name(map));
	for (size_t i = 0; i < words; i++)
		if (values[i])
			digest = xg_mix(digest + (i << 32 | values[i]));
	free(keys);
	free(values);
	return digest;
}

uint64_t state_digest(void)
{
	const struct bpf_map *maps[] = {
		sw->bpf->maps.members,	  sw->bpf->maps.sets,
		sw->bpf->maps.sketches,	  sw->bpf->maps.lines,
		sw->bpf->maps.entries,	  sw->bpf->maps.pages,
		sw->bpf->maps.requesters, NULL,
	};
	uint64_t digest = 0;

	for (const struct bpf_map **map = maps; *map; map++)
		digest = digest_map(digest, *map);
	return digest;
}

uint64_t total_drops(void)
{
	uint64_t drops = 0;

	for (int i = XG_COUNT_DROP_MALFORMED; i < XG_COUNTER_COUNT; i++) {
		drops += rig_count(sw, XG_MAX_JOBS, i);
		for (int job = 0; job < rig->fabric->job_count; job++)
			drops += rig_count(sw, job, i);
	}
	return drops;
}

struct xg_requester *requester_state(int rank)
{
	static struct xg_requester requester;

	rig_read_requester(sw, run.job, rank, run.channel, &requester);
	return &requester;
}
