// SPDX-License-Identifier: GPL-2.0-only
/* xgather.ko: kfuncs with which the XDP switch adds vectors in SIMD registers. */
#include <linux/bottom_half.h>
#include <linux/bpf.h>
#include <linux/btf.h>
#include <linux/btf_ids.h>
#include <linux/module.h>
#include <linux/percpu.h>

#include "adders.h"
#include "xg_kfunc.h"

#ifndef CONFIG_DEBUG_INFO_BTF_MODULES
#error "xgather.ko needs a kernel with CONFIG_DEBUG_INFO_BTF_MODULES"
#endif

/* Linux 6.1 lacks these. */
#ifndef __bpf_kfunc
#define __bpf_kfunc __used
#endif
#ifndef BTF_KFUNCS_START
#define BTF_KFUNCS_START BTF_SET8_START
#define BTF_KFUNCS_END BTF_SET8_END
#endif

/* A CPU that has one of these has those before it. */
enum adder {
	ADDER_INTEGER,
	ADDER_AVX2,
	ADDER_AVX512,
	ADDER_UNCHOSEN,
};

#ifdef CONFIG_X86_64
#include <asm/cpufeature.h>
#include <asm/fpu/api.h>

static enum adder best_adder(void)
{
	if (!boot_cpu_has(X86_FEATURE_AVX2) ||
	    !cpu_has_xfeatures(XFEATURE_MASK_SSE | XFEATURE_MASK_YMM, NULL))
		return ADDER_INTEGER;
	if (!boot_cpu_has(X86_FEATURE_AVX512F) || !cpu_has_xfeatures(XFEATURE_MASK_AVX512, NULL))
		return ADDER_AVX2;
	return ADDER_AVX512;
}
#else
#define best_adder() ADDER_INTEGER
#define irq_fpu_usable() false
#define kernel_fpu_begin() ((void)0)
#define kernel_fpu_end() ((void)0)
#define xg_add_avx2 xg_add_integer
#define xg_add_avx512 xg_add_integer
#endif

static const char *const adder_names[] = { "integer", "avx2", "avx512" };
static enum adder adder = ADDER_UNCHOSEN;

static int adder_set(const char *name, const struct kernel_param *param)
{
	int wanted = sysfs_match_string(adder_names, name);

	if (wanted < 0)
		return wanted;
	if (wanted > best_adder())
		return -EOPNOTSUPP;
	WRITE_ONCE(adder, wanted);
	return 0;
}

static int adder_get(char *text, const struct kernel_param *param)
{
	return sysfs_emit(text, "%s\n", adder_names[min(READ_ONCE(adder), best_adder())]);
}

static const struct kernel_param_ops adder_ops = { .set = adder_set, .get = adder_get };
module_param_cb(adder, &adder_ops, NULL, 0644);
MODULE_PARM_DESC(adder, "avx512, avx2 or integer (default: the first that the CPU has)");

static bool busy_fpu;
module_param(busy_fpu, bool, 0644);
MODULE_PARM_DESC(busy_fpu, "for tests: take the FPU first, as interrupted kernel code may have");

static DEFINE_PER_CPU(struct xg_fpu_section, sections);

/* The caller holds the FPU if this is a SIMD adder. */
static enum adder claim_adder(void)
{
	bool occupied = READ_ONCE(busy_fpu) && irq_fpu_usable();
	enum adder chosen;

	if (occupied)
		kernel_fpu_begin();
	chosen = irq_fpu_usable() ? READ_ONCE(adder) : ADDER_INTEGER;
	if (chosen != ADDER_INTEGER)
		kernel_fpu_begin();
	if (occupied)
		kernel_fpu_end();
	return chosen;
}

__bpf_kfunc struct xg_fpu_section *xg_section_begin(void)
{
	struct xg_fpu_section *section;

	/* Drivers have done this already, but a test run on an older kernel has not. */
	local_bh_disable();
	section = this_cpu_ptr(&sections);
	if (section->open) {
		local_bh_enable();
		return NULL;
	}
	*section = (struct xg_fpu_section){ .open = true, .adder = ADDER_UNCHOSEN };
	return section;
}

__bpf_kfunc int xg_section_end(struct xg_fpu_section *section)
{
	bool claimed = section->adder != ADDER_UNCHOSEN && section->adder != ADDER_INTEGER;

	if (claimed)
		kernel_fpu_end();
	*section = (struct xg_fpu_section){ .adder = ADDER_INTEGER };
	local_bh_enable();
	return claimed;
}

__bpf_kfunc int xg_section_add(struct xg_vector *sum, const struct xg_vector *a,
			       const struct xg_vector *b, const struct xg_vector *c,
			       const struct xg_vector *d)
{
	const struct xg_vector *terms[XG_TERMS_AT_ONCE] = { a, b, c, d };
	/* BPF programs never change CPU. Outside a section, this one's adder is ADDER_INTEGER. */
	struct xg_fpu_section *section = raw_cpu_ptr(&sections);
	u32 count = xg_count_terms(sum, terms);

	if (!sum)
		return 0;
	if (section->adder == ADDER_UNCHOSEN)
		section->adder = claim_adder();
	if (section->adder == ADDER_AVX512)
		xg_add_avx512(sum, terms, count);
	else if (section->adder == ADDER_AVX2)
		xg_add_avx2(sum, terms, count);
	else
		xg_add_integer(sum, terms, count);
	return section->adder != ADDER_INTEGER;
}

/* clang-format off */
BTF_KFUNCS_START(kfunc_ids)
BTF_ID_FLAGS(func, xg_section_begin, KF_ACQUIRE | KF_RET_NULL)
BTF_ID_FLAGS(func, xg_section_end, KF_RELEASE)
BTF_ID_FLAGS(func, xg_section_add)
BTF_KFUNCS_END(kfunc_ids)

static const struct btf_kfunc_id_set kfuncs = { .owner = THIS_MODULE, .set = &kfunc_ids };
/* clang-format on */

static int __init xgather_init(void)
{
	if (adder == ADDER_UNCHOSEN)
		adder = best_adder();
	return register_btf_kfunc_id_set(BPF_PROG_TYPE_XDP, &kfuncs);
}

/* Without this the module couldn't be unloaded. Its kfuncs go with its BTF. */
static void __exit xgather_exit(void)
{
}

module_init(xgather_init);
module_exit(xgather_exit);
MODULE_DESCRIPTION("SIMD vector addition for the xgather XDP switch");
MODULE_LICENSE("GPL");
