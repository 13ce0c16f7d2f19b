// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Bags as text: one a line, its decimal row ids separated by blanks, commas or semicolons. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bags.h"
#include "common/character.h"
#include "formats.h"
#include "numeral.h"

#define WINDOW_SIZE (256 << 10)
#define MAX_ID_LENGTH 64 /* with leading zeros */
#define MAX_QUOTED 40

struct text_reader {
	struct bag_reader reader;
	const char *path;
	int fd;
	uint64_t size;
	uint64_t offset; /* in the file, of end */
	char *at;
	char *end; /* holds a NUL, which stops every scan */
	bool ends_lines_with_cr;
	char window[WINDOW_SIZE + 1];
};

static void translate_line_ends(struct text_reader *text)
{
	for (char *at = text->at; text->ends_lines_with_cr && at < text->end; at++)
		if (*at == '\r')
			*at = '\n';
}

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
	translate_line_ends(text);
	return 0;
}

/* The punctuation of the line so far. */
struct line {
	size_t words;
	bool in_quotes;
	bool in_apostrophes;
	bool has_comma;
	bool has_semicolon;
	bool has_list;
	char closer;	     /* of the list, while it is open */
	size_t listed_words; /* once it is closed */
};

#define refuse_line(text, format, ...)                                                             \
	error_set(-EINVAL, "%s: line %" PRIu64 ": " format, (text)->path, (text)->reader.bags + 1, \
		  ##__VA_ARGS__)

static bool ends_word(const struct text_reader *text, const struct line *line, const char *at)
{
	return *at == ' ' || *at == '\n' || *at == ',' || *at == '\t' || *at == '\r' ||
	       *at == ';' || at == text->end || (line->closer && *at == line->closer) ||
	       (*at == '"' && line->in_quotes) || (*at == '\'' && line->in_apostrophes);
}

/* Copies the word at the cursor, and moves past it. */
static int take_word(struct text_reader *text, const struct line *line,
		     char word[MAX_ID_LENGTH + 1])
{
	size_t length = 0;
	int err;

	for (; !ends_word(text, line, text->at); text->at++) {
		if (*text->at < ' ' || *text->at > '~') {
			err = look_ahead(text);
			return err
				       ?: refuse_line(text, "%s doesn't belong in a bags file",
						      character_at(text->at, text->end - text->at)
							      .text);
		}
		if (length == MAX_ID_LENGTH)
			return refuse_line(text, "'%.*s...' is not a row id", MAX_QUOTED, word);
		word[length++] = *text->at;
	}
	word[length] = '\0';
	return 0;
}

/* Any id but a plain one that is in range. */
static int read_unusual_id(struct text_reader *text, const struct line *line, struct words *ids)
{
	const struct id_rules *rules = &text->reader.rules;
	char word[MAX_ID_LENGTH + 1];
	int err = take_word(text, line, word);
	enum numeral numeral;
	int64_t id;

	if (err)
		return err;
	numeral = numeral_parse(word, &id);
	if (numeral == NUMERAL_INVALID)
		return refuse_line(
			text,
			"'%s' is not a row id; expected whole numbers separated by blanks or commas%s",
			word, text->reader.bags ? "" : ", with no header");
	if (numeral == NUMERAL_ROUNDED)
		return refuse_line(text, "'%s' may have been rounded; write all of an id's digits",
				   word);
	if (numeral == NUMERAL_WHOLE && is_padding(rules, id))
		return 0;
	if (numeral == NUMERAL_WHOLE && (uint64_t)id < rules->rows)
		return words_push(ids, id);
	if (numeral == NUMERAL_WHOLE)
		snprintf(word, sizeof(word), "%" PRId64, id);
	error_describe("%s: line %" PRIu64 " (bag %" PRIu64 ")", text->path, text->reader.bags + 1,
		       text->reader.bags);
	return refuse_id(rules, word);
}

static int read_id(struct text_reader *text, struct line *line, struct words *ids)
{
	const struct id_rules *rules = &text->reader.rules;
	uint64_t id = 0, rows = rules->rows;
	char *at = text->at;

	line->words++;
	/* Stopping at the first value out of range also rules out overflow. */
	for (; (unsigned char)(*at - '0') < 10 && id < rows; at++)
		id = id * 10 + (*at - '0');
	if (id >= rows || at == text->at || at - text->at > MAX_ID_LENGTH ||
	    !ends_word(text, line, at))
		return read_unusual_id(text, line, ids);
	text->at = at + (*at == ' ');
	return is_padding(rules, (int64_t)id) ? 0 : words_push(ids, (int64_t)id);
}

static int refuse_list(const struct text_reader *text)
{
	return refuse_line(text, "a list in brackets must be the whole of one line, as in [1, 2]");
}

/* In some countries a comma is a decimal point, and in others it groups thousands. */
static int check_separators(const struct text_reader *text, const struct line *line, char mark)
{
	if (line->has_comma && line->has_semicolon)
		return refuse_line(
			text,
			"has both commas and semicolons, so a comma may be part of a number; use only one of them");
	if (mark == ',' && !line->closer && (line->in_quotes || line->in_apostrophes))
		return refuse_line(
			text,
			"a comma in quotes may be part of a number, as in \"1,234\"; remove the comma or the quotes");
	return 0;
}

/* Returns 1 if the cursor was at punctuation, and moves past that. */
static int read_mark(struct text_reader *text, struct line *line)
{
	char mark = *text->at;
	int err = 0;

	if (mark == ',' || mark == ';') {
		line->has_comma |= mark == ',';
		line->has_semicolon |= mark == ';';
		err = check_separators(text, line, mark);
	} else if (mark == '"') {
		line->in_quotes = !line->in_quotes;
	} else if (mark == '\'') {
		line->in_apostrophes = !line->in_apostrophes;
	} else if (mark == '\r') {
		if (text->at[1] != '\n' && text->at + 1 != text->end)
			return refuse_line(text,
					   "a carriage return alone; end lines with LF or CRLF");
	} else if (mark && strchr("[({", mark)) {
		if (line->has_list || line->words)
			return refuse_list(text);
		line->has_list = true;
		line->closer = strchrnul("[](){}", mark)[1];
	} else if (mark && mark == line->closer) {
		line->closer = '\0';
		line->listed_words = line->words;
	} else if (mark != ' ' && mark != '\t') {
		return 0;
	}
	text->at++;
	return err ?: 1;
}

static int read_line(struct text_reader *text, struct bag_list *list)
{
	struct line line = {};
	int err;

	for (;;) {
		err = look_ahead(text);
		if (err)
			return err;
		if (text->at == text->end || *text->at == '\n')
			break;
		err = (unsigned char)(*text->at - '0') < 10 ? 0 : read_mark(text, &line);
		err = err ?: read_id(text, &line, &list->ids);
		if (err < 0)
			return err;
	}
	if (line.closer || (line.has_list && line.listed_words != line.words))
		return refuse_list(text);
	if (line.in_quotes || line.in_apostrophes)
		return refuse_line(text, "a quote is not closed");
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

static size_t count_in_line(const char *line, char mark)
{
	size_t count = 0;

	for (; *line && *line != '\n'; line++)
		count += *line == mark;
	return count;
}

static bool is_zero(const char *cell)
{
	return *cell == '0' && strchr("\",;\t\r\n", cell[1]);
}

/*
 * pandas writes an empty cell and the columns' names, which by default are 0, 1, 2 and so on. The
 * lines below it have the index in that first cell, which by default also starts at 0.
 */
static bool is_header_over_index(const char *first)
{
	const char *second = strchrnul(first, '\n'), *name;
	char mark;

	first += strncmp(first, "\"\"", 2) ? 0 : 2;
	second += !!*second;
	mark = *first;
	if (!mark || !strchr(",;\t", mark) || *second == mark)
		return false;
	name = first + 1 + (first[1] == '"');
	if (*name < '0' || *name > '9')
		return false;
	return is_zero(name) || (is_zero(second + (*second == '"')) &&
				 count_in_line(first, mark) == count_in_line(second, mark));
}

static int refuse_format(const char *path, enum format format)
{
	const char *advice = "bags are ASCII or UTF-8 text, one a line";

	if (format == FORMAT_PICKLE || format == FORMAT_TORCH)
		return refuse_pickle(path, format);
	if (format == FORMAT_COMPRESSED)
		advice = "unpack it into a pipe, as in zcat FILE | xgather ... --bags -";
	if (format == FORMAT_NPY || format == FORMAT_ZIP || format == FORMAT_SAFETENSORS)
		advice = "--bags takes text, and --indices takes an array of ids";
	return error_set(-EINVAL, "%s: is %s; %s", path, format_name(format), advice);
}

static int start_text(struct text_reader *text, const struct input *input)
{
	enum format format;
	int err;

	text->fd = input_open(input, &text->size);
	err = text->fd < 0 ? text->fd : look_ahead(text);
	if (err)
		return err;
	format = format_of(text->at, text->end - text->at);
	if (format != FORMAT_UNKNOWN)
		return refuse_format(text->path, format);
	if (!strncmp(text->at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text->at += strlen(BYTE_ORDER_MARK);
	/* Spreadsheets on a Mac may do so. A long first line may have a CRLF across the window's
	 * end. */
	text->ends_lines_with_cr =
		!strchr(text->at, '\n') && strcspn(text->at, "\r") + 1 < strlen(text->at);
	translate_line_ends(text);
	if (is_header_over_index(text->at))
		return refuse_line(
			text,
			"looks like a header over an index column, as pandas writes by default; use to_csv(path, header=False, index=False)");
	return 0;
}

struct bag_reader *bags_open_text(const struct input *input, struct id_rules rules)
{
	struct text_reader *text = calloc(1, sizeof(*text));
	int err;

	assert(rules.rows <= UINT64_MAX / 10); /* or read_id() could overflow */
	if (!text)
		return error_null(error_set(-ENOMEM, "%s: out of memory", input->path));
	text->reader =
		(struct bag_reader){ .read = read_text, .close = close_text, .rules = rules };
	text->path = input->path;
	text->at = text->end = text->window;
	err = start_text(text, input);
	if (!err)
		return &text->reader;
	close_text(&text->reader);
	return error_null(err);
}
