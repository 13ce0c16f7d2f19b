-- SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
-- A Wireshark dissector for the protocol in docs/protocol.md.

local VERSION, HEADER, CHECKSUM, RECORD, WORD = 3, 24, 8, 20, 2 ^ 32
local UNCACHED = 0x40
local xgather = Proto("xgather", "xgather")

local opcodes = {
	[0xc0] = "GET_REDUCE", [0xc1] = "RESPONSE", [0xd0] = "JOIN", [0xd1] = "WAIT",
	[0xd2] = "WELCOME", [0xd3] = "ABORT", [0xd4] = "GAUGE", [0xd6] = "BYE", [0xd8] = "ARRIVE",
	[0xe0] = "FETCH", [0xe1] = "CHUNK", [0xe2] = "TRACE", [0xe3] = "TRACED", [0xe4] = "PING",
	[0xe5] = "PONG",
}
local kinds = { [0] = "Vector", "NACK", "Ack" }
local fields = {}

-- A layout lists its fields as { name, offset, bytes }, with any of base, names, mask and big.
local function layout(prefix, bytes, members)
	for _, member in ipairs(members) do
		local name = "xgather." .. prefix .. member[1]

		member.field = ProtoField["uint" .. 8 * member[3]](name, member[1],
			member.base or base.DEC, member.names, member.mask)
		fields[#fields + 1] = member.field
	end
	members.bytes = bytes
	return members
end

local header = layout("", HEADER, {
	{ "opcode", 0, 1, base = base.HEX, names = opcodes }, { "gso_frames", 1, 1 },
	{ "job", 2, 2, big = true },
	{ "destination", 4, 4, big = true }, { "sequence", 8, 4, big = true }, { "version", 12, 1 },
	{ "bypass", 13, 1, mask = 0x01 }, { "cancel", 13, 1, mask = 0x02 },
	{ "evict", 13, 1, mask = 0x04 }, { "fence", 13, 1, mask = 0x08 },
	{ "urgent", 13, 1, mask = 0x10 }, { "per_row", 13, 1, mask = 0x20 },
	{ "uncached", 13, 1, mask = UNCACHED }, { "stream", 13, 1, mask = 0x80 },
	{ "source", 14, 2 }, { "nonce", 16, 8, base = base.HEX },
})
local get = layout("get.", 12, {
	{ "key", 0, 8, base = base.HEX }, { "table", 8, 2 },
	{ "pool", 10, 1, names = { [0] = "sum", "max", "scaled" } }, { "words", 11, 1 },
})
local item = layout("item.", 8, {
	{ "address", 0, 4 }, { "slot", 4, 2, mask = 0x0fff }, { "fill", 4, 2, mask = 0xf000 },
	{ "generation", 6, 1 }, { "total", 7, 1 },
})
local run = layout("run.", 4, {
	{ "slot", 0, 4, mask = 0x000003ff }, { "count", 0, 4, mask = 0x0001fc00 },
	{ "total", 0, 4, mask = 0x00fe0000 }, { "generation", 3, 1 },
})
local run_row = layout("run.", 4, { { "address", 0, 4 } })
local record = layout("record.", RECORD, {
	{ "kind", 19, 1, mask = 0x0f, names = kinds }, { "flags", 19, 1, mask = 0xf0 },
	{ "nonfinite", 19, 1, mask = 0x10 }, { "urgent", 19, 1, mask = 0x20 },
	{ "floats", 19, 1, mask = 0x40 },
	{ "proof", 0, 8, base = base.HEX }, { "row", 8, 4 }, { "slot", 12, 2, mask = 0x0fff },
	{ "fill", 12, 2, mask = 0xf000 }, { "generation", 14, 1 }, { "count", 15, 1 },
	{ "words", 18, 1 },
})
local control = layout("control.", 16, {
	{ "token", 0, 8, base = base.HEX }, { "rank", 8, 4 }, { "bytes", 14, 2 },
})
local arrival = layout("arrival.", 16, {
	{ "proof", 0, 8, base = base.HEX }, { "round", 8, 4 }, { "count", 12, 2 }, { "total", 14, 2 },
})
local fetch = layout("fetch.", 20, {
	{ "wanted", 0, 8, base = base.HEX }, { "first", 8, 4 }, { "round", 12, 4 }, { "step", 16, 1 },
	{ "gso_frames", 17, 1 },
})
local chunk = layout("chunk.", 16, {
	{ "total", 0, 4 }, { "total_high", 4, 2 }, { "step", 6, 1 }, { "opening", 7, 1 },
	{ "round", 8, 4 }, { "index", 12, 4 },
})
local ping = layout("ping.", 20, {
	{ "sent_at", 0, 8 }, { "round", 8, 4 }, { "entered", 12, 4 }, { "step", 16, 1 },
	{ "offered", 17, 1 },
})
local nothing = layout("", 0, {})
local trace = layout("trace.", 12, {
	{ "serial", 0, 4 }, { "switches", 4, 2 }, { "caching", 6, 2 }, { "merging", 8, 2 },
})
local heads = {
	[0xc0] = get, [0xd8] = arrival, [0xe0] = fetch, [0xe1] = chunk, [0xe2] = trace, [0xe3] = trace,
	[0xe4] = ping, [0xe5] = ping, [0xd4] = nothing, [0xd6] = nothing,
}

local lanes = ProtoField.bytes("xgather.record.lanes", "lanes")
local data = ProtoField.bytes("xgather.data", "data")
local checksum = ProtoField.bytes("xgather.seal", "checksum")
for _, field in ipairs({ lanes, data, checksum }) do
	fields[#fields + 1] = field
end
xgather.fields = fields

local malformed = ProtoExpert.new("xgather.malformed", "Bad length, version or opcode",
	expert.group.MALFORMED, expert.severity.ERROR)
local bad_checksum = ProtoExpert.new("xgather.bad_seal", "The checksum does not match",
	expert.group.CHECKSUM, expert.severity.ERROR)
xgather.experts = { malformed, bad_checksum }

local function add_fields(tree, members, frame, at)
	for _, member in ipairs(members) do
		(member.big and tree.add or tree.add_le)(tree, member.field, frame(at + member[2], member[3]))
	end
end

-- These four return a summary, or nil if the body doesn't fit.

local function add_items(tree, frame, at, stop)
	if (stop - at) % item.bytes ~= 0 then
		return nil
	end
	for offset = at, stop - 1, item.bytes do
		add_fields(tree:add(frame(offset, item.bytes), "Item"), item, frame, offset)
	end
	return string.format(", %d items", (stop - at) / item.bytes)
end

local function add_runs(tree, frame, at, stop)
	local count = 0

	while at < stop do
		local bytes = run.bytes + run_row.bytes * (math.floor(frame(at, 4):le_uint() / 2 ^ 10) % 2 ^ 7)

		if at + bytes > stop then
			return nil
		end
		local branch = tree:add(frame(at, bytes), "Run")
		add_fields(branch, run, frame, at)
		for offset = at + run.bytes, at + bytes - 1, run_row.bytes do
			add_fields(branch, run_row, frame, offset)
		end
		at, count = at + bytes, count + 1
	end
	return string.format(", %d runs", count)
end

local function add_records(tree, frame, at, stop)
	local count = 0

	while at + RECORD <= stop do
		local bytes = RECORD + 8 * frame(at + 18, 1):uint()
		local kind = kinds[frame(at + 19, 1):uint() % 16]

		if at + bytes > stop or not kind then
			return nil
		end
		local branch = tree:add(frame(at, bytes), kind)
		add_fields(branch, record, frame, at)
		if bytes > RECORD then
			branch:add(lanes, frame(at + RECORD, bytes - RECORD))
		end
		at, count = at + bytes, count + 1
	end
	return at == stop and string.format(", %d records", count) or nil
end

local function add_body(tree, frame, opcode, stop)
	local head = heads[opcode] or control
	local at = HEADER + head.bytes

	if opcodes[opcode] == "RESPONSE" then
		return add_records(tree, frame, HEADER, stop)
	elseif not opcodes[opcode] or at > stop then
		return nil
	end
	add_fields(tree, head, frame, HEADER)
	if head == get then
		local in_runs = math.floor(frame(13, 1):uint() / UNCACHED) % 2 == 1

		return (in_runs and add_runs or add_items)(tree, frame, at, stop)
	elseif at < stop then
		tree:add(data, frame(at, stop - at))
	end
	return ""
end

local function fold(sum)
	while sum >= WORD do
		sum = sum % WORD + math.floor(sum / WORD)
	end
	return sum
end

-- Lua's doubles are exact here: in the largest frame the sums stay below 2^51.
local function checksum_intact(frame, stop)
	local plain, weighted = 0, 0

	for at = 0, stop - 1, 4 do
		plain = plain + frame(at, 4):le_uint()
		weighted = weighted + plain
	end
	weighted = fold(weighted)
	return frame(stop, 4):le_uint() == weighted and
		frame(stop + 4, 4):le_uint() == WORD - 1 - fold(plain + weighted)
end

local function add_frame(root, frame)
	local tree, stop = root:add(xgather, frame()), frame:len() - CHECKSUM

	if stop < HEADER or stop % 4 ~= 0 or frame(12, 1):uint() ~= VERSION then
		tree:add_proto_expert_info(malformed)
		return "Malformed"
	end
	add_fields(tree, header, frame, 0)
	local opcode = frame(0, 1):uint()
	local summary = add_body(tree, frame, opcode, stop)
	if not summary then
		tree:add_proto_expert_info(malformed)
	end
	tree:add(checksum, frame(stop, CHECKSUM))
	if not checksum_intact(frame, stop) then
		tree:add_proto_expert_info(bad_checksum)
	end
	return string.format("%s rank %d to %d%s", opcodes[opcode] or "Unknown",
		frame(14, 2):le_uint(), frame(4, 4):uint(), summary or ", malformed")
end

-- With segmentation offloads a host captures several frames of one size as one datagram. The second
-- starts where the source rank and the nonce come again.
local function frame_size(datagram)
	local text = datagram:bytes():raw()
	local found = #text > HEADER and text:find(text:sub(15, HEADER), HEADER + CHECKSUM + 15, true)

	while found and ((found - 15) % 4 ~= 0 or not checksum_intact(datagram, found - 15 - CHECKSUM)) do
		found = text:find(text:sub(15, HEADER), found + 1, true)
	end
	return found and found - 15 or #text
end

function xgather.dissector(datagram, packet, tree)
	local summaries = {}
	local size = frame_size(datagram)

	for at = 0, datagram:len() - 1, size do
		summaries[#summaries + 1] = add_frame(tree, datagram(at, math.min(size, datagram:len() - at)):tvb())
	end
	packet.cols.protocol = "xgather"
	packet.cols.info = table.concat(summaries, "; ")
end

DissectorTable.get("udp.port"):add(4792, xgather)
