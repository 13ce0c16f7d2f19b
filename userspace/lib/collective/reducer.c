// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "reducer.h"

#include <errno.h>

#include "common/vectorised.h"
#include "lib/table/cells.h"

#define TILE 1024 /* elements, whose accumulators stay in the first-level cache */

/* Combines `bytes` of accumulators with as many terms, each of which `widen` converts. */
#define DEFINE_LOOP(name, type, term_type, widen, result)                                     \
	VECTORISED static void name(void *restrict into, const void *other, size_t bytes)     \
	{                                                                                     \
		for (size_t i = 0; i < bytes / sizeof(type); i++) {                           \
			type a = ((type *)into)[i], b = widen(((const term_type *)other)[i]); \
                                                                                              \
			((type *)into)[i] = (result);                                         \
		}                                                                             \
	}

#define DEFINE_COMBINER(name, type, result) DEFINE_LOOP(name, type, type, , result)

/* A meeting calls the last from any thread, so it sets the mode itself. */
#define DEFINE_FLOAT_COMBINERS(name, result)                                    \
	DEFINE_LOOP(name##_float32, double, float, , result)                    \
	DEFINE_LOOP(name##_bfloat16, double, uint16_t, from_bfloat16, result)   \
	DEFINE_COMBINER(name##_lanes, double, result)                           \
	static void name##_float64(void *into, const void *other, size_t bytes) \
	{                                                                       \
		DEFAULT_FLOAT_MODE;                                             \
                                                                                \
		name##_lanes(into, other, bytes);                               \
	}

/* A NaN beats any number. */
DEFINE_FLOAT_COMBINERS(sum, a + b)
DEFINE_FLOAT_COMBINERS(max, b > a || b != b ? b : a)
DEFINE_FLOAT_COMBINERS(min, b < a || b != b ? b : a)
DEFINE_COMBINER(sum_int32, uint32_t, a + b)
DEFINE_COMBINER(max_int32, int32_t, b > a ? b : a)
DEFINE_COMBINER(min_int32, int32_t, b < a ? b : a)
DEFINE_COMBINER(sum_int64, uint64_t, a + b)
DEFINE_COMBINER(max_int64, int64_t, b > a ? b : a)
DEFINE_COMBINER(min_int64, int64_t, b < a ? b : a)

int reducer_init(struct reducer *reducer, enum xg_type type, enum xg_operator operation)
{
	static const char *const names[] = { [XG_SUM] = "sum", [XG_MAX] = "max", [XG_MIN] = "min" };
	static const struct {
		const char *name;
		size_t bytes;
		enum xg_type accumulator;
		combine_fn *combiners[XG_MIN + 1];
	} types[] = {
		[XG_FLOAT32] = { "float32",
				 4,
				 XG_FLOAT64,
				 { sum_float32, max_float32, min_float32 } },
		[XG_INT32] = { "int32", 4, XG_INT32, { sum_int32, max_int32, min_int32 } },
		[XG_INT64] = { "int64", 8, XG_INT64, { sum_int64, max_int64, min_int64 } },
		[XG_FLOAT64] = { "float64",
				 8,
				 XG_FLOAT64,
				 { sum_float64, max_float64, min_float64 } },
		[XG_BFLOAT16] = { "bfloat16",
				  2,
				  XG_FLOAT64,
				  { sum_bfloat16, max_bfloat16, min_bfloat16 } },
	};

	if ((unsigned int)type > XG_BFLOAT16)
		return error_set(-EINVAL, "there is no type %d", type);
	if ((unsigned int)operation > XG_MIN)
		return error_set(-EINVAL, "there is no operator %d", operation);
	*reducer = (struct reducer){ .type_name = types[type].name,
				     .operator_name = names[operation],
				     .type = type,
				     .bytes = types[type].bytes,
				     .accumulator_bytes = types[types[type].accumulator].bytes,
				     .combine = types[types[type].accumulator].combiners[operation],
				     .take_terms = types[type].combiners[operation] };
	return 0;
}

VECTORISED static void widen(enum xg_type type, double *to, const void *from, size_t count)
{
	if (type == XG_FLOAT32)
		for (size_t i = 0; i < count; i++)
			to[i] = ((const float *)from)[i];
	else
		for (size_t i = 0; i < count; i++)
			to[i] = from_bfloat16(((const uint16_t *)from)[i]);
}

VECTORISED static void narrow(enum xg_type type, void *to, const double *from, size_t count)
{
	if (type == XG_FLOAT32)
		for (size_t i = 0; i < count; i++)
			((float *)to)[i] = (float)from[i];
	else
		for (size_t i = 0; i < count; i++)
			((uint16_t *)to)[i] = to_bfloat16((float)from[i]);
}

void reducer_load(const struct reducer *reducer, void *accumulators, const void *elements,
		  size_t count)
{
	DEFAULT_FLOAT_MODE;

	if (reducer->bytes != reducer->accumulator_bytes)
		widen(reducer->type, accumulators, elements, count);
	else if (count)
		memcpy(accumulators, elements, count * reducer->bytes);
}

void reducer_store(const struct reducer *reducer, void *elements, const void *accumulators,
		   size_t count)
{
	DEFAULT_FLOAT_MODE;

	if (reducer->bytes != reducer->accumulator_bytes)
		narrow(reducer->type, elements, accumulators, count);
	else if (count)
		memcpy(elements, accumulators, count * reducer->bytes);
}

void reducer_run(const struct reducer *reducer, const struct iovec *terms, int count, char *out)
{
	DEFAULT_FLOAT_MODE;

	for (size_t at = 0; at < terms->iov_len; at += TILE * reducer->bytes) {
		size_t length = min((terms->iov_len - at) / reducer->bytes, TILE);
		_Alignas(64) uint64_t results[TILE];

		reducer_load(reducer, results, (char *)terms->iov_base + at, length);
		for (int i = 1; i < count; i++)
			reducer->take_terms(results, (char *)terms[i].iov_base + at,
					    length * reducer->accumulator_bytes);
		reducer_store(reducer, out + at, results, length);
	}
}
