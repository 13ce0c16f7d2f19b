-- SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
-- A Wireshark dissector for the protocol in docs/protocol.md.

local VERSION, HEADER, CHECKSUM, RECORD, WORD = 3, 24, 8, 16, 2 ^ 32
local FIRST_PORT, PORTS = 4792, 32
local xgather = Proto("xgather", "xgather")

local opcodes = {
	[0xc0] = "GET_REDUCE", [0xc1] = "RESPONSE", [0xd0] = "JOIN", [0xd1] = "WAIT",
	[0xd2] = "WELCOME", [0xd3] = "ABORT", [0xd4] = "GAUGE", [0xd6] = "BYE", [0xd8] = "ARRIVE",
	[0xe0] = "FETCH", [0xe1] = "CHUNK", [0xe2] = "TRACE", [0xe3] = "TRACED", [0xe4] = "PING",
	[0xe5] = "PONG", [0xe8] = "ASK", [0xe9] = "ANSWER",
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
	{ "urgent", 13, 1, mask = 0x10 },
	{ "uncached", 13, 1, mask = 0x40 }, { "stream", 13, 1, mask = 0x80 },
	{ "source", 14, 2 }, { "nonce", 16, 8, base = base.HEX },
})
local get = layout("get.", 4, { { "generation", 0, 2 } })
local section = layout("section.", 24, {
	{ "key", 0, 8, base = base.HEX }, { "base", 8, 4 }, { "stride", 12, 4 }, { "table", 16, 2 },
	{ "segment", 18, 2 }, { "item_count", 20, 2 }, { "item_bytes", 22, 1 }, { "words", 23, 1 },
})
local item = layout("item.", 4, {
	{ "slot", 0, 4, mask = 0x003ff }, { "total", 0, 4, mask = 0x1fc00 },
	{ "fill", 0, 4, mask = 0xe0000 },
})
local record = layout("record.", RECORD, {
	{ "kind", 15, 1, mask = 0x0f, names = kinds }, { "fill", 15, 1, mask = 0xf0 },
	{ "flags", 14, 1, base = base.HEX }, { "nonfinite", 14, 1, mask = 0x01 },
	{ "urgent", 14, 1, mask = 0x02 }, { "floats", 14, 1, mask = 0x04 },
	{ "half", 14, 1, mask = 0x08 }, { "busy", 14, 1, mask = 0x10 },
	{ "slot", 8, 2 }, { "generation", 10, 2 }, { "count", 12, 1 }, { "words", 13, 1 },
})
local proof = layout("record.", 8, { { "proof", 0, 8, base = base.HEX } })
local sequence = layout("record.", 4, { { "sequence", 0, 4 } })
local row = layout("record.", 4, { { "address", 0, 4 } })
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
local ask = layout("ask.", 24, {
	{ "wanted", 0, 8, base = base.HEX }, { "serial", 8, 4 }, { "keys", 12, 4, base = base.HEX },
	{ "publication", 16, 4 }, { "piece_count", 20, 2 }, { "lead", 22, 2, mask = 0x7fff },
	{ "followed", 22, 2, mask = 0x8000 },
})
local answer = layout("answer.", 8, {
	{ "serial", 0, 4 }, { "part", 4, 1 }, { "stale", 5, 1, mask = 0x01 },
	{ "nonfinite", 5, 1, mask = 0x02 }, { "later", 5, 1, mask = 0x04 }, { "bytes", 6, 2 },
})
local nothing = layout("", 0, {})
local trace = layout("trace.", 12, {
	{ "serial", 0, 4 }, { "switches", 4, 2 }, { "caching", 6, 2 }, { "merging", 8, 2 },
})
local heads = {
	[0xc0] = get, [0xd8] = arrival, [0xe0] = fetch, [0xe1] = chunk, [0xe2] = trace, [0xe3] = trace,
	[0xe4] = ping, [0xe5] = ping, [0xe8] = ask, [0xe9] = answer, [0xd4] = nothing, [0xd6] = nothing,
}

