// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "vqsort.h"

#include <ctime>
#include <hwy/contrib/sort/vqsort.h>
#include <hwy/targets.h>
#include <random>
#include <vector>

static const hwy::Sorter &sorter()
{
	static const hwy::Sorter instance;

	return instance;
}

static std::clock_t time_a_sort()
{
	std::vector<uint32_t> keys(1 << 16);
	std::minstd_rand random;

	for (uint32_t &key : keys)
		key = random();
	std::clock_t start = std::clock();
	vqsort_32(keys.data(), keys.size());
	return std::clock() - start;
}

static std::clock_t time_without(int64_t targets)
{
	hwy::DisableTargets(targets);
	return std::min(time_a_sort(), time_a_sort());
}

void vqsort_choose_target(bool may_use_avx512)
{
	const int64_t avx512 = HWY_AVX3 | HWY_AVX3_DL;

	hwy::DisableTargets(may_use_avx512 && time_without(0) < time_without(avx512) ? 0 : avx512);
}

void vqsort_32(uint32_t *keys, size_t count)
{
	sorter()(keys, count, hwy::SortAscending());
}

void vqsort_64(uint64_t *keys, size_t count)
{
	sorter()(keys, count, hwy::SortAscending());
}
