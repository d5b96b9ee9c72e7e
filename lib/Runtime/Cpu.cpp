// All that depends on the instruction set.

#include "System.h"
#include "rnnc/Runtime/Program.h"

using namespace rnnc;

#ifdef __x86_64__
#include <cpuid.h>

static void readFeatures(uint32_t *words) {
  unsigned a = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &a, &b, &words[Leaf1Ecx], &d);
  __get_cpuid_count(7, 0, &a, &words[Leaf7Ebx], &words[Leaf7Ecx],
                    &words[Leaf7Edx]);
  __get_cpuid_count(7, 1, &words[Leaf7Sub1Eax], &b, &c, &d);
  __get_cpuid(0x80000001, &a, &b, &words[ExtendedEcx], &d);
  if (words[Leaf1Ecx] & bit_OSXSAVE)
    asm volatile("xgetbv" : "=a"(words[Xcr0]), "=d"(d) : "c"(0));
}

static constexpr int64_t flushDenormals = 0x8040;
static int64_t floatMode() { return __builtin_ia32_stmxcsr(); }
extern "C" void rnnc_set_float_mode(int64_t mode) {
  __builtin_ia32_ldmxcsr(mode);
}
extern "C" void rnnc_pause() { __builtin_ia32_pause(); }

#else

static void readFeatures(uint32_t *words) {
  constexpr int atHwcap = 16, atHwcap2 = 26;
  words[Hwcap] = getauxval(atHwcap);
  words[Hwcap2] = getauxval(atHwcap2);
}

static constexpr int64_t flushDenormals = 1 << 24;
static int64_t floatMode() { return __builtin_arm_rsr64("fpcr"); }
extern "C" void rnnc_set_float_mode(int64_t mode) {
  __builtin_arm_wsr64("fpcr", mode);
}
extern "C" void rnnc_pause() { __builtin_arm_yield(); }

#endif

extern "C" int64_t rnnc_flush_denormals() {
  int64_t mode = floatMode();
  rnnc_set_float_mode(mode | flushDenormals);
  return mode;
}

[[gnu::cold]] bool rnnc::cpuSupports(const uint32_t *features) {
  uint32_t present[NumCpuWords] = {};
  readFeatures(present);
  for (int word = 0; word < NumCpuWords; ++word)
    if (features[word] & ~present[word])
      return false;
  return true;
}

/// The first program that this CPU can run. Failing that it is the last, whose
/// `create` says so.
extern "C" const Program *rnnc_pick(const Program *const *programs,
                                    int64_t count) {
  static const Program *picked;
  if (const Program *known = __atomic_load_n(&picked, __ATOMIC_RELAXED))
    return known;
  while (--count > 0 && !cpuSupports((*programs)->cpuFeatures))
    ++programs;
  __atomic_store_n(&picked, *programs, __ATOMIC_RELAXED);
  return *programs;
}
