// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * An input is a script of frames for an empty switch. Frames are built and checksummed from it, so
 * most get past the checks; a step may then damage its frame, before or after its checksum is set.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "common/switch/switch.h"
#include "native_switch.h"
#include "xdp/traffic.h"

#define JOBS 2
#define RANKS 3
#define CHANNELS 2
#define MAX_VALUES 4096 /* in a map */
#define MAX_RECORDS 11	/* that fit in a frame */
#define PORTS 4
#define BULK 16 /* frames that the kernel queues for a port */

/* Each job has two ranks on the switch under test, and one beyond it. */
static const char fabric_text[] =
	"[fabric]\nmtu = 3400\n"
	"[switch tested]\ncache_lines = 12\nslots = 4\ntransit_slots = 2\n"
	"port = p0 a\nport = p1 b\nport = p2 c\nport = p3 other\n"
	"[switch other]\nport = p0 d\nport = p1 tested\n"
	"[host a]\naddress = 10.0.0.1\n[host b]\naddress = 10.0.0.2\n"
	"[host c]\naddress = 10.0.0.3\n[host d]\naddress = 10.0.0.4\n"
	"[job one]\nkey = 1\nshare = 2\nchannels = 2\nhosts = a b d\n"
	"[job two]\nkey = 2\nudp_port = 4800\nchannels = 2\nhosts = c b d\n";

static struct xdp_switch sw;
static void *values[MAP_COUNT][MAX_VALUES];
static void **made[MAP_COUNT * MAX_VALUES];
static size_t made_count;

static struct {
	const uint8_t *next;
	size_t left;
	int job;	       /* that the frame in hand named; -1 before it has */
	bool forged;	       /* some vector may not be a sum of real rows */
	struct run asked_in;   /* of the request below */
	struct packet request; /* the latest to leave for an owner */
	bool integers;	       /* owners answer as at fixed precision */
} script;

/* A frame that waits for the egress program. */
struct queued {
	struct packet packet;
	struct run run;
	int job;
	bool written; /* by the switch */
};

/* The kernel's queue for a port, in one poll. */
static struct port_queue {
	struct queued frames[BULK];
	int count;
	bool unsent; /* the driver has frames, and hasn't been told to send them */
	bool lossy;
} queues[PORTS];

static uint8_t take(void)
{
	if (!script.left)
		return 0;
	script.left--;
	return *script.next++;
}

static bool within(uint32_t key, uint32_t first, uint32_t count)
{
	return key >= first && key - first < count;
}

static bool job_owns(const struct xg_job_config *job, enum native_map map, uint32_t key)
{
	const struct xg_member *member = &sw.members[job->first_member];

	if (map == MAP_members)
		return within(key, job->first_member, job->rank_count);
	if (map == MAP_sets || map == MAP_sketches || map == MAP_lines)
		return within(map == MAP_lines ? key / XG_CACHE_WAYS : key, job->first_set,
			      job->set_count);
	for (uint32_t rank = 0; rank < job->rank_count; rank++, member++)
		if ((map == MAP_requesters && within(key, member->requester, CHANNELS)) ||
		    (map == MAP_entries &&
		     within(key, member->first_entry, CHANNELS * member->slot_count)) ||
		    (map == MAP_pages &&
		     within(key, member->first_page, CHANNELS * member->page_count)))
			return true;
	return false;
}

static struct xg_job_config *find_job(uint32_t id)
{
	for (int i = 0; i < JOBS; i++) {
		const struct fabric_job *job = &sw.fabric->jobs[i];

		if (id == htons(job->key)) {
			script.job = i;
			return &sw.jobs[i];
		}
	}
	return NULL;
}

