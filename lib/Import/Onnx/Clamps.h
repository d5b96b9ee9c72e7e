#ifndef RNNC_IMPORT_ONNX_CLAMPS_H
#define RNNC_IMPORT_ONNX_CLAMPS_H

#include "Facts.h"

#include <set>

namespace rnnc::importer {

/// Bounds that ONNX clamps, as a slice's on a short axis. A clamp makes an
/// extent open, and the rest of a model often needs it fixed. The import then
/// starts again, with each call required to keep that bound within its axis.
class Clamps {
public:
  /// A node, and one of its axes.
  using Site = std::pair<const void *, int64_t>;
  struct Clamp {
    Site site;
    /// At least 0 where the clamp changes nothing.
    AffineExpr room;
    bool isNeedless = false;
  };

  bool isWaived(Site site, AffineExpr room) const;
  /// Notes the clamps from `first` on that `facts` show never to act.
  void settle(Facts &facts, size_t first = 0);
  /// Notes the clamps without which `extent` is a number. False if none are.
  bool blame(Facts &facts, AffineExpr extent);
  /// Ends an import. True if it waived more, so that another should follow.
  bool waiveMore(bool wasRefused);

  std::vector<Clamp> made;
  /// A chunk's length is not the sequence's, so no clamp may depend on it.
  /// Until a first import has shown which size is time, any may be.
  bool isForChunks = false;
  AffineExpr time;

private:
  std::set<Site> waived, blamed;
};

} // namespace rnnc::importer

#endif
