#include "Windows.h"

using namespace mlir;
using namespace rnnc;
using namespace rnnc::importer;

Integers importer::readPerAxis(Node &node, StringRef name, size_t count,
                               int64_t least) {
  Integers values = node.findInts(name).value_or(Integers(count, least));
  constexpr int64_t most = 1 << 24;
  if (values.size() != count || llvm::any_of(values, [&](int64_t value) {
        return value < least || value > most;
      }))
    refuse("'{0}' is {1}, and must have {2} numbers from {3} to {4}", name,
           describeShape(values), count, least, most);
  return values;
}

std::string importer::readAutoPad(Node &node) {
  return node.getChoice("auto_pad",
                        {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

WindowAxes importer::readWindows(Node &node, ArrayRef<int64_t> given) {
  requireRank(node[0], 3, INT64_MAX, "the input");
  size_t rank = node[0].rank() - 2;
  if (given.empty() && !node.findInts("kernel_shape"))
    refuse("the attribute 'kernel_shape' is missing");
  Integers taps = node.findInts("kernel_shape")
                      ? readPerAxis(node, "kernel_shape", rank, 1)
                      : Integers(given);
  if (!given.empty() && given != ArrayRef(taps))
    refuse("'kernel_shape' is {0}, but W has {1}", describeShape(taps),
           describeShape(given));
  Integers strides = readPerAxis(node, "strides", rank, 1),
           dilations = readPerAxis(node, "dilations", rank, 1);
  Integers pads = readPerAxis(node, "pads", 2 * rank, 0);
  if (readAutoPad(node) != "NOTSET" && llvm::count(pads, 0) != std::ssize(pads))
    refuse("it has both 'pads' and 'auto_pad'");
  WindowAxes axes;
  for (size_t i = 0; i < rank; ++i)
    axes.push_back({taps[i], strides[i], dilations[i], 1,
                    node.net.number(pads[i]), node.net.number(pads[rank + i])});
  return axes;
}

void importer::countOutputs(Node &node, WindowAxes &axes, bool roundsUp) {
  Net &net = node.net;
  std::string mode = readAutoPad(node);
  for (auto [axis, extent] :
       llvm::zip(axes, ArrayRef(node[0].shape).drop_front(2))) {
    if (StringRef(mode).starts_with("SAME")) {
      axis.outputs = simplify(extent.ceilDiv(axis.stride));
      AffineExpr total =
          simplify((axis.outputs - 1) * axis.stride + axis.reach() - extent);
      total = net.facts.max(total, net.number(0));
      axis.before =
          simplify(mode == "SAME_UPPER" ? total.floorDiv(2) : total.ceilDiv(2));
      axis.after = simplify(total - axis.before);
      continue;
    }
    AffineExpr padded = simplify(extent + axis.before + axis.after),
               slack = padded - axis.reach();
    net.requireAtLeast(padded, net.number(axis.reach() - axis.stride),
                       "a padded axis");
    axis.outputs = simplify(slack.floorDiv(axis.stride) + 1);
    if (!roundsUp || axis.stride == 1)
      continue;
    axis.outputs = simplify(slack.ceilDiv(axis.stride) + 1);
    axis.overhang = axis.stride - 1;
    // A last window still has to start before the padding at the end.
    axis.outputs = net.facts.choose((axis.outputs - 1) * axis.stride - extent -
                                        axis.before,
                                    axis.outputs - 1, axis.outputs);
  }
}

Tensor importer::gatherWindows(Net &net, const Tensor &x,
                               const WindowAxes &axes, const Tensor &padding) {
  int64_t count = std::ssize(axes), rank = count + 2;
  Shape before(rank, net.number(0)), after = before;
  Shape shape(2 * count + 2), from(rank);
  Integers spreads(rank, 1);
  for (auto [i, axis] : llvm::enumerate(axes)) {
    AffineExpr filled = (x.shape[i + 2] - 1) * axis.spread + 1;
    AffineExpr needed = simplify((axis.outputs - 1) * axis.stride +
                                 axis.reach() - axis.before - filled);
    before[i + 1] = constantOf(axis.before) && *constantOf(axis.before) < 0
                        ? net.number(0)
                        : axis.before;
    after[i + 1] = constantOf(needed) ? needed : axis.after + axis.overhang;
    if (constantOf(after[i + 1]) && *constantOf(after[i + 1]) < 0)
      after[i + 1] = net.number(0);
    spreads[i + 1] = axis.spread;
    shape[i + 1] = axis.outputs;
    shape[count + i + 1] = net.number(axis.taps);
    from[i + 1] = x.dim(i + 1) * axis.stride +
                  x.dim(count + i + 1) * axis.dilation +
                  (before[i + 1] - axis.before);
  }
  shape.front() = x.shape[0];
  shape.back() = x.shape[1];
  from.front() = x.dim(0);
  from.back() = x.dim(2 * count + 1);
  return pad(net, x.moveAxis(1, rank - 1), padding, before, after, spreads,
             llvm::to_vector(llvm::seq(rank)))
      .view(shape, from);
}
