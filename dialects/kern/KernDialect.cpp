// The dialect and its types.

#include "kern/KernOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::kern;

/// A list in parentheses, which may be empty.
static ParseResult parseTypes(OpAsmParser &parser,
                              SmallVectorImpl<Type> &types) {
  return parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren, [&] {
    return parser.parseType(types.emplace_back());
  });
}

static void printTypes(OpAsmPrinter &printer, Operation *, TypeRange types) {
  printer << "(" << types << ")";
}

#include "kern/KernDialect.cpp.inc"
#include "kern/KernEnums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "kern/KernTypes.cpp.inc"
#define GET_OP_CLASSES
#include "kern/KernOps.cpp.inc"

void KernDialect::initialize() {
  addTypes<BufferType, WeightsType>();
  addOperations<
#define GET_OP_LIST
#include "kern/KernOps.cpp.inc"
      >();
}

int64_t kern::elementsOf(Value buffer) {
  return cast<BufferType>(buffer.getType()).getStep().getNumElements();
}

bool kern::hasKernels(Operation *module) {
  return module
      ->walk([](Operation *op) {
        return isa_and_present<KernDialect>(op->getDialect())
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

Type BufferType::parse(AsmParser &parser) {
  SMLoc place = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) || parser.parseGreater())
    return nullptr;
  auto step = parser.getChecked<RankedTensorType>(place, shape, element);
  return step ? parser.getChecked<BufferType>(place, parser.getContext(), step)
              : nullptr;
}

void BufferType::print(AsmPrinter &printer) const {
  printer << "<";
  for (int64_t extent : getStep().getShape())
    printer << extent << "x";
  printer << getStep().getElementType() << ">";
}

/// A float's scale follows integers.
int64_t WeightsType::getSegmentBytes(int64_t depth) const {
  return sched::channelGrain *
         ((depth + (hasPairs() ? depth % 2 : 0)) * getElementBytes() +
          (isInteger() ? 4 : 0));
}

/// A register tile reads several panels in step. Whole pages apart, they would
/// compete for one set of the first cache.
int64_t WeightsType::getPanelBytes() const {
  constexpr int64_t page = 4096, stagger = 256;
  int64_t bytes = llvm::sum_of(llvm::map_range(
      getDepths(), [&](int64_t depth) { return getSegmentBytes(depth); }));
  return bytes % page == 0 && !isForOneDnn() && !isInline() ? bytes + stagger
                                                            : bytes;
}

static bool isWidth(int64_t count) {
  return count >= 1 && count <= rnn::maxWidth;
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RankedTensorType step) {
  int64_t count = 1;
  for (int64_t extent : step.getShape())
    count = isWidth(count) && isWidth(extent) ? count * extent : 0;
  if (!isWidth(count) || !step.getElementType().isIntOrFloat())
    return emitError() << "a buffer has 1 to " << rnn::maxWidth
                       << " numbers at each step";
  return success();
}

LogicalResult WeightsType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int64_t gates, int64_t width,
                                  ArrayRef<int64_t> depths, Type element,
                                  Provider provider) {
  if (!isWidth(gates) || !isWidth(width) || depths.empty() ||
      !llvm::all_of(depths, isWidth))
    return emitError() << "the sizes of weights are from 1 to "
                       << rnn::maxWidth;
  bool isNarrow = element.isF16() || element.isBF16() ||
                  element.isSignlessInteger(8) || element.isUnsignedInteger(8);
  if (provider == Provider::BfloatDot && !element.isBF16())
    return emitError() << "the weights of bfdot products are bf16";
  if (provider != Provider::BfloatDot && !element.isF32() &&
      !(provider == Provider::Native && isNarrow))
    return emitError()
           << "weights are f32, or with native products f16, bf16 or int8";
  if (element.isInteger() && llvm::sum_of(depths) > deepestInt8)
    return emitError() << "int8 weights have a depth of at most "
                       << deepestInt8;
  return success();
}