/* Values are made as they are first used. A frame may not even look at another job's. */
void *native_lookup(enum native_map map, uint32_t key)
{
	void **value;

	if (map == MAP_jobs)
		return find_job(key);
	if (map >= MAP_members && map <= MAP_pages)
		assert(script.job >= 0 && job_owns(&sw.jobs[script.job], map, key));
	assert(key < MAX_VALUES);
	value = &values[map][key];
	if (*value)
		return *value;
	assert(!posix_memalign(value, _Alignof(struct xg_entry), native_value_bytes(map)));
	memset(*value, 0, native_value_bytes(map));
	made[made_count++] = value;
	if (map == MAP_members)
		memcpy(*value, &sw.members[key], sizeof(*sw.members));
	else if (map == MAP_fanouts)
		memcpy(*value, &key, sizeof(key));
	else if (map == MAP_ports)
		*(struct xg_port_config *)*value =
			(struct xg_port_config){ key, { 2, 0, 0, 0, 0, 9 } };
	return *value;
}

static void check_records(const struct packet *response)
{
	struct xg_vector record;
	size_t offset = 0;

	while (next_record(response, &offset, &record))
		assert(script.forged || lanes_match_proof(&record));
	assert(offset == packet_body_bytes(response));
}

/* Only what the switch wrote is its responsibility; a host checks the rest. */
static void check_output(const struct queued *frame, const struct packet *out)
{
	bool carried = packet_header(&frame->packet)->bth.opcode == XG_OP_CARRIER;
	const struct xg_header *header = packet_header(out);
	const struct xg_job_config *job = &sw.jobs[script.job];
	uint32_t rank = ntohl(header->bth.dest_qp);

	assert(rank < job->rank_count && header->bth.opcode != XG_OP_CARRIER);
	assert(ntohs(header->bth.pkey) == sw.fabric->jobs[script.job].key);
	assert(packet_ip(out)->daddr == sw.members[job->first_member + rank].address);
	assert(out->port == sw.members[job->first_member + rank].out_port);
	assert(out->bytes <= ETH_HLEN + sw.fabric->mtu);
	if (frame->written)
		assert(packet_intact(out));
	if (carried)
		check_records(out);
}

static struct native_run run_of(struct packet *packet)
{
	return (struct native_run){ packet->data, packet->bytes, PACKET_CAPACITY, packet->port };
}

static bool run_egress(const struct queued *frame)
{
	struct packet out = frame->packet;
	struct native_run egress = run_of(&out);

	script.job = frame->job;
	if (native_egress(&egress) != XDP_PASS)
		return false;
	out.bytes = egress.bytes;
	check_output(frame, &out);
	if (packet_is_request(&out) && !script.forged) {
		script.request = out;
		script.asked_in = frame->run;
	}
	return true;
}

/* A driver sends only when it gets some of a poll's last bulk. */
static void send_bulk(struct port_queue *queue, bool last)
{
	for (int i = 0; i < queue->count; i++)
		if (run_egress(&queue->frames[i]))
			queue->unsent = !last;
	queue->count = 0;
}

static void end_poll(void)
{
	for (struct port_queue *queue = queues; queue < queues + PORTS; queue++) {
		send_bulk(queue, true);
		assert(!queue->unsent || queue->lossy || script.forged);
		queue->unsent = queue->lossy = false;
	}
}

static void enqueue(const struct queued *frame)
{
	struct port_queue *queue = &queues[frame->packet.port];

	if (queue->count == BULK)
		send_bulk(queue, false);
	queue->frames[queue->count++] = *frame;
}

static uint64_t frames_accounted_for(void)
{
	uint64_t frames = 0;

	for (size_t i = 0; i <= JOBS; i++) {
		const struct xg_counters *row =
			native_lookup(MAP_counters, i < JOBS ? i : XG_MAX_JOBS);

		frames += row->value[XG_COUNT_PASSED] + row->value[XG_COUNT_FORWARDED] +
			  row->value[XG_COUNT_REQUESTS] + row->value[XG_COUNT_RESPONSES];
		for (int reason = XG_COUNT_DROP_MALFORMED; reason < XG_COUNTER_COUNT; reason++)
			frames += reason == XG_COUNT_DROP_OUTBOX ? 0 : row->value[reason];
	}
	return frames;
}

