#include "Activities.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "rnnc/Passes.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::cpu;

std::string cpu::describeSource(Location loc) {
  if (auto node = loc->findInstanceOf<NameLoc>())
    return node.getName().str();
  auto place = loc->findInstanceOf<FileLineColLoc>();
  return place ? "line " + std::to_string(place.getLine()) : "";
}

void cpu::emitFailure(Emitter &e, Value context, StringRef message) {
  Value status = arith::ConstantIntOp::create(e, RNNC_INVALID_DATA, 32);
  e.callExternal("rnnc_fail", {context, status, e.string(message)});
}

static void emitMark(Emitter &e, Value context, IntOperand thread,
                     int64_t index) {
  e.callExternal("rnnc_mark", {context, e(thread), e(index)});
}

void cpu::markActivity(Emitter &e, Value context, IntOperand thread,
                       StandardActivity activity) {
  emitMark(e, context, thread, activity);
}

void cpu::markActivity(Emitter &e, Value context, IntOperand thread,
                       StringRef name, Location source) {
  SmallVector<Attribute> known;
  if (auto list = e.module->getAttrOfType<ArrayAttr>(activitiesAttr))
    llvm::append_range(known, list);
  Attribute activity = e.getStrArrayAttr({name, describeSource(source)});
  int64_t index = llvm::find(known, activity) - known.begin();
  if (index == std::ssize(known)) {
    known.push_back(activity);
    e.module->setAttr(activitiesAttr, e.getArrayAttr(known));
  }
  emitMark(e, context, thread, Waiting + 1 + index);
}
