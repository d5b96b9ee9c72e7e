#include "Bfloat.h"
#include "Vectors.h"
#include "rnnc/Runtime/Program.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

// A bf16 is the upper half of a float.
Value cpu::loadWidenedBfloats(Emitter &e, int64_t lanes, Value pairs,
                              bool second) {
  Value both = e.load(VectorType::get(lanes, e.getI32Type()), pairs);
  auto integers = [&](int32_t value) {
    return splat(e, both.getType(), arith::ConstantIntOp::create(e, value, 32));
  };
  Value bits = second ? Value(arith::AndIOp::create(e, both, integers(-65536)))
                      : arith::ShLIOp::create(e, both, integers(16));
  return arith::BitcastOp::create(e, floatVector(e, lanes), bits);
}

void cpu::emitRoundToBfloats(Emitter &e, Value from, int64_t depth, Value to) {
  auto convert = [&](IntOperand first, int64_t count) {
    VectorType type = floatVector(e, count);
    Value rounded = arith::TruncFOp::create(e, type.clone(e.getBF16Type()),
                                            e.load(type, from, first));
    e.store(arith::BitcastOp::create(e, type.clone(e.getI16Type()), rounded),
            to, first);
  };
  int64_t rest = depth % panelWidth;
  if (depth > rest)
    e.forLoop(0, depth - rest, panelWidth,
              [&](Int first) { convert(first, panelWidth); });
  if (rest > 0)
    convert(depth - rest, rest);
  if (depth % 2 != 0)
    e.store(arith::ConstantIntOp::create(e, 0, 16), to, depth);
}

Value cpu::addBfloatProducts(Emitter &e, const target::Description &cpu,
                             Value a, Value b, Value sums) {
  auto type = cast<VectorType>(sums.getType());
  auto asPairs = [&](Value vector) -> Value {
    return vector::BitCastOp::create(
        e, VectorType::get(2 * type.getNumElements(), e.getBF16Type()), vector);
  };
  std::string intrinsic = cpu.unit == target::VectorUnit::Neon
                              ? "llvm.aarch64.neon.bfdot"
                              : "llvm.x86.avx512bf16.dpbf16ps." +
                                    std::to_string(32 * type.getNumElements());
  Emitter::Values operands = {sums, asPairs(a), asPairs(b)};
  return LLVM::CallIntrinsicOp::create(e, type, e.getStringAttr(intrinsic),
                                       operands)
      .getResult(0);
}