static void run_frame(const struct run *run, const struct packet *in, bool lose_output)
{
	uint64_t accounted = frames_accounted_for();
	struct queued frame = { *in, *run };
	struct native_run ingress = run_of(&frame.packet);
	int verdict;

	script.job = -1;
	verdict = native_ingress(&ingress);
	accounted = frames_accounted_for() - accounted;
	/* An arrival that joins a sum is neither sent on nor lost. */
	assert(verdict != XDP_ABORTED &&
	       (accounted == 1 || (!accounted && packet_header(in)->bth.opcode == XG_OP_ARRIVE)));
	if (verdict == XDP_PASS)
		assert(ingress.bytes == in->bytes &&
		       !memcmp(frame.packet.data, in->data, in->bytes));
	if (verdict != XDP_REDIRECT)
		return;
	frame.packet.bytes = ingress.bytes;
	frame.packet.port = ingress.port;
	frame.job = script.job;
	frame.written =
		ingress.bytes != in->bytes ||
		memcmp(packet_header(&frame.packet), packet_header(in), packet_payload_bytes(in));
	queues[ingress.port].lossy |= lose_output;
	for (uint32_t i = 0; !lose_output && i < ingress.copies; i++)
		enqueue(&frame);
}

static uint16_t arrival_port(int job, const struct packet *packet)
{
	return sw.members[sw.jobs[job].first_member + packet_header(packet)->source].out_port;
}

static void send_answer(void *context, const struct packet *response)
{
	const struct run *run = context;
	const struct xg_header *header = packet_header(response);
	struct xg_vector records[XG_MAX_BODY / sizeof(struct xg_record) + 1];
	size_t count = 0, offset = 0;
	struct packet packet;

	for (; next_record(response, &offset, &records[count]); count++)
		if (script.integers)
			records[count] = integer_record(records[count]);
	packet = make_response(run, (struct route){ header->source, ntohl(header->bth.dest_qp) },
			       records, count);
	packet.port = arrival_port(run->job, &packet);
	run_frame(run, &packet, false);
}

static struct plain_item take_item(void)
{
	uint8_t row = take(), bits = take(), more = take();

	return (struct plain_item){ .row = row,
				    .slot = bits % 8,
				    .fill = bits / 8 % 4 * XG_MAX_FILL / 3,
				    .generation = bits / 32 * 100,
				    .total = more % 4 ?: more / 2 };
}

/* Repeats of the last item make large frames from small inputs. Each other may start a section. */
static struct packet take_request(const struct run *run, struct route route)
{
	uint8_t shape = take(), body[XG_MAX_BODY] = {};
	size_t distinct = shape % 8, count = distinct ? distinct + take() : 0;
	size_t end = sizeof(struct xg_get);
	struct xg_section *section = NULL;
	struct plain_item item = {};

	for (size_t i = 0; i < count; i++) {
		item = i < distinct ? take_item() : item;
		if (!section || (i < distinct && shape >> 3 >> i % 5 & 1)) {
			section = (struct xg_section *)(body + xg_padded(end));
			*section = (struct xg_section){ run->key, .stride = 1,
							.item_bytes =
								XG_MIN_ITEM_BYTES + item.row % 4 };
			end = xg_padded(end) + sizeof(*section);
		}
		((struct xg_get *)body)->generation = item.generation;
		memcpy(body + end,
		       &(uint64_t){ xg_item_pack(item.slot, item.total, item.fill, item.row) },
		       section->item_bytes);
		end += section->item_bytes;
		section->item_count++;
	}
	return make_message(run, XG_OP_GET_REDUCE, route, body, xg_padded(end));
}

static struct packet take_response(const struct run *run, struct route route)
{
	struct xg_vector records[MAX_RECORDS];
	size_t count = take() % MAX_RECORDS;

	for (size_t i = 0; i < count; i++) {
		struct plain_item item = take_item();

		if (item.total == 1)
			records[i] = ack_record(route.from, item.row);
		else if (item.total == 2)
			records[i] = nack_record(run, item.slot, item.row, item.fill);
		else
			records[i] = lone_record(run, item.slot, item.row, item.fill);
		records[i].head.generation = item.generation;
		if (script.integers)
			records[i] = integer_record(records[i]);
	}
	return make_response(run, route, records, count);
}