local lanes = ProtoField.bytes("xgather.record.lanes", "lanes")
local data = ProtoField.bytes("xgather.data", "data")
local checksum = ProtoField.bytes("xgather.seal", "checksum")
local index = ProtoField.uint32("xgather.item.index", "index")
local address = ProtoField.uint32("xgather.item.address", "address")
for _, field in ipairs({ index, address, lanes, data, checksum }) do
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

-- In two halves, since a double can't hold the whole product.
local function address_of(base, stride, number)
	return (base + number % 2 ^ 16 * stride + math.floor(number / 2 ^ 16) * stride % 2 ^ 16 * 2 ^ 16) % WORD
end

local function add_item(tree, frame, at, bytes, head)
	local branch = tree:add(frame(at, bytes), "Item")
	local number = frame(at, bytes):le_uint64():rshift(20):lower()

	add_fields(branch, item, frame, at)
	branch:add(index, frame(at, bytes), number)
	branch:add(address, frame(at, bytes),
		address_of(frame(head + 8, 4):le_uint(), frame(head + 12, 4):le_uint(), number)):set_generated()
end

-- These three return a summary, or nil if the body doesn't fit.

local function add_sections(tree, frame, at, stop)
	local items = 0

	while at + section.bytes <= stop do
		local count, size = frame(at + 20, 2):le_uint(), frame(at + 22, 1):uint()
		local bytes = section.bytes + 4 * math.ceil(count * size / 4)

		if at + bytes > stop or count == 0 or size < 4 or size > 7 then
			return nil
		end
		local branch = tree:add(frame(at, bytes), "Section")
		add_fields(branch, section, frame, at)
		for i = 0, count - 1 do
			add_item(branch, frame, at + section.bytes + i * size, size, at)
		end
		at, items = at + bytes, items + count
	end
	return at == stop and string.format(", %d items", items) or nil
end

local function add_records(tree, frame, at, stop)
	local count = 0

	while at + RECORD <= stop do
		local lane_bytes, kind_and_fill = 8 * frame(at + 13, 1):uint(), frame(at + 15, 1):uint()
		local kind = kinds[kind_and_fill % 16]
		local has_address = kind == "NACK" or kind_and_fill >= 16
		local bytes = RECORD + lane_bytes + (has_address and row.bytes or 0)

		if at + bytes > stop or not kind then
			return nil
		end
		local branch = tree:add(frame(at, bytes), kind)
		add_fields(branch, kind == "Ack" and sequence or proof, frame, at)
		add_fields(branch, record, frame, at)
		if lane_bytes > 0 then
			branch:add(lanes, frame(at + RECORD, lane_bytes))
		end
		if has_address then
			add_fields(branch, row, frame, at + RECORD + lane_bytes)
		end
		at, count = at + bytes, count + 1
	end
	return at == stop and string.format(", %d records", count) or nil
end

local function add_parts(tree, frame, at, stop)
	while at + answer.bytes <= stop do
		local lane_bytes = frame(at + 6, 2):le_uint()
		local bytes = answer.bytes + 8 * math.ceil(lane_bytes / 8)

		if at + bytes > stop then
			return nil
		end
		local branch = tree:add(frame(at, bytes), "Part")
		add_fields(branch, answer, frame, at)
		if lane_bytes > 0 then
			branch:add(data, frame(at + answer.bytes, lane_bytes))
		end
		at = at + bytes
	end
	return at == stop and "" or nil
end

local function add_body(tree, frame, opcode, stop)
	local head = heads[opcode] or control
	local at = HEADER + head.bytes

	if opcodes[opcode] == "RESPONSE" then
		return add_records(tree, frame, HEADER, stop)
	elseif not opcodes[opcode] or at > stop then
		return nil
	elseif head == answer then
		return add_parts(tree, frame, HEADER, stop)
	end
	add_fields(tree, head, frame, HEADER)
	if head == get then
		return add_sections(tree, frame, at, stop)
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

-- Folding at each step gives the same result, and keeps the sums exact in Lua's doubles.
local function checksum_intact(frame, stop)
	local plain, weighted = 0, 0

	for at = 0, stop - 1, 4 do
		plain = plain + frame(at, 4):le_uint()
		weighted = fold(weighted + plain)
	end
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

DissectorTable.get("udp.port"):add(string.format("%d-%d", FIRST_PORT, FIRST_PORT + PORTS - 1), xgather)
