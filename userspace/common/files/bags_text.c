// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Bags as text: one a line, its decimal row ids separated by blanks or commas. */
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bags.h"

#define WINDOW_SIZE (256 << 10)
#define MAX_ID_LENGTH 64 /* with leading zeros */
#define MAX_QUOTED 40
#define DIGITS "0123456789"

struct text_reader {
	struct bag_reader reader;
	const char *path;
	int fd;
	uint64_t size;
	uint64_t offset; /* in the file, of end */
	char *at;
	char *end; /* holds a NUL, which stops every scan */
	char window[WINDOW_SIZE + 1];
};

/* Makes sure that an id starting at the cursor lies whole in the window. */
static int look_ahead(struct text_reader *text)
{
	size_t kept = text->end - text->at, more;
	int err;

	if (kept > MAX_ID_LENGTH || text->offset == text->size)
		return 0;
	more = MIN(WINDOW_SIZE - kept, text->size - text->offset);
	memmove(text->window, text->at, kept);
	err = read_at(text->fd, text->path, text->window + kept, more, text->offset);
	if (err)
		return err;
	text->offset += more;
	text->at = text->window;
	text->end = text->window + kept + more;
	*text->end = '\0';
	return 0;
}

static bool is_separator(char c)
{
	return c == ' ' || c == ',' || c == '\t';
}

static bool ends_id(const struct text_reader *text, const char *at)
{
	return is_separator(*at) || *at == '\n' || *at == '\r' || at == text->end;
}

/* Explains what is wrong with the word at the cursor. */
static int refuse_word(const struct text_reader *text)
{
	uint64_t bag = text->reader.bags;
	const char *word = text->at;
	size_t sign = *word == '-', length = 0;
	char quoted[MAX_QUOTED + 1] = "";

	if (*word == '\r')
		return error_set(-EINVAL,
				 "%s: line %" PRIu64
				 ": a carriage return alone; end lines with LF or CRLF",
				 text->path, bag + 1);
	for (; !ends_id(text, word + length); length++)
		if (length < MAX_QUOTED)
			quoted[length] =
				word[length] > 0 && word[length] < 127 ? word[length] : '?';
	if (length > sign && length <= MAX_QUOTED && strspn(word + sign, DIGITS) == length - sign)
		return error_set(-EINVAL,
				 "%s: line %" PRIu64 " (bag %" PRIu64
				 "): row id %s is out of range: the table has %" PRIu64 " rows",
				 text->path, bag + 1, bag, quoted, text->reader.rows);
	return error_set(
		-EINVAL,
		"%s: line %" PRIu64
		": '%s%s' is not a row id; expected whole numbers separated by blanks or commas",
		text->path, bag + 1, quoted, length > MAX_QUOTED ? "..." : "");
}

static int read_id(struct text_reader *text, struct words *ids)
{
	uint64_t id = 0, rows = text->reader.rows;
	char *at = text->at;

	/* Stopping at the first value out of range also rules out overflow. */
	for (; (unsigned char)(*at - '0') < 10 && id < rows; at++)
		id = id * 10 + (*at - '0');
	if (id >= rows || at == text->at || at - text->at > MAX_ID_LENGTH || !ends_id(text, at))
		return refuse_word(text);
	text->at = at + (*at == ' ');
	return words_push(ids, id);
}

static int read_line(struct text_reader *text, struct bag_list *list)
{
	int err;

	for (;;) {
		err = look_ahead(text);
		if (err)
			return err;
		if (text->at == text->end || *text->at == '\n')
			break;
		if (is_separator(*text->at) ||
		    (*text->at == '\r' && (text->at[1] == '\n' || text->at + 1 == text->end)))
			text->at++;
		else
			err = read_id(text, &list->ids);
		if (err)
			return err;
	}
	text->at += text->at < text->end;
	return words_push(&list->offsets, list->ids.count);
}

static int skip_line(struct text_reader *text)
{
	int err;

	while (text->at < text->end) {
		char *newline = memchr(text->at, '\n', text->end - text->at);

		text->at = newline ? newline + 1 : text->end;
		if (newline)
			break;
		err = look_ahead(text);
		if (err)
			return err;
	}
	return 0;
}

static ssize_t read_text(struct bag_reader *reader, size_t count, struct bag_list *list)
{
	struct text_reader *text = (struct text_reader *)reader;
	size_t done;
	int err;

	for (done = 0; done < count; done++, reader->bags++) {
		err = look_ahead(text);
		if (err)
			return err;
		if (text->at == text->end)
			break;
		err = list ? read_line(text, list) : skip_line(text);
		if (err)
			return err;
	}
	return done;
}

static void close_text(struct bag_reader *reader)
{
	struct text_reader *text = (struct text_reader *)reader;

	if (text->fd >= 0)
		close(text->fd);
	free(text);
}

static int start_text(struct text_reader *text)
{
	const char *format;
	int err;

	text->fd = open_regular(text->path, &text->size);
	err = text->fd < 0 ? text->fd : look_ahead(text);
	if (err)
		return err;
	format = known_format(text->at, text->end - text->at);
	if (format)
		return error_set(-EINVAL, "%s: is %s; bags are ASCII or UTF-8 text, one a line",
				 text->path, format);
	if (!strncmp(text->at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text->at += strlen(BYTE_ORDER_MARK);
	return 0;
}

struct bag_reader *bags_open_text(const char *path, uint64_t rows)
{
	struct text_reader *text = calloc(1, sizeof(*text));
	int err;

	assert(rows <= UINT64_MAX / 10); /* or read_id() could overflow */
	if (!text)
		return error_null(error_set(-ENOMEM, "%s: out of memory", path));
	text->reader = (struct bag_reader){ .read = read_text, .close = close_text, .rows = rows };
	text->path = path;
	text->at = text->end = text->window;
	err = start_text(text);
	if (!err)
		return &text->reader;
	close_text(&text->reader);
	return error_null(err);
}