static struct packet take_arrival(const struct run *run, struct route route)
{
	struct xg_arrival arrival = { xg_arrival_proof(run->nonce, route.sequence, route.from),
				      route.sequence, take() % RANKS, RANKS - 1 };

	return make_message(run, XG_OP_ARRIVE, route, &arrival, sizeof(arrival));
}

static void damage(struct packet *packet)
{
	uint8_t how = take();

	script.forged = true;
	for (int pokes = how % 4; pokes; pokes--) {
		size_t offset = take() % packet->bytes;

		packet->data[offset] = take();
	}
	if (how & 4)
		packet->port = take() % sw.config->port_count;
	if (how & 8)
		packet->bytes = ETH_HLEN + take() % (packet->bytes - ETH_HLEN);
	if (how & 16 && packet->bytes >= PACKET_HEADERS + XG_FRAME_OVERHEAD)
		packet_fix_checksum(packet);
}

enum step_bits {
	STEP_RESPONSE = 1 << 0,
	STEP_ANSWER = 1 << 1, /* the owner answers the latest request; the rest is ignored */
	STEP_DAMAGE = 1 << 2,
	STEP_LOSE = 1 << 3,
	STEP_JOB = 1 << 4,
	STEP_NONCE = 1 << 5,
	STEP_KEY = 1 << 6,
	STEP_NARROW = 1 << 7,
};

enum more_bits {
	MORE_INTEGERS = 1 << 0,
	MORE_ARRIVAL = 1 << 1,
	MORE_SAME_POLL = 1 << 2, /* as the step before */
	MORE_CHANNEL = 1 << 4,
	MORE_REPEAT = 1 << 3, /* the frame comes up to 32 times */
};

static void take_step(void)
{
	uint8_t step = take(), more = take(), ranks = take(), sequence = take(), flags = take();
	struct route route = { ranks % RANKS, ranks / RANKS % RANKS, sequence, flags };
	struct run run = { sw.fabric,
			   !!(step & STEP_JOB),
			   1 + !!(step & STEP_NONCE),
			   xg_mix(step & STEP_KEY),
			   .words = step & STEP_NARROW ? 1 : XG_VECTOR_WORDS,
			   .channel = !!(more & MORE_CHANNEL) };
	struct packet packet;

	if (!(more & MORE_SAME_POLL))
		end_poll();
	script.integers = more & MORE_INTEGERS;
	if (step & STEP_ANSWER) {
		run = script.asked_in;
		packet = script.request;
		if (packet.bytes)
			answer_request(&run, &packet, send_answer, &run);
		return;
	}
	if (more & MORE_ARRIVAL)
		packet = take_arrival(&run, route);
	else if (step & STEP_RESPONSE)
		packet = take_response(&run, route);
	else
		packet = take_request(&run, route);
	packet.port = arrival_port(run.job, &packet);
	if (step & STEP_DAMAGE)
		damage(&packet);
	for (int left = more & MORE_REPEAT ? take() % 32 : 0; left >= 0; left--)
		run_frame(&run, &packet, step & STEP_LOSE);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	sw.fabric = fabric_or_exit(fabric_text);
	sw.config = &sw.fabric->switches[0];
	sw.routes = routes_compute(sw.fabric);
	if (!sw.routes || switch_plan(&sw))
		abort();
	/* Small outboxes, so that short inputs can fill them. */
	for (uint32_t i = 0; i < sw.member_count; i++)
		sw.members[i].page_count = 4;
	for (int i = 0; i < JOBS * CHANNELS; i++)
		native_use_udp_port(sw.fabric->jobs[i / CHANNELS].udp_port + i % CHANNELS);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	memset(&script, 0, sizeof(script));
	script.next = data;
	script.left = size;
	native_reset();
	while (script.left)
		take_step();
	end_poll();
	while (made_count) {
		void **value = made[--made_count];

		free(*value);
		*value = NULL;
	}
	return 0;
}
