// A CPU gets one table of tunings, but the others must be right on its kernels too: they send
// products down routes that would otherwise run only on other CPUs.
#include "cpu/tuning.hpp"

#include "api/context.hpp"
#include "cpu/backend.hpp"
#include "harness/call.hpp"
#include "harness/regimes.hpp"

namespace tilemul::test {
namespace {

TEST(Tuning, EachTableGivesTheSameExactSums) {
  for (const cpu::Tuning* tuning :
       {&cpu::kAvx2Tuning, &cpu::kAvx512Tuning, &cpu::kZen5Tuning, &cpu::kAmxTuning}) {
    cpu::InstructionSet isa = *cpu::usable_instruction_sets().front();
    isa.tuning = tuning;
    isa.pairs = nullptr;  // so that bf16 is widened
    isa.quantized_bf16 = nullptr;
    const cpu::Machine machine(isa, cpu::Caches{});
    const Target target{isa.name,
                        Context(new tilemul_context(std::make_unique<cpu::Backend>(machine)))};
    for (const DType type : {DType::f16, DType::bf16}) {
      for_each_route(Values::integers, type,
                     [&](const Product& product) { EXPECT_TRUE(is_correct(target, product)); });
    }
  }
}

}  // namespace
}  // namespace tilemul::test
